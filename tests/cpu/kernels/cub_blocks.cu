// Each kernel runs as blocks of 128 threads, with 4 items for each thread.
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

constexpr int THREADS = 128, ITEMS = 4, TILE = THREADS * ITEMS;

template <class Step> __device__ void on_tile(int *data, Step step)
{
    using Load = cub::BlockLoad<int, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Store = cub::BlockStore<int, THREADS, ITEMS, cub::BLOCK_STORE_VECTORIZE>;
    __shared__ typename Load::TempStorage loading;
    int items[ITEMS];
    Load(loading).Load(data + blockIdx.x * TILE, items);
    step(items);
    Store().Store(data + blockIdx.x * TILE, items);
}

__global__ void radix_sort(int *data)
{
    on_tile(data, [](int(&items)[ITEMS]) { cub::BlockRadixSort<int, THREADS, ITEMS>().Sort(items); });
}

__global__ void merge_sort(int *data)
{
    on_tile(data, [](int(&items)[ITEMS]) {
        cub::BlockMergeSort<int, THREADS, ITEMS>().Sort(items, [](int a, int b) { return a < b; });
    });
}

__global__ void raking_scan(int *data)
{
    on_tile(data, [](int(&items)[ITEMS]) { cub::BlockScan<int, THREADS>().InclusiveSum(items, items); });
}

__global__ void warp_scans(int *data)
{
    using Scan = cub::BlockScan<int, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
    on_tile(data, [](int(&items)[ITEMS]) { Scan().InclusiveSum(items, items); });
}

__global__ void heads(int *data)
{
    on_tile(data, [](int(&items)[ITEMS]) {
        int flags[ITEMS];
        cub::BlockDiscontinuity<int, THREADS>().FlagHeads(flags, items, [](int a, int b) { return a < b; });
        for (int i = 0; i < ITEMS; i++)
            items[i] = flags[i];
    });
}

__global__ void sums(int *data, int *totals, double *partial_totals, int *eights)
{
    on_tile(data, [&](int(&items)[ITEMS]) {
        __shared__ cub::WarpReduce<int, 8>::TempStorage storage[THREADS / 8];
        int total = cub::BlockReduce<int, THREADS>().Sum(items);
        double partial = cub::BlockReduce<double, THREADS, cub::BLOCK_REDUCE_RAKING>().Sum(items[0], 77);
        int eight = cub::WarpReduce<int, 8>(storage[threadIdx.x / 8]).Sum(items[0]);
        if (threadIdx.x == 0)
            totals[blockIdx.x] = total, partial_totals[blockIdx.x] = partial;
        if (threadIdx.x % 8 == 0)
            eights[(blockIdx.x * THREADS + threadIdx.x) / 8] = eight;
    });
}

__global__ void histogram(int *data, unsigned *counts)
{
    on_tile(data, [&](int(&items)[ITEMS]) {
        __shared__ unsigned bins[THREADS];
        unsigned char samples[ITEMS];
        for (int i = 0; i < ITEMS; i++)
            samples[i] = items[i] & (THREADS - 1);
        cub::BlockHistogram<unsigned char, THREADS, ITEMS, THREADS>().Histogram(samples, bins);
        __syncthreads();
        counts[blockIdx.x * THREADS + threadIdx.x] = bins[threadIdx.x];
    });
}
