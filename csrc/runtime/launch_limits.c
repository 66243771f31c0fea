#include "runtime/launch_limits.h"

#include <inttypes.h>

enum { USUAL_BLOCK = 256, WARP = 32, PORTABLE_CLUSTER = 8 };

#define SIZE3 "(%" PRIu64 ", %" PRIu64 ", %" PRIu64 ")"

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* A small problem gets a block of exactly its size. */
static void choose_block(uint64_t block[3], const Function *function, const uint64_t threads[3])
{
    uint64_t room = smaller(USUAL_BLOCK, (uint64_t)function->facts.max_threads);
    uint64_t widest[3] = {threads[1] > 1 || threads[2] > 1 ? WARP : room, threads[2] > 1 ? 4 : room,
                          64};
    for (int axis = 0; axis < 3; axis++) {
        block[axis] = smaller(smaller(threads[axis], widest[axis]), room);
        if (block[axis] == 0)
            block[axis] = 1;
        room /= block[axis];
    }
}

void launch_cover(LaunchShape *shape, const Function *function, const uint64_t threads[3],
                  bool has_block)
{
    if (!has_block)
        choose_block(shape->block, function, threads);
    for (int axis = 0; axis < 3; axis++) {
        uint64_t blocks = threads[axis] ? (threads[axis] - 1) / shape->block[axis] + 1 : 0;
        uint64_t cluster = shape->cluster[0] ? shape->cluster[axis] : 1;
        shape->grid[axis] = cluster > 1 && blocks ? ((blocks - 1) / cluster + 1) * cluster : blocks;
    }
}

static bool exceeds(const uint64_t size[3], const int limit[3])
{
    return size[0] > (uint64_t)limit[0] || size[1] > (uint64_t)limit[1] ||
           size[2] > (uint64_t)limit[2];
}

__attribute__((cold, noinline)) static int fail_size(const Function *function, const char *what,
                                                     const uint64_t size[3], const int limit[3])
{
    return fail(FAIL_LAUNCH,
                "kernel %s: the %s " SIZE3 " is past the device's limit of (%d, %d, %d)",
                function->name, what, size[0], size[1], size[2], limit[0], limit[1], limit[2]);
}

static int check_block(const Device *device, const Function *function, const uint64_t block[3])
{
    if (exceeds(block, device->limits.max_block))
        return fail_size(function, "block", block, device->limits.max_block);
    uint64_t threads = block[0] * block[1] * block[2];
    if (threads <= (uint64_t)function->facts.max_threads)
        return 0;
    if (function->facts.max_threads == device->limits.max_threads)
        return fail(FAIL_LAUNCH,
                    "kernel %s: a block of %" PRIu64 " threads is past the device's limit of %d",
                    function->name, threads, function->facts.max_threads);
    return fail(FAIL_LAUNCH,
                "kernel %s: a block of %" PRIu64
                " threads is past this kernel's limit of %d, set by "
                "its %d registers a thread or its __launch_bounds__ (the device allows %d)",
                function->name, threads, function->facts.max_threads, function->facts.registers,
                device->limits.max_threads);
}

__attribute__((noinline)) static int allow_shared(Device *device, Function *function,
                                                  uint64_t shared)
{
    int most = device->limits.max_shared_opt_in - function->facts.static_shared;
    if (most < 0 || shared > (uint64_t)most)
        return fail(FAIL_LAUNCH,
                    "kernel %s: %" PRIu64
                    " bytes of dynamic and %d of static shared memory are past "
                    "the device's limit of %d a block",
                    function->name, shared, function->facts.static_shared,
                    device->limits.max_shared_opt_in);
    if (function_set_attribute(device, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               most) < 0)
        return -1;
    function->max_dynamic_shared = (uint64_t)most;
    return 0;
}

static int check_block_resources(Device *device, Function *function, const LaunchShape *shape)
{
    if (check_block(device, function, shape->block) < 0)
        return -1;
    return unlikely(shape->shared > function->max_dynamic_shared)
               ? allow_shared(device, function, shape->shared)
               : 0;
}

__attribute__((noinline)) static int check_cluster(Device *device, Function *function,
                                                   const LaunchShape *shape)
{
    static const int LARGEST[3] = {16, 16, 16};
    const uint64_t *cluster = shape->cluster, *grid = shape->grid;
    if (!device->limits.has_clusters)
        return fail(FAIL_NOT_SUPPORTED,
                    "kernel %s: clusters need an sm_90 GPU, and device %d is sm_%d%d",
                    function->name, device->ordinal, device->limits.major, device->limits.minor);
    if (exceeds(cluster, LARGEST) || cluster[0] * cluster[1] * cluster[2] > (uint64_t)LARGEST[0])
        return fail(FAIL_LAUNCH, "kernel %s: the cluster " SIZE3 " is past the limit of %d blocks",
                    function->name, cluster[0], cluster[1], cluster[2], LARGEST[0]);
    if (grid[0] % cluster[0] || grid[1] % cluster[1] || grid[2] % cluster[2])
        return fail(FAIL_LAUNCH,
                    "kernel %s: the grid " SIZE3 " is not a multiple of the cluster " SIZE3,
                    function->name, grid[0], grid[1], grid[2], cluster[0], cluster[1], cluster[2]);
    if (cluster[0] * cluster[1] * cluster[2] <= PORTABLE_CLUSTER)
        return 0;
    return function_set_attribute(device, function,
                                  CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
}

int launch_occupancy(Device *device, Function *function, const LaunchShape *shape, int *blocks)
{
    CUcontext previous;
    if (check_block_resources(device, function, shape) < 0 || device_enter(device, &previous) < 0)
        return -1;
    int threads = (int)(shape->block[0] * shape->block[1] * shape->block[2]);
    int status = DRIVER(device, cuOccupancyMaxActiveBlocksPerMultiprocessor, blocks,
                        function->handle, threads, shape->shared);
    device_leave(device, previous);
    return status;
}

__attribute__((noinline)) static int check_cooperative(Device *device, Function *function,
                                                       const LaunchShape *shape)
{
    if (!device->limits.has_cooperative)
        return fail(FAIL_NOT_SUPPORTED, "kernel %s: device %d has no cooperative launches",
                    function->name, device->ordinal);
    int each = 0;
    if (launch_occupancy(device, function, shape, &each) < 0)
        return -1;
    uint64_t blocks = shape->grid[0] * shape->grid[1] * shape->grid[2];
    int resident = each * device->limits.multiprocessors;
    if (blocks <= (uint64_t)resident)
        return 0;
    return fail(FAIL_LAUNCH,
                "kernel %s: a cooperative launch needs all its %" PRIu64
                " blocks resident at once, and "
                "only %d fit (%d on each of %d multiprocessors)",
                function->name, blocks, resident, each, device->limits.multiprocessors);
}

int launch_check(Device *device, Function *function, const LaunchShape *shape)
{
    if (check_block_resources(device, function, shape) < 0)
        return -1;
    if (exceeds(shape->grid, device->limits.max_grid))
        return fail_size(function, "grid", shape->grid, device->limits.max_grid);
    if (unlikely(shape->cluster[0]) && check_cluster(device, function, shape) < 0)
        return -1;
    return unlikely(shape->cooperative) ? check_cooperative(device, function, shape) : 0;
}

int launch_fail(Device *device, const Function *function, const LaunchShape *shape, CUresult code)
{
    bool refused = code == CUDA_ERROR_INVALID_VALUE || code == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES ||
                   code == CUDA_ERROR_INVALID_CLUSTER_SIZE;
    if (code == CUDA_ERROR_NOT_SUPPORTED)
        return fail_with_code(FAIL_NOT_SUPPORTED, code, "kernel %s cannot run: %s", function->name,
                              driver_explanation(code));
    if (!refused)
        return fail_driver(device, code, "launching a kernel");
    return fail_with_code(FAIL_LAUNCH, code,
                          "kernel %s: the driver refused the grid " SIZE3 " with the block " SIZE3
                          " and %" PRIu64 " bytes of shared memory: %s; the kernel may require one "
                          "block or cluster size",
                          function->name, shape->grid[0], shape->grid[1], shape->grid[2],
                          shape->block[0], shape->block[1], shape->block[2], shape->shared,
                          driver_explanation(code));
}
