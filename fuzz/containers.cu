// The types that Python knows by their names. Each is a seed of its own, chosen by WHICH.
#include <cuda/std/array>
#include <cuda/std/complex>
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <cuda_fp8.h>
namespace s = cuda::std;

struct Text { char name[4]; float (*op)(float, int *); uintptr_t address; cudaTextureObject_t t; };
using Choices = s::tuple<s::span<const float>,
                         s::mdspan<float, s::extents<int, 2, s::dynamic_extent>, s::layout_stride>,
                         s::tuple<int, s::pair<char, s::array<short, 2>>>,
                         s::pair<__nv_fp8_e4m3, s::complex<float>>,
                         Text>;
using Chosen = s::tuple_element_t<WHICH, Choices>;

__device__ Chosen stored;
__global__ void k(Chosen value, Chosen *pointer, __nv_fp8x2_e5m2 *lanes) { *pointer = value; }
