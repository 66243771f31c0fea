/* The driver in use, its devices, and entering a device's primary context. */
#ifndef CX_RUNTIME_DEVICE_H
#define CX_RUNTIME_DEVICE_H

#include <stdint.h>

#include "runtime/failure.h"
#include "runtime/transfer/device_copy.h"

typedef struct Stream Stream;
typedef struct Resource Resource;

enum { MAX_DEVICES = 64, SPARE_BLOCKS = 16, SPARE_READ_SLOTS = 4 };

/* An error that the next call on the device raises: once, or for good if the device is lost. */
typedef struct {
    CUresult code;
    Failure failure;
    bool reported;
    char message[3072];
} Trouble;

typedef struct {
    int major, minor, multiprocessors;
    int max_block[3], max_grid[3], max_threads;
    int max_shared, max_shared_opt_in;
    int has_pools, has_cooperative, has_clusters;
} DeviceLimits;

/* Never freed: when its context is reset, old objects keep it and a new one takes its ordinal. */
struct Device {
    CUcontext context;
    unsigned long long context_id;
    bool lost;
    bool output_pending; /* a kernel may have printed */
    int ordinal;
    CUdevice handle;
    DeviceLimits limits;
    Stream *legacy;
    Stream *streams; /* all that are in use, linked by `next` */

    CUmemoryPool pool;
    size_t bytes_in_use;
    Resource *spare_blocks[SPARE_BLOCKS]; /* oldest first */
    int spare_count;
    size_t spare_bytes;
    Resource *orphans; /* dead, but other libraries may have work queued on them */
    size_t orphan_weight;
    Resource *read_slots[SPARE_READ_SLOTS]; /* pinned memory for small downloads */
    int read_slot_count;

    CUmodule copy_modules[DEVICE_COPY_MAX_KERNELS];
    CUfunction copy_kernels[DEVICE_COPY_MAX_KERNELS];
    Trouble trouble;
};

typedef struct {
    bool started, forked;
    bool waits_after_launch; /* CUDA_EXT_DEBUG */
    bool keeps_spare_blocks;
    int device_count, driver_version;
    Device *devices[MAX_DEVICES]; /* NULL until first used */
} Runtime;

extern Runtime runtime;

/* Call once, after driver_open has succeeded. */
int runtime_start(void);
/* Raises in a forked child. */
int runtime_check_process(void);

static inline bool driver_is_cpu(void)
{
    return cu.interrupt != NULL;
}

/* Opens the device's primary context on first use. */
Device *device_get(int ordinal);
__attribute__((cold)) int device_raise_trouble(Device *device);
__attribute__((cold)) CUresult device_check_context(Device *device, CUresult code);

/* Makes the context current until device_leave. Raises nothing; pass a failure to fail_driver. */
static inline CUresult device_try_enter(Device *device, CUcontext *previous)
{
    *previous = NULL;
    if (runtime.forked || device->lost)
        return CUDA_ERROR_NOT_INITIALIZED;
    /* After a reset by another library our handles dangle, and using one would crash. */
    unsigned long long id = 0;
    CUresult code = cu.cuCtxGetId(device->context, &id);
    if (code != CUDA_SUCCESS || id != device->context_id)
        return device_check_context(device, code);
    code = cu.cuCtxGetCurrent(previous);
    if (code == CUDA_SUCCESS && *previous != device->context)
        code = cu.cuCtxSetCurrent(device->context);
    return code;
}

static inline int device_enter(Device *device, CUcontext *previous)
{
    *previous = NULL;
    if (runtime.forked)
        return runtime_check_process();
    if (device->trouble.code)
        return device_raise_trouble(device);
    return check_driver(device, device_try_enter(device, previous), "entering the CUDA context");
}

/* For destructors, which can neither raise nor come back later. */
static inline bool device_enter_to_free(Device *device, CUcontext *previous)
{
    CUresult code = device_try_enter(device, previous);
    return code == CUDA_SUCCESS || device_try_enter(device, previous) == CUDA_SUCCESS;
}

static inline void device_leave(Device *device, CUcontext previous)
{
    /* With no context the caller's next call fails, where with ours it would go astray. */
    if (previous != device->context && cu.cuCtxSetCurrent(previous) != CUDA_SUCCESS)
        cu.cuCtxSetCurrent(NULL);
}

/* Raises what the next call on the device would. */
int device_check(Device *device);
int device_memory_info(Device *device, size_t *free_bytes, size_t *total_bytes);
int device_get_limit(Device *device, CUlimit limit, size_t *value);
/* `name` is the limit as users know it. */
int device_set_limit(Device *device, CUlimit limit, const char *name, size_t value);

#endif
