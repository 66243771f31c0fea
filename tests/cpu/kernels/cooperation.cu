#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <mma.h>

namespace cg = cooperative_groups;

__global__ void tiles(const int *x, int (*out)[128])
{
    __shared__ cg::block_tile_memory<128> scratch;
    auto block = cg::this_thread_block(scratch);
    int i = block.thread_rank(), value = x[i];
    auto eight = cg::tiled_partition<8>(block);
    out[0][i] = cg::reduce(eight, value, cg::plus<int>());
    out[1][i] = cg::inclusive_scan(eight, value);
    out[2][i] = cg::reduce(cg::tiled_partition<64>(block), value, cg::greater<int>());
    auto alike = cg::labeled_partition(cg::tiled_partition<32>(block), value & 3);
    out[3][i] = cg::reduce(alike, double(value), cg::plus<double>());
    if (value & 1)
        out[4][i] = cg::coalesced_threads().size();
}

// Each round reads what another block wrote in the round before.
__global__ void rotate(int *x, int rounds)
{
    auto grid = cg::this_grid();
    for (int round = 0; round < rounds; round++) {
        int value = x[(grid.thread_rank() + 100) % grid.size()];
        grid.sync();
        x[grid.thread_rank()] = value;
        grid.sync();
    }
}

__global__ void staged_reverse(int *x)
{
    __shared__ __align__(16) int first[128], second[128];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> ready;
    auto block = cg::this_thread_block();
    if (block.thread_rank() == 0)
        init(&ready, block.size());
    cg::memcpy_async(block, first, x, cuda::aligned_size_t<16>(sizeof first));
    cg::wait(block);
    cuda::memcpy_async(block, second, x + 128, cuda::aligned_size_t<16>(sizeof second), ready);
    ready.arrive_and_wait();
    x[threadIdx.x] = second[127 - threadIdx.x];
    x[128 + threadIdx.x] = first[127 - threadIdx.x];
}

__global__ void tickets(unsigned *state)
{
    cuda::atomic_ref<unsigned, cuda::thread_scope_device> next(state[0]), serving(state[1]);
    unsigned mine = next++;
    while (serving.load(cuda::memory_order_acquire) != mine)
        ;
    state[2] += 3;
    serving.store(mine + 1, cuda::memory_order_release);
}

using namespace nvcuda::wmma;

template <class In, class Tag, class Out, int M, int N, int K, class LayoutA, class LayoutB>
__device__ void multiply(const void *a, const void *b, Out *c)
{
    fragment<matrix_a, M, N, K, Tag, LayoutA> left;
    fragment<matrix_b, M, N, K, Tag, LayoutB> right;
    fragment<accumulator, M, N, K, Out> sum;
    load_matrix_sync(left, (const In *)a, 32);
    load_matrix_sync(right, (const In *)b, 32);
    load_matrix_sync(sum, c, 32, mem_row_major);
    mma_sync(sum, left, right, sum);
    for (int i = 0; i < sum.num_elements; i++)
        sum.x[i] += sum.x[i];
    store_matrix_sync(c, sum, 32, mem_row_major);
}

#define MULTIPLY(name, ...) \
    __global__ void name(const void *a, const void *b, void *c) { __VA_ARGS__; }
MULTIPLY(wmma_half, multiply<half, half, float, 16, 16, 16, row_major, row_major>(a, b, (float *)c))
MULTIPLY(wmma_tall, multiply<half, half, half, 32, 8, 16, col_major, col_major>(a, b, (half *)c))
MULTIPLY(wmma_bytes,
         multiply<signed char, signed char, int, 8, 32, 16, row_major, row_major>(a, b, (int *)c))
MULTIPLY(wmma_tf32,
         multiply<float, precision::tf32, float, 16, 16, 8, col_major, col_major>(a, b, (float *)c))
MULTIPLY(wmma_double, multiply<double, double, double, 8, 8, 4, row_major, row_major>(a, b, (double *)c))
