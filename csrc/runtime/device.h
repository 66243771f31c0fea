/* A device in use: entering its primary context, and the errors that its driver calls bring. */
#ifndef CX_RUNTIME_DEVICE_H
#define CX_RUNTIME_DEVICE_H

#include "runtime/batch/moves.h"
#include "runtime/error.h"
#include "runtime/memory/address.h"
#include "runtime/state.h"
#include "runtime/transfer/device_copy.h"

typedef struct Resource Resource;

enum { SPARE_BLOCKS = 16, SPARE_READ_SLOTS = 4, STREAM_BUCKETS = 1021 };

/* The error of the next call on the device: once, or for good if the device is lost. */
typedef struct {
    CUresult code;
    Failure failure;
    bool reported;
    char message[3072];
    char *report; /* of a hazard, in place of the message */
} PendingError;

typedef struct {
    int major, minor, multiprocessors;
    int max_block[3], max_grid[3], max_threads;
    int max_shared, max_shared_opt_in, multiprocessor_shared;
    int has_pools, has_cooperative, has_clusters;
    int has_managed, has_concurrent_managed;
    int has_registration, reaches_registered; /* the second, at the host's own addresses */
} DeviceLimits;

/* Never freed: when its context is reset, old objects keep it and a new one takes its ordinal.
 * Nothing walks all its streams: each list has only those that its job concerns. */
struct Device {
    CUcontext context;
    unsigned long long context_id;
    bool lost;
    bool output_pending; /* a kernel may have printed */
    int ordinal;
    Stream *legacy;
    const Stream *last_to_run_code; /* only compared */
    size_t unpolled_weight;         /* of what has died since the last poll */
    DeviceLimits limits;
    CUdevice handle;

    LinkedList busy_streams;    /* with work that is not known to be complete */
    LinkedList keeping_streams; /* with dead resources or loans; first those that have advanced */
    LinkedList recent_kernels;  /* the RecentKernels that are not empty */
    bool has_shared_streams;    /* ever, with another library; apart from the legacy stream */
    CUevent spare_event;        /* for waits on the whole context */

    CUmemoryPool pool;
    size_t bytes_in_use;
    Resource *spare_blocks[SPARE_BLOCKS]; /* oldest first */
    int spare_count;
    size_t spare_bytes;
    Resource *orphans; /* dead, but other libraries may have work queued on them */
    size_t orphan_weight;
    bool orphans_noticed; /* by a sweep, and nothing was orphaned or allocated since */
    Resource *read_slots[SPARE_READ_SLOTS]; /* pinned memory for small downloads */
    int read_slot_count;
    bool cannot_pin; /* the driver refused a read slot, and is not asked again before a trim */

    PendingError pending;
    CUmodule copy_modules[DEVICE_COPY_MAX_KERNELS];
    CUfunction copy_kernels[DEVICE_COPY_MAX_KERNELS];
    MoveKernels moves;                         /* NULL until they are loaded */
    int demand_for_moves;                      /* above 0, it is time to try that */
    LinkedList shared_streams[STREAM_BUCKETS]; /* by their handles */
};

/* As on WSL2 and Jetson, where the host dies if it touches any managed memory while any kernel
 * runs. */
static inline bool has_exclusive_managed(const Device *device)
{
    return unlikely(!device->limits.has_concurrent_managed) && device->limits.has_managed;
}

/* Fails in a forked child. */
__attribute__((cold)) int check_process(void);
__attribute__((cold)) int device_fail_pending(Device *device);
/* `device` may be NULL. `doing` is as for fail_call. */
__attribute__((cold)) int fail_driver(Device *device, CUresult code, const char *doing);
/* For code that cannot fail. A kernel's fault becomes the pending error. */
void note_driver(Device *device, CUresult code);
/* The same for work whose call has returned: any failure does. */
__attribute__((cold)) void note_failure(Device *device, CUresult code, const char *doing);

static inline int check_driver(Device *device, CUresult code, const char *doing)
{
    return code == CUDA_SUCCESS ? 0 : fail_driver(device, code, doing);
}

/* Calls the driver; 0 or -1. */
#define DRIVER(device, name, ...) check_driver(device, cu.name(__VA_ARGS__), #name)

__attribute__((cold)) CUresult device_check_context(Device *device, CUresult code);

/* Makes the context current until device_leave. Sets no error; pass a failure to fail_driver. */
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
        return check_process();
    if (device->pending.code)
        return device_fail_pending(device);
    return check_driver(device, device_try_enter(device, previous), "entering the CUDA context");
}

/* For destructors, which can neither fail nor come back later. At exit nothing is freed. */
static inline bool device_enter_to_free(Device *device, CUcontext *previous)
{
    if (runtime.hooks.is_exiting())
        return false;
    CUresult code = device_try_enter(device, previous);
    return code == CUDA_SUCCESS || device_try_enter(device, previous) == CUDA_SUCCESS;
}

static inline void device_leave(Device *device, CUcontext previous)
{
    /* With no context the caller's next call fails, where with ours it would go astray. */
    if (previous != device->context && cu.cuCtxSetCurrent(previous) != CUDA_SUCCESS)
        cu.cuCtxSetCurrent(NULL);
}

typedef struct {
    CUcontext previous;
    CUstreamCaptureMode mode;
    bool relaxed;
} Aside;

/* device_try_enter for polls and frees that the user did not ask for. In the default capture mode
 * they would invalidate a capture by any thread of another library. */
CUresult device_enter_aside(Device *device, Aside *aside);
void device_leave_aside(Device *device, Aside *aside);

/* Fails as the next call on the device would. */
int device_check(Device *device);
/* query_address, from outside the context. */
int device_query_address(Device *device, uintptr_t address, AddressFacts *facts);

#endif
