// Correct uses of CUB, cooperative groups and libcu++, on which the checker must stay quiet.
// Blocks have 128 threads. Each kernel reads `x`, and writes `out` without reading it first.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/pipeline>
#include <cuda/semaphore>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

constexpr int THREADS = 128, ITEMS = 2, TILE = THREADS * ITEMS, LARGEST = 0x7fffffff;
constexpr auto BLOCK = cuda::thread_scope_block, DEVICE = cuda::thread_scope_device;

struct Less {
    __device__ bool operator()(int a, int b) const { return a < b; }
};

struct Minus {
    __device__ int operator()(int a, int b) const { return a - b; }
};

struct Items {
    int values[ITEMS];
    __device__ Items(const int *x) { cub::LoadDirectBlocked(threadIdx.x, x, values); }
    __device__ void store(int *out) { cub::StoreDirectBlocked(threadIdx.x, out, values); }
};

// ---- CUB: blocks ----

template <cub::BlockReduceAlgorithm A>
__global__ void block_reduce(const int *x, int *out, int valid)
{
    using Reduce = cub::BlockReduce<int, THREADS, A>;
    __shared__ typename Reduce::TempStorage storage;
    int part = Reduce(storage).Sum(x[threadIdx.x], valid);
    __syncthreads();
    int whole = Reduce(storage).Sum(x[threadIdx.x]);
    if (threadIdx.x == 0)
        out[0] = part, out[1] = whole;
}

// A running total is carried from tile to tile, through the same storage.
template <cub::BlockScanAlgorithm A> __global__ void block_scan(const int *x, int *out, int valid)
{
    using Scan = cub::BlockScan<int, THREADS, A>;
    __shared__ typename Scan::TempStorage storage;
    int total = 0;
    auto carry = [&](int sum) { return (total += sum) - sum; };
    for (int start = 0; start < valid; start += THREADS) {
        int i = start + threadIdx.x, value = i < valid ? x[i] : 0;
        Scan(storage).InclusiveSum(value, value, carry);
        __syncthreads();
        if (i < valid)
            out[i] = value;
    }
}

template <cub::BlockLoadAlgorithm L, cub::BlockStoreAlgorithm S>
__global__ void block_copy(const int *x, int *out, int valid)
{
    using Load = cub::BlockLoad<int, THREADS, ITEMS, L>;
    using Store = cub::BlockStore<int, THREADS, ITEMS, S>;
    __shared__ union {
        typename Load::TempStorage load;
        typename Store::TempStorage store;
    } storage;
    int items[ITEMS];
    Load(storage.load).Load(x, items, valid);
    __syncthreads();
    Store(storage.store).Store(out, items, valid);
}

__global__ void radix_sort(const int *x, int *out)
{
    Items keys(x);
    int places[ITEMS] = {int(threadIdx.x) * 2, int(threadIdx.x) * 2 + 1};
    using Sort = cub::BlockRadixSort<int, THREADS, ITEMS, int>;
    Sort().SortBlockedToStriped(keys.values, places, 0, 10);
    cub::StoreDirectStriped<THREADS>(threadIdx.x, out, places);
}

__global__ void merge_sort(const int *x, int *out, int valid)
{
    Items keys(x);
    cub::BlockMergeSort<int, THREADS, ITEMS>().Sort(keys.values, Less(), valid, LARGEST);
    cub::StoreDirectBlocked(threadIdx.x, out, keys.values, valid);
}

template <bool TIME_SLICED> __global__ void exchange(const int *x, int *out)
{
    using Exchange = cub::BlockExchange<int, THREADS, ITEMS, TIME_SLICED>;
    __shared__ typename Exchange::TempStorage storage;
    Items items(x);
    int ranks[ITEMS] = {TILE - 1 - int(threadIdx.x) * 2, TILE - 2 - int(threadIdx.x) * 2};
    Exchange(storage).ScatterToBlocked(items.values, items.values, ranks);
    __syncthreads();
    Exchange(storage).BlockedToStriped(items.values, items.values);
    cub::StoreDirectStriped<THREADS>(threadIdx.x, out, items.values);
}

template <cub::BlockHistogramAlgorithm A> __global__ void histogram(const int *x, int *out)
{
    __shared__ unsigned bins[THREADS];
    unsigned char samples[ITEMS];
    for (int i = 0; i < ITEMS; i++)
        samples[i] = x[threadIdx.x * ITEMS + i] % THREADS;
    cub::BlockHistogram<unsigned char, THREADS, ITEMS, THREADS, A>().Histogram(samples, bins);
    __syncthreads();
    out[threadIdx.x] = bins[threadIdx.x];
}

__global__ void discontinuity(const int *x, int *out)
{
    Items items(x);
    int heads[ITEMS], tails[ITEMS];
    cub::BlockDiscontinuity<int, THREADS>().FlagHeadsAndTails(heads, tails, items.values, Less());
    cub::StoreDirectBlocked(threadIdx.x, out, heads);
    cub::StoreDirectBlocked(threadIdx.x, out + TILE, tails);
}

__global__ void differences(const int *x, int *out, int valid)
{
    using Difference = cub::BlockAdjacentDifference<int, THREADS>;
    __shared__ Difference::TempStorage storage;
    Items items(x);
    int left[ITEMS], right[ITEMS];
    Difference(storage).SubtractLeftPartialTile(items.values, left, Minus(), valid);
    __syncthreads();
    Difference(storage).SubtractRightPartialTile(items.values, right, Minus(), valid);
    cub::StoreDirectBlocked(threadIdx.x, out, left, valid);
    cub::StoreDirectBlocked(threadIdx.x, out + valid, right, valid);
}

// ---- CUB: warps. Each uses the first LANES lanes of a warp. ----

// A power of two goes through shuffles, and another size through shared memory.
template <int LANES> __global__ void warp_sums(const int *x, int (*out)[LANES + 2], int valid)
{
    using Reduce = cub::WarpReduce<int, LANES>;
    using Scan = cub::WarpScan<int, LANES>;
    __shared__ typename Reduce::TempStorage reducing[THREADS / 32];
    __shared__ typename Scan::TempStorage scanning[THREADS / 32];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, value = x[threadIdx.x], whole;
    if (lane >= LANES)
        return;
    int part = Reduce(reducing[warp]).Sum(value, valid);
    Scan(scanning[warp]).InclusiveSum(value, out[warp][lane], whole);
    if (lane == 0)
        out[warp][LANES] = part, out[warp][LANES + 1] = whole;
}

__global__ void warp_sort(const int *x, int *out)
{
    using Sort = cub::WarpMergeSort<int, ITEMS, 8>;
    __shared__ Sort::TempStorage storage[THREADS / 8];
    Items keys(x);
    Sort(storage[threadIdx.x / 8]).Sort(keys.values, Less());
    keys.store(out);
}

// ---- Cooperative groups ----

template <int SIZE> __global__ void tiles(const int *x, int (*out)[THREADS])
{
    __shared__ cg::block_tile_memory<THREADS> scratch;
    __shared__ int values[THREADS];
    auto tile = cg::tiled_partition<SIZE>(cg::this_thread_block(scratch));
    int i = threadIdx.x;
    values[i] = x[i];
    tile.sync();
    out[0][i] = values[i ^ (SIZE - 1)];
    out[1][i] = cg::reduce(tile, x[i], cg::plus<int>());
    out[2][i] = cg::inclusive_scan(tile, x[i]);
    out[3][i] = tile.shfl(x[i], 1);
}

__global__ void partitions(const int *x, int *out)
{
    __shared__ int sums[THREADS / 32][4];
    int label = x[threadIdx.x] % 4, &sum = sums[threadIdx.x / 32][label];
    auto alike = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), label);
    int total = cg::reduce(alike, x[threadIdx.x], cg::plus<int>());
    if (alike.thread_rank() == 0)
        sum = total;
    alike.sync();
    out[threadIdx.x] = sum;
}

// Each round reads what another block wrote in the round before.
__global__ void grid_rounds(const int *x, int *out)
{
    auto grid = cg::this_grid();
    int i = grid.thread_rank();
    out[i] = x[i];
    for (int round = 0; round < 3; round++) {
        grid.sync();
        int value = out[(i + 100) % grid.size()];
        grid.barrier_wait(grid.barrier_arrive());
        out[i] = value;
    }
}

// ---- Staging. Each reverses ROWS rows of THREADS, through two rows of shared memory. ----

constexpr int ROWS = 6;
constexpr cuda::aligned_size_t<16> ROW_BYTES(THREADS * sizeof(int));

__device__ void reverse(const int *stage, int *out, int row)
{
    out[row * THREADS + threadIdx.x] = stage[THREADS - 1 - threadIdx.x];
}

__global__ void group_copies(const int *x, int *out)
{
    __shared__ alignas(16) int stages[2][THREADS];
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, stages[0], x, ROW_BYTES);
    for (int row = 0; row < ROWS; row++) {
        if (row + 1 < ROWS) {
            cg::memcpy_async(block, stages[(row + 1) % 2], x + (row + 1) * THREADS, ROW_BYTES);
            cg::wait_prior<1>(block);
        } else {
            cg::wait(block);
        }
        reverse(stages[row % 2], out, row);
        block.sync();
    }
}

__global__ void barrier_copies(const int *x, int *out)
{
    __shared__ alignas(16) int stages[2][THREADS];
    __shared__ cuda::barrier<BLOCK> barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0)
        init(&barrier, THREADS);
    block.sync();
    for (int row = 0; row < ROWS; row++) {
        cuda::memcpy_async(block, stages[row % 2], x + row * THREADS, ROW_BYTES, barrier);
        barrier.arrive_and_wait();
        reverse(stages[row % 2], out, row);
    }
}

__global__ void block_pipeline(const int *x, int *out)
{
    __shared__ alignas(16) int stages[2][THREADS];
    __shared__ cuda::pipeline_shared_state<BLOCK, 2> state;
    auto block = cg::this_thread_block();
    auto pipe = cuda::make_pipeline(block, &state);
    for (int row = 0, next = 0; row < ROWS; row++) {
        for (; next < ROWS && next < row + 2; next++) {
            pipe.producer_acquire();
            cuda::memcpy_async(block, stages[next % 2], x + next * THREADS, ROW_BYTES, pipe);
            pipe.producer_commit();
        }
        pipe.consumer_wait();
        reverse(stages[row % 2], out, row);
        pipe.consumer_release();
    }
}

__global__ void thread_pipeline(const int *x, int *out)
{
    __shared__ int stages[2][THREADS];
    auto pipe = cuda::make_pipeline();
    for (int row = 0; row < ROWS; row++) {
        pipe.producer_acquire();
        int i = threadIdx.x;
        cuda::memcpy_async(&stages[row % 2][i], &x[row * THREADS + i], sizeof(int), pipe);
        pipe.producer_commit();
        pipe.consumer_wait();
        __syncthreads();
        reverse(stages[row % 2], out, row);
        pipe.consumer_release();
    }
}

// One half of the block fills and the other drains. Each only arrives where the other waits.
__global__ void split_barriers(const int *x, int *out)
{
    __shared__ int stages[2][THREADS];
    __shared__ cuda::barrier<BLOCK> filled[2], drained[2];
    constexpr int HALF = THREADS / 2;
    if (threadIdx.x < 2)
        init(&filled[threadIdx.x], THREADS), init(&drained[threadIdx.x], THREADS);
    __syncthreads();
    for (int row = 0; row < ROWS; row++) {
        int stage = row % 2;
        if (threadIdx.x < HALF) {
            if (row >= 2)
                drained[stage].arrive_and_wait();
            for (int i = threadIdx.x; i < THREADS; i += HALF)
                stages[stage][i] = x[row * THREADS + i];
            (void)filled[stage].arrive();
        } else {
            filled[stage].arrive_and_wait();
            for (int i = threadIdx.x - HALF; i < THREADS; i += HALF)
                out[row * THREADS + i] = stages[stage][THREADS - 1 - i];
            (void)drained[stage].arrive();
        }
    }
}

// ---- libcu++. Each sums `x` into out[0], with plain accesses that only the library orders. ----

__global__ void latch_sum(const int *x, int *out)
{
    __shared__ int values[THREADS];
    __shared__ alignas(8) char room[sizeof(cuda::latch<BLOCK>)];
    auto latch = reinterpret_cast<cuda::latch<BLOCK> *>(room);
    if (threadIdx.x == 0)
        new (room) cuda::latch<BLOCK>(THREADS);
    __syncthreads();
    values[threadIdx.x] = x[threadIdx.x];
    latch->count_down();
    if (threadIdx.x == 0) {
        latch->wait();
        out[0] = 0;
        for (int value : values)
            out[0] += value;
    }
}

__device__ cuda::binary_semaphore<DEVICE> binary(1);
__device__ cuda::counting_semaphore<DEVICE, 4> counting(1);
__device__ int guarded[2];

template <class Semaphore> __device__ void add_under(Semaphore &semaphore, const int *x, int *out)
{
    semaphore.acquire();
    guarded[0] += x[blockIdx.x * THREADS + threadIdx.x];
    if (++guarded[1] == gridDim.x * THREADS)
        out[0] = guarded[0], guarded[0] = guarded[1] = 0;
    semaphore.release();
}

__global__ void binary_semaphore_sum(const int *x, int *out) { add_under(binary, x, out); }

__global__ void counting_semaphore_sum(const int *x, int *out) { add_under(counting, x, out); }

enum Ordering { ACQUIRE_RELEASE, SEQUENTIAL, FENCES };

template <cuda::thread_scope SCOPE, Ordering HOW> struct Lock {
    cuda::atomic_ref<int, SCOPE> held;

    __device__ void acquire()
    {
        constexpr auto order = HOW == FENCES       ? cuda::memory_order_relaxed
                               : HOW == SEQUENTIAL ? cuda::memory_order_seq_cst
                                                   : cuda::memory_order_acquire;
        while (held.exchange(1, order))
            ;
        if (HOW == FENCES)
            cuda::atomic_thread_fence(cuda::memory_order_acquire, SCOPE);
    }

    __device__ void release()
    {
        constexpr auto order = HOW == FENCES       ? cuda::memory_order_relaxed
                               : HOW == SEQUENTIAL ? cuda::memory_order_seq_cst
                                                   : cuda::memory_order_release;
        if (HOW == FENCES)
            cuda::atomic_thread_fence(cuda::memory_order_release, SCOPE);
        held.store(0, order);
    }
};

__device__ int lock_word;

template <cuda::thread_scope SCOPE, Ordering HOW> __global__ void lock_sum(const int *x, int *out)
{
    Lock<SCOPE, HOW> lock{cuda::atomic_ref<int, SCOPE>(lock_word)};
    add_under(lock, x, out);
}

// The last block to count itself sees what every thread of the others wrote before their barrier.
__global__ void last_block_sum(const int *x, int *out)
{
    __shared__ bool last;
    static __device__ int finished, copies[4 * THREADS];
    cuda::atomic_ref<int, DEVICE> count(finished);
    int i = blockIdx.x * THREADS + threadIdx.x;
    copies[i] = x[i];
    __syncthreads();
    if (threadIdx.x == 0)
        last = count.fetch_add(1, cuda::memory_order_acq_rel) == gridDim.x - 1;
    __syncthreads();
    if (last && threadIdx.x == THREADS - 1) {
        finished = out[0] = 0;
        for (i = 0; i < gridDim.x * THREADS; i++)
            out[0] += copies[i];
    }
}
