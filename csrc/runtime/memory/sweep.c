#include "runtime/memory/sweep.h"

#include "runtime/memory/storage.h"

/* Less is not worth a fence. */
enum { MIN_ORPHAN_WEIGHT = 16 << 20 };

static bool has_heavy_orphans(const Device *device)
{
    return device->orphan_weight >= MIN_ORPHAN_WEIGHT;
}

/* False if it is too late to. */
static bool join_caller(int *joined)
{
    if (!runtime.sweeper.enabled || runtime.hooks.is_exiting())
        return false;
    unlock();
    *joined = runtime.hooks.join();
    lock();
    return true;
}

/* This drops owners. Their destructors may call CUDA too, so the thread is still aside. */
static void leave_caller(int joined)
{
    is_sweeping = false;
    unlock();
    runtime.hooks.leave(joined);
    lock();
    is_sweeping = true;
}

/* Whether each has moved on. */
static bool poll_streams(Device *device, bool all)
{
    bool moved_on = true;
    for (ListNode *node = device->busy_streams.first, *next; node; node = next) {
        Stream *stream = LIST_ITEM(node, Stream, busy_link);
        next = node->next;
        if (all || list_contains(&device->keeping_streams, &stream->keeping_link))
            moved_on &= stream_sweep(stream);
    }
    return moved_on;
}

/* The driver can crash if another thread goes on with a capture of a stream while we record an
 * event on it. The caller's lock holds that thread up. */
static bool poll_streams_safely(Device *device, bool all)
{
    int joined;
    if (!device->has_shared_streams || !device->busy_streams.first)
        return poll_streams(device, all);
    if (!join_caller(&joined))
        return false;
    bool moved_on = poll_streams(device, all);
    leave_caller(joined);
    return moved_on;
}

/* Freeing plain memory waits for all work in the context, and is the only such wait that captures
 * survive. Other threads cannot launch meanwhile. */
static CUresult fence(void)
{
    CUdeviceptr address = 0;
    void *paused = blocking_begin();
    CUresult code = cu.cuMemAlloc(&address, 1);
    if (code == CUDA_SUCCESS)
        code = cu.cuMemFree(address);
    blocking_end(paused);
    return code;
}

/* Orphans are noticed by one sweep, and freed by a later one: when no stream that we know of is
 * stuck in long work, so that the fence is short. */
static void sweep_entered(Device *device)
{
    bool noticed_before = device->orphans_noticed;
    device->orphans_noticed = has_heavy_orphans(device);
    if (device->orphans_noticed && !noticed_before)
        stream_tick(device->legacy, 1);
    if (poll_streams_safely(device, device->orphans_noticed) && noticed_before &&
        device->orphans_noticed) {
        CUresult code = fence();
        note_driver(device, code);
        if (code == CUDA_SUCCESS && device->orphans_noticed && !device->lost)
            storage_return_orphans_to_driver(device);
    }
    resources_reap(device);
}

static void sweep_device(Device *device)
{
    Aside aside;
    if (device_enter_aside(device, &aside) != CUDA_SUCCESS)
        return;
    sweep_entered(device);
    int joined;
    if (owner_any_dropped() && join_caller(&joined))
        leave_caller(joined);
    device_leave_aside(device, &aside);
    if (!device->lost && (device->keeping_streams.first || has_heavy_orphans(device)))
        chore_request(&runtime.sweeper);
}

/* A batch whose thread has turned to something else. */
static void flush_late_groups(void)
{
    for (ListNode *node = groups.first; node; node = node->next) {
        const Group *group = LIST_ITEM(node, Group, link);
        if (group->count && group_is_late(group))
            stream_flush(group->stream);
        else if (group->count)
            chore_request(&runtime.sweeper);
    }
}

void sweep(void)
{
    is_sweeping = true;
    lock();
    flush_late_groups();
    for (int i = 0; i < runtime.device_count; i++)
        if (runtime.devices[i])
            sweep_device(runtime.devices[i]);
    unlock();
}
