// A little of everything that the readers know, kept small so that mutations land on it.
#include <assert.h>

struct Base { int id; };
enum class Mode : unsigned char { off, on = 200 };
enum Sign { minus = -1, plus = 1 };

namespace phys {
typedef float real;
template <class T, int N> struct Vec { T lanes[N]; };
__constant__ double G;
}

struct Node : Base {
    unsigned flags : 3;
    union { int whole; phys::real part; };
    Mode mode;
    Sign sign;
    const Node *volatile next;
    void (*visit)(int);
};

struct Wide { char tag; long double values[2]; union { long double real; int whole; } either; };
struct Table { long double first; const Wide *wide; struct alignas(64) { long opaque[16]; } map; };
__device__ Table table;

static __constant__ short grid[2][3];
const __device__ int fixed[2] = {7, 8};
__managed__ int total;
__device__ Node root;

#ifdef __CUDACC_RDC__
__device__ int elsewhere(int);
#else
#define elsewhere(x) (x)
#endif

template <class T> __global__ void scale(phys::Vec<T, 3> v, float (*rows)[3], float4, Node) {}
template __global__ void scale<float>(phys::Vec<float, 3>, float (*)[3], float4, Node);

extern "C" __global__ void plain(const int *__restrict__ x)
{
    total = elsewhere(grid[1][*x]);
    assert(total);
}
