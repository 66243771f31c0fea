#include "runtime/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/memory/holds.h"
#include "runtime/order/wait.h"

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value && strcmp(value, "0") != 0;
}

int devices_watch(unsigned modes)
{
    if (!cu.watch)
        return fail(FAIL_NOT_SUPPORTED,
                    "CUDA_EXT_CHECK needs the CPU device, and this process has found a GPU. Set "
                    "CUDA_EXT_DRIVER=cpu too");
    runtime.watch_modes = runtime.always_checks ? modes | CX_WATCH_HAZARDS : modes;
    cu.watch(runtime.watch_modes);
    return 0;
}

int devices_start(const char *library, DriverRefusal *refusal)
{
    if (runtime.started)
        return 1;
    DriverOpening opening;
    driver_open(library, &opening);
    if (opening.state != DRIVER_READY) {
        *refusal = (DriverRefusal){.is_absent = opening.state == DRIVER_ABSENT,
                                   .code = (int)opening.code,
                                   .code_name = driver_code_name(opening.code)};
        snprintf(refusal->reason, sizeof refusal->reason, "%s", opening.reason);
        return 0;
    }
    int count = 0;
    if (DRIVER(NULL, cuDeviceGetCount, &count) < 0 ||
        DRIVER(NULL, cuDriverGetVersion, &runtime.driver_version) < 0)
        return -1;
    runtime.waits_after_launch = is_set("CUDA_EXT_DEBUG");
    runtime.always_checks = is_set("CUDA_EXT_CHECK");
    if (runtime.always_checks && devices_watch(0) < 0)
        return -1;
    /* Reusing blocks would hide a use after free from the CPU device's checks. */
    runtime.keeps_spare_blocks = !driver_is_cpu() && !runtime.waits_after_launch;
    /* A poll would make the CPU device run work that nothing waits for, and hide a missing order.
     * compute-sanitizer takes the GIL inside driver calls, and so deadlocks with the sweeper. */
    chore_enable(&runtime.sweeper, !driver_is_cpu() && !getenv("NV_SANITIZER_INJECTION_PORT_BASE"));
    runtime.device_count = count < MAX_DEVICES ? count : MAX_DEVICES;
    runtime.started = true;
    return 1;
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
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, &limits->multiprocessor_shared},
        {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, &limits->has_registration},
        {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, &limits->reaches_registered},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, &limits->has_pools},
        {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, &limits->has_cooperative},
        {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, &limits->has_clusters},
        {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, &limits->has_managed},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, &limits->has_concurrent_managed},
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
    if (has_exclusive_managed(device)) /* any array may lie in another library's */
        runtime.has_host_memory = true;
    device->legacy = stream_new_legacy(device);
    return device->legacy ? 0 : -1;
}

__attribute__((noinline)) Device *device_get(int ordinal)
{
    if (runtime.devices[ordinal])
        return runtime.devices[ordinal];
    if (check_process() < 0)
        return NULL;
    Device *device = allocate(sizeof *device);
    if (!device)
        return NULL;
    device->ordinal = ordinal;
    if (open_device(device) < 0) {
        free(device);
        return NULL;
    }
    runtime.devices[ordinal] = device;
    return device;
}

static int find_handle(int ordinal, CUdevice *handle)
{
    return check_process() < 0 ? -1 : DRIVER(NULL, cuDeviceGet, handle, ordinal);
}

int device_name(int ordinal, char *name, int capacity)
{
    CUdevice handle = 0;
    memset(name, 0, (size_t)capacity);
    return find_handle(ordinal, &handle) < 0
               ? -1
               : DRIVER(NULL, cuDeviceGetName, name, capacity - 1, handle);
}

int device_uuid(int ordinal, char uuid[UUID_BYTES])
{
    CUdevice handle = 0;
    CUuuid found = {0};
    int status =
        find_handle(ordinal, &handle) < 0 ? -1 : DRIVER(NULL, cuDeviceGetUuid, &found, handle);
    memcpy(uuid, found.bytes, UUID_BYTES);
    return status;
}

bool device_reaches(int ordinal, int peer)
{
    CUdevice own = 0, other = 0;
    int can_access = 0;
    return cu.cuDeviceGet(&own, ordinal) == CUDA_SUCCESS &&
           cu.cuDeviceGet(&other, peer) == CUDA_SUCCESS &&
           cu.cuDeviceCanAccessPeer(&can_access, own, other) == CUDA_SUCCESS && can_access;
}

int device_compute_capability(int ordinal, int *major, int *minor)
{
    CUdevice handle = 0;
    if (find_handle(ordinal, &handle) < 0 ||
        DRIVER(NULL, cuDeviceGetAttribute, major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
               handle) < 0)
        return -1;
    return DRIVER(NULL, cuDeviceGetAttribute, minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                  handle);
}

int device_attribute(int ordinal, CUdevice_attribute attribute, int *value)
{
    CUdevice handle = 0;
    if (find_handle(ordinal, &handle) < 0)
        return -1;
    CUresult code = cu.cuDeviceGetAttribute(value, attribute, handle);
    if (code == CUDA_ERROR_INVALID_VALUE)
        return 0;
    return check_driver(NULL, code, "cuDeviceGetAttribute") < 0 ? -1 : 1;
}

int device_memory_in_use(int ordinal, size_t *nbytes)
{
    Device *device = runtime.devices[ordinal];
    if (check_process() < 0)
        return -1;
    if (device) {
        resources_poll(device, SIZE_MAX);
        holds_collect_cycles();
    }
    *nbytes = device ? device->bytes_in_use : 0;
    return 0;
}

int device_memory_info(Device *device, size_t *free_bytes, size_t *total_bytes)
{
    CUcontext previous;
    resources_poll(device, SIZE_MAX);
    if (device_enter(device, &previous) < 0)
        return -1;
    int status = DRIVER(device, cuMemGetInfo, free_bytes, total_bytes);
    device_leave(device, previous);
    return status;
}

static const CUlimit LIMITS[] = {
    [LIMIT_HEAP] = CU_LIMIT_MALLOC_HEAP_SIZE,
    [LIMIT_STACK] = CU_LIMIT_STACK_SIZE,
    [LIMIT_PRINTF] = CU_LIMIT_PRINTF_FIFO_SIZE,
};

int device_get_limit(Device *device, Limit limit, size_t *value)
{
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    int status = DRIVER(device, cuCtxGetLimit, value, LIMITS[limit]);
    device_leave(device, previous);
    return status;
}

static int refuse_limit(Device *device, Limit limit, const char *name, size_t value, CUresult code)
{
    if (code == CUDA_ERROR_OUT_OF_MEMORY)
        return fail_with_code(FAIL_OUT_OF_MEMORY, code,
                              "%s = %zu needs more memory than device %d has free", name, value,
                              device->ordinal);
    if (code != CUDA_ERROR_INVALID_VALUE)
        return fail_driver(device, code, "cuCtxSetLimit");
    if (limit == LIMIT_STACK)
        return fail(FAIL_VALUE, "%s = %zu is more than a thread can have (512 KiB)", name, value);
    return fail_with_code(FAIL_CUDA, code,
                          "%s = %zu was refused: it is too late to change it once a kernel that "
                          "calls %s has run in this process; set it before the first such launch",
                          name, value, limit == LIMIT_HEAP ? "malloc" : "printf");
}

int device_set_limit(Device *device, Limit limit, const char *name, size_t value)
{
    size_t current = 0;
    if (device_get_limit(device, limit, &current) < 0)
        return -1;
    if (current == value)
        return 0;
    CUcontext previous;
    if (wait_for_device(device) < 0 || device_enter(device, &previous) < 0)
        return -1;
    CUresult code = cu.cuCtxSetLimit(LIMITS[limit], value);
    int status = code == CUDA_SUCCESS ? 0 : refuse_limit(device, limit, name, value, code);
    device_leave(device, previous);
    return status;
}

int devices_synchronize(void)
{
    holds_drop_former();
    return wait_for_all_devices();
}
