#include "runtime/device.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/stream.h"
#include "runtime/transfer/staging.h"
#include "runtime/wait.h"

Runtime runtime;

static void mark_forked(void)
{
    runtime.forked = true;
}

int runtime_start(void)
{
    int count = 0;
    if (DRIVER(NULL, cuDeviceGetCount, &count) < 0 ||
        DRIVER(NULL, cuDriverGetVersion, &runtime.driver_version) < 0)
        return -1;
    if (pthread_atfork(NULL, NULL, mark_forked) != 0)
        return fail(FAIL_HOST_MEMORY, "out of host memory");
    const char *debug = getenv("CUDA_EXT_DEBUG");
    runtime.waits_after_launch = debug && *debug && strcmp(debug, "0") != 0;
    /* Reusing blocks would hide a use after free from the CPU device's checks. */
    runtime.keeps_spare_blocks = !driver_is_cpu() && !runtime.waits_after_launch;
    runtime.device_count = count < MAX_DEVICES ? count : MAX_DEVICES;
    runtime.started = true;
    return 0;
}

int runtime_check_process(void)
{
    if (!runtime.forked)
        return 0;
    return fail(FAIL_CUDA, "CUDA cannot be used in a process that was forked after its first use; "
                           "start workers with multiprocessing's 'spawn' method");
}

static int read_limits(CUdevice handle, DeviceLimits *limits)
{
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &limits->major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &limits->minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &limits->multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, &limits->max_block[0]},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, &limits->max_block[1]},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, &limits->max_block[2]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &limits->max_grid[0]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, &limits->max_grid[1]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, &limits->max_grid[2]},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &limits->max_threads},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &limits->max_shared},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &limits->max_shared_opt_in},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, &limits->has_pools},
        {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, &limits->has_cooperative},
        {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, &limits->has_clusters},
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
        if (DRIVER(NULL, cuDeviceGetAttribute, wanted[i].value, wanted[i].attribute, handle) < 0)
            return -1;
    return 0;
}

static int open_device(Device *device)
{
    if (DRIVER(NULL, cuDeviceGet, &device->handle, device->ordinal) < 0 ||
        read_limits(device->handle, &device->limits) < 0)
        return -1;
    /* Retained for the life of the process, and shared with every other library in it. */
    if (DRIVER(NULL, cuDevicePrimaryCtxRetain, &device->context, device->handle) < 0 ||
        DRIVER(NULL, cuCtxGetId, device->context, &device->context_id) < 0)
        return -1;
    device->legacy = stream_new_legacy(device);
    return device->legacy ? 0 : -1;
}

Device *device_get(int ordinal)
{
    if (runtime.devices[ordinal])
        return runtime.devices[ordinal];
    if (runtime_check_process() < 0)
        return NULL;
    Device *device = allocate(sizeof *device);
    if (!device)
        return NULL;
    device->ordinal = ordinal;
    if (open_device(device) < 0) {
        free(device);
        return NULL;
    }
    return runtime.devices[ordinal] = device;
}

int device_raise_trouble(Device *device)
{
    Trouble *trouble = &device->trouble;
    CUresult code = trouble->code;
    bool repeated = trouble->reported && trouble->failure == FAIL_KERNEL_FAULT;
    trouble->reported = device->lost;
    if (!device->lost)
        trouble->code = CUDA_SUCCESS;
    return fail_with_code(trouble->failure, code, "%s%s", repeated ? "earlier, " : "",
                          trouble->message);
}

CUresult device_check_context(Device *device, CUresult code)
{
    if (code != CUDA_SUCCESS && code != CUDA_ERROR_CONTEXT_IS_DESTROYED &&
        code != CUDA_ERROR_INVALID_CONTEXT)
        return code;
    device->lost = true;
    device->trouble = (Trouble){.code = CUDA_ERROR_CONTEXT_IS_DESTROYED, .failure = FAIL_CUDA};
    snprintf(
        device->trouble.message, sizeof device->trouble.message,
        "another library reset the primary context of device %d, which destroyed every module, "
        "buffer and stream made before; make them again",
        device->ordinal);
    staging_forget(device->context);
    runtime.devices[device->ordinal] = NULL;
    return CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

int device_check(Device *device)
{
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    device_leave(device, previous);
    return 0;
}

int device_memory_info(Device *device, size_t *free_bytes, size_t *total_bytes)
{
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    int status = DRIVER(device, cuMemGetInfo, free_bytes, total_bytes);
    device_leave(device, previous);
    return status;
}

int device_get_limit(Device *device, CUlimit limit, size_t *value)
{
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    int status = DRIVER(device, cuCtxGetLimit, value, limit);
    device_leave(device, previous);
    return status;
}

static int refuse_limit(Device *device, CUlimit limit, const char *name, size_t value,
                        CUresult code)
{
    if (code == CUDA_ERROR_OUT_OF_MEMORY)
        return fail_with_code(FAIL_OUT_OF_MEMORY, code,
                              "%s = %zu needs more memory than device %d has free", name, value,
                              device->ordinal);
    if (code != CUDA_ERROR_INVALID_VALUE)
        return fail_driver(device, code, "cuCtxSetLimit");
    if (limit == CU_LIMIT_STACK_SIZE)
        return fail(FAIL_VALUE, "%s = %zu is more than a thread can have (512 KiB)", name, value);
    return fail_with_code(FAIL_CUDA, code,
                          "%s = %zu was refused: it is too late to change it once a kernel that "
                          "calls %s has run in this process; set it before the first such launch",
                          name, value, limit == CU_LIMIT_MALLOC_HEAP_SIZE ? "malloc" : "printf");
}

int device_set_limit(Device *device, CUlimit limit, const char *name, size_t value)
{
    size_t current = 0;
    if (device_get_limit(device, limit, &current) < 0)
        return -1;
    if (current == value)
        return 0;
    CUcontext previous;
    if (wait_for_device(device) < 0 || device_enter(device, &previous) < 0)
        return -1;
    CUresult code = cu.cuCtxSetLimit(limit, value);
    int status = code == CUDA_SUCCESS ? 0 : refuse_limit(device, limit, name, value, code);
    device_leave(device, previous);
    return status;
}
