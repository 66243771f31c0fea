// Kernels whose traffic Nsight Compute has counted. All get 1 MiB of zeros.
#include <mma.h>

struct Offsets {
    int of[32];  // in bytes, for each lane; a lane with a negative one stays out
};

#define KERNEL(name) extern "C" __global__ void name(char *memory, const Offsets offsets)

// Uses a value with no traffic, so that ptxas keeps its load.
__device__ inline void use(unsigned value)
{
    if (value == 0x5EED5EED || value == 0xED)
        __trap();
}

// One access for each lane. It is in assembly so that no compiler changes its width or kind.
#define ACCESS(name, address, instruction) \
    KERNEL(name) \
    { \
        int offset = offsets.of[threadIdx.x]; \
        if (offset < 0) \
            return; \
        unsigned a = offset & 64, b = 0, c = 0, d = 0; \
        address; \
        asm volatile("{ .reg .b64 wide; mov.b64 wide, {%0, %0}; " instruction "; }" \
                     : "+r"(a), "+r"(b), "+r"(c), "+r"(d) \
                     : "l"(at) \
                     : "memory"); \
        use(a ^ b ^ c ^ d); \
    }
#define GLOBAL(name, instruction) \
    ACCESS(global_##name, size_t at = __cvta_generic_to_global(memory + offset), instruction)
#define SHARED(name, instruction) \
    ACCESS(shared_##name, __shared__ __align__(128) char tile[16384]; \
           size_t at = __cvta_generic_to_shared(tile + offset), instruction)
#define BOTH(name, operation, rest) \
    GLOBAL(name, operation ".global" rest) SHARED(name, operation ".shared" rest)

BOTH(load_1, "ld", ".u8 %0, [%4]")
BOTH(load_2, "ld", ".u16 %0, [%4]")
BOTH(load_4, "ld", ".u32 %0, [%4]")
BOTH(load_8, "ld", ".v2.u32 {%0, %1}, [%4]")
BOTH(load_16, "ld", ".v4.u32 {%0, %1, %2, %3}, [%4]")
BOTH(store_1, "st", ".u8 [%4], %0")
BOTH(store_2, "st", ".u16 [%4], %0")
BOTH(store_4, "st", ".u32 [%4], %0")
BOTH(store_8, "st", ".v2.u32 [%4], {%0, %0}")
BOTH(store_16, "st", ".v4.u32 [%4], {%0, %0, %0, %0}")
BOTH(atomic_4, "atom", ".add.u32 %0, [%4], %0")
BOTH(atomic_8, "atom", ".exch.b64 wide, [%4], wide; mov.b64 {%0, %1}, wide")
BOTH(reduce_4, "red", ".add.u32 [%4], %0")
BOTH(swap_4, "atom", ".cas.b32 %0, [%4], %0, %1")

// Whole kernels, as users write them.
#define FLOATS ((float *)memory)
#define OUT (FLOATS + 65536)

KERNEL(transpose_naive)
{
    unsigned x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    OUT[x * 64 + y] = FLOATS[y * 64 + x];
}

template <class T, int WIDTH> __device__ void transpose(char *memory)
{
    __shared__ T tile[32][WIDTH];
    unsigned x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
    tile[y][x] = ((T *)memory)[(top + y) * 64 + left + x];
    __syncthreads();
    ((T *)OUT)[(left + y) * 64 + top + x] = tile[x][y];
}
KERNEL(transpose_tiled) { transpose<float, 32>(memory); }
KERNEL(transpose_padded) { transpose<float, 33>(memory); }
KERNEL(transpose_doubles) { transpose<double, 32>(memory); }
KERNEL(transpose_padded_doubles) { transpose<double, 33>(memory); }
KERNEL(transpose_bytes) { transpose<char, 32>(memory); }

template <bool INTERLEAVED> __device__ void sum(char *memory)
{
    __shared__ float partial[256];
    unsigned t = threadIdx.x;
    partial[t] = FLOATS[blockIdx.x * 256 + t];
    for (unsigned step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        unsigned i = INTERLEAVED ? 2 * step * t : t, gap = INTERLEAVED ? step : 128 / step;
        if (t < 128 / step)
            partial[i] += partial[i + gap];
    }
    if (t == 0)
        OUT[blockIdx.x] = partial[0];
}
KERNEL(sum_interleaved) { sum<true>(memory); }
KERNEL(sum_sequential) { sum<false>(memory); }

KERNEL(matrix_product)
{
    __shared__ float a[16][16], b[16][16];
    unsigned x = threadIdx.x, y = threadIdx.y;
    unsigned column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
    float total = 0;
    for (int k = 0; k < 32; k += 16) {
        a[y][x] = FLOATS[row * 32 + k + x];
        b[y][x] = FLOATS[1024 + (k + y) * 32 + column];
        __syncthreads();
        for (int i = 0; i < 16; i++)
            total += a[y][i] * b[i][x];
        __syncthreads();
    }
    OUT[row * 32 + column] = total;
}

KERNEL(array_of_structs)
{
    float3 p = ((float3 *)memory)[threadIdx.x];
    OUT[threadIdx.x] = p.x + p.y + p.z;
}

KERNEL(stencil)
{
    unsigned i = threadIdx.x;
    if (i > 0 && i < 99)
        OUT[i] = FLOATS[i - 1] + FLOATS[i] + FLOATS[i + 1];
}

KERNEL(read_only_cache) { OUT[threadIdx.x] = __ldg(FLOATS + 3 * threadIdx.x); }

KERNEL(generic_pointer)
{
    __shared__ float tile[256];
    float *volatile either = threadIdx.x < 32 ? tile : FLOATS;
    either[2 * threadIdx.x] = 1;
}

KERNEL(local_array)
{
    int counts[64];
#pragma unroll 1
    for (int i = 0; i < 64; i++)
        counts[i] = i * threadIdx.x;
    OUT[threadIdx.x] = counts[((int *)memory)[threadIdx.x] & 63];
}

template <int BYTES, int FROM, int TO> __device__ void copy_async(char *memory)
{
    __shared__ __align__(128) char tile[32 * BYTES * TO];
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2; cp.async.wait_all;"
                 :
                 : "l"(__cvta_generic_to_shared(tile + threadIdx.x * BYTES * TO)),
                   "l"(__cvta_generic_to_global(memory + threadIdx.x * BYTES * FROM)), "n"(BYTES)
                 : "memory");
}
KERNEL(copy_async_4) { copy_async<4, 1, 1>(memory); }
KERNEL(copy_async_16) { copy_async<16, 1, 1>(memory); }
KERNEL(copy_async_gather) { copy_async<4, 8, 1>(memory); }
KERNEL(copy_async_scatter) { copy_async<4, 1, 8>(memory); }

template <int PITCH> __device__ void load_matrices()
{
    __shared__ __align__(128) char tile[32 * PITCH];
    unsigned a, b, c, d;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                 : "l"(__cvta_generic_to_shared(tile + threadIdx.x * PITCH)));
    use(a ^ b ^ c ^ d);
}
KERNEL(load_matrices_in_columns) { load_matrices<128>(); }
KERNEL(load_matrices_padded) { load_matrices<144>(); }

KERNEL(load_two_matrices)
{
    __shared__ __align__(128) char tile[32 * 64];
    unsigned a, b;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(a), "=r"(b)
                 : "l"(__cvta_generic_to_shared(tile + threadIdx.x * 64)));
    use(a ^ b);
}

__device__ inline void square(const half *from, unsigned pitch, float *to)
{
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    load_matrix_sync(a, from, pitch);
    load_matrix_sync(b, from + 16 * pitch, pitch);
    fill_fragment(c, 0);
    mma_sync(c, a, b, c);
    store_matrix_sync(to, c, 16, mem_row_major);
}
template <int PITCH> __device__ void square_in_shared(char *memory)
{
    __shared__ __align__(128) half tile[32 * PITCH];
    square(tile, PITCH, OUT);
}
KERNEL(fragments_in_global) { square((half *)memory, 16, OUT); }
KERNEL(fragments_in_shared) { square_in_shared<64>(memory); }
KERNEL(fragments_padded) { square_in_shared<72>(memory); }

KERNEL(one_counter) { atomicAdd((int *)memory, 1); }
KERNEL(one_float_total) { atomicAdd(FLOATS, 1.5f); }

template <class T> __device__ void histogram(char *memory)
{
    __shared__ T bins[32];
    bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[threadIdx.x % 4], T(1));
    __syncthreads();
    OUT[threadIdx.x] = bins[threadIdx.x];
}
KERNEL(histogram_of_ints) { histogram<int>(memory); }
KERNEL(histogram_of_floats) { histogram<float>(memory); }

KERNEL(neighbours_in_shared)
{
    __shared__ __align__(16) float tile[128];
    for (int i = 0; i < 4; i++)
        tile[32 * i + threadIdx.x] = FLOATS[32 * i + threadIdx.x];
    __syncthreads();
    float *own = tile + 4 * threadIdx.x;
    OUT[threadIdx.x] = own[0] + own[1] + own[2] + own[3];
}
