#include "runtime/memory/pinning.h"

#include "base/backoff.h"
#include "os/clock.h"
#include "runtime/memory/storage.h"
#include "runtime/order/wait.h"

/* Bytes that some thread is registering or unregistering, with the lock given up. */
typedef struct {
    ListNode link;
    const Resource *resource;
} Change;

static LinkedList changes;

static void *change_begin(Change *change, const Resource *resource)
{
    *change = (Change){.resource = resource};
    list_put_last(&changes, &change->link);
    return blocking_begin();
}

static void change_end(Change *change, void *paused)
{
    blocking_end(paused);
    list_remove(&changes, &change->link);
}

static bool is_changing(uintptr_t address, size_t nbytes)
{
    for (ListNode *node = changes.first; node; node = node->next) {
        const Resource *resource = LIST_ITEM(node, Change, link)->resource;
        if (ranges_overlap(address, nbytes, resource->address, resource->nbytes))
            return true;
    }
    return false;
}

/* It waits for the whole device. */
static void unregister(Resource *resource)
{
    Change change;
    void *paused = change_begin(&change, resource);
    CUresult code = cu.cuMemHostUnregister((void *)resource->address);
    change_end(&change, paused);
    note_driver(resource->device, code);
}

static const ResourceType REGISTERED = {.free_handles = unregister};
static const ResourceType REGISTERED_READ_ONLY = {.free_handles = unregister};

/* The first that overlaps those bytes, among the live or among the dead. */
static const Resource *find_registered(uintptr_t address, size_t nbytes, bool is_live)
{
    for (const Range *range = NULL;
         (range = ranges_next(&allocated_ranges, range, address, nbytes));) {
        const Resource *resource = range->resource;
        if (resource->type->free_handles == unregister && !resource->device->lost &&
            (resource->references != 0) == is_live)
            return resource;
    }
    return NULL;
}

int finish_unpinning(uintptr_t address, size_t nbytes)
{
    for (int64_t start = monotonic_ns(); !runtime.forked && !runtime.hooks.is_exiting();) {
        if (find_registered(address, nbytes, false) && wait_for_all_devices() < 0)
            return -1;
        if (!find_registered(address, nbytes, false) && !is_changing(address, nbytes))
            break;
        void *paused = blocking_begin();
        backoff_pause(BACKOFF_GPU, monotonic_ns() - start);
        blocking_end(paused);
        if (is_interrupted())
            return fail_without_words(FAIL_INTERRUPTED);
    }
    return 0;
}

static int refuse_overlap(void)
{
    return fail(FAIL_VALUE, "pin(): part of the array's memory is pinned already, and the driver "
                            "cannot extend that; pin the whole array first, and slice the result");
}

static Resource *wrap_pinned(ForeignMemory *memory, const Whereabouts *pinned, bool is_read_only)
{
    const Resource *ours = find_registered(memory->address, 1, true);
    memory->device = pinned->device;
    if (pinned->memory != MEMORY_PINNED)
        fail(FAIL_VALUE, "pin(): the array lies in %s memory, which cannot be pinned",
             pinned->memory == MEMORY_MANAGED ? "managed" : "device");
    else if (memory->address + memory->nbytes > pinned->start + pinned->nbytes)
        refuse_overlap();
    else if (ours && ours->type == &REGISTERED_READ_ONLY && !is_read_only)
        fail(FAIL_VALUE, "pin(): the array is writable, and its memory is pinned as read-only");
    else {
        Resource *wrapper = storage_wrap(memory);
        if (wrapper)
            resource_outlive_call(wrapper);
        return wrapper;
    }
    return NULL;
}

static CUresult register_as(Resource *resource, const ResourceType *type)
{
    unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                     (type == &REGISTERED ? 0 : CU_MEMHOSTREGISTER_READ_ONLY);
    Change change;
    resource->type = type;
    void *paused = change_begin(&change, resource);
    CUresult code = cu.cuMemHostRegister((void *)resource->address, resource->nbytes, flags);
    change_end(&change, paused);
    return code;
}

static int explain_refusal(const Resource *resource, CUresult code)
{
    if (code == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
        return refuse_overlap();
    if (code == CUDA_ERROR_OUT_OF_MEMORY)
        return fail_with_code(FAIL_OUT_OF_MEMORY, code,
                              "out of memory: the host cannot pin %zu bytes; pin a part at a time",
                              resource->nbytes);
    if (code != CUDA_ERROR_INVALID_VALUE && code != CUDA_ERROR_NOT_SUPPORTED &&
        code != CUDA_ERROR_NOT_PERMITTED && code != CUDA_ERROR_OPERATING_SYSTEM)
        return fail_driver(resource->device, code, "cuMemHostRegister");
    return fail_with_code(
        FAIL_NOT_SUPPORTED, code, "pin(): the driver cannot pin this %s, or use the array unpinned",
        resource->type == &REGISTERED
            ? "memory. Most file systems forbid that for a writable map of a file: open it with "
              "mode 'r' or 'c', keep it in /dev/shm"
            : "read-only memory: open a file with mode 'c'");
}

/* Read-only is the last resort: the device would not see a page that the host writes later, if that
 * makes the system copy it. */
static int register_entered(Resource *resource, bool is_read_only)
{
    CUresult code = register_as(resource, &REGISTERED);
    if (is_read_only && (code == CUDA_ERROR_INVALID_VALUE || code == CUDA_ERROR_OPERATING_SYSTEM))
        code = register_as(resource, &REGISTERED_READ_ONLY);
    return code == CUDA_SUCCESS ? 0 : explain_refusal(resource, code);
}

static Resource *register_new(const ForeignMemory *memory, bool is_read_only)
{
    Device *device = memory->device;
    if (!device->limits.has_registration || !device->limits.reaches_registered) {
        fail(FAIL_NOT_SUPPORTED,
             "pin(): device %d cannot use an array's own memory; copy it to a buffer with "
             "memory='pinned', or use the array unpinned",
             device->ordinal);
        return NULL;
    }
    Resource *resource = resource_new(sizeof *resource, &REGISTERED, device);
    if (!resource)
        return NULL;
    resource->address = memory->address;
    resource->nbytes = memory->nbytes;
    resource->is_exposed = true;
    resource->owner = owner_new(memory->owner);
    CUcontext previous = NULL;
    int status =
        resource->owner ? device_enter(device, &previous) : fail_without_words(FAIL_HOST_MEMORY);
    if (status == 0) {
        status = register_entered(resource, is_read_only);
        device_leave(device, previous);
    }
    if (status < 0) {
        resource_discard(resource);
        return NULL;
    }
    range_add(&allocated_ranges, &resource->range, resource, memory->address, memory->nbytes);
    return resource;
}

Resource *pin_in_place(ForeignMemory memory, bool is_read_only)
{
    Whereabouts whereabouts;
    runtime.has_host_memory = true;
    if (memory.nbytes == 0)
        return storage_allocate(memory.device, memory.device->legacy, MEMORY_PINNED, 0);
    if (finish_unpinning(memory.address, memory.nbytes) < 0 ||
        storage_locate(memory.device, memory.address, &whereabouts) < 0)
        return NULL;
    return whereabouts.device ? wrap_pinned(&memory, &whereabouts, is_read_only)
                              : register_new(&memory, is_read_only);
}
