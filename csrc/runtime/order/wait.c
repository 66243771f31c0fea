#include "runtime/order/wait.h"

#include "base/backoff.h"
#include "os/clock.h"
#include "runtime/memory/aliases.h"
#include "runtime/memory/holds.h"
#include "runtime/output.h"

/* Resuming beside a busy thread takes milliseconds, so short waits do not pause. */
static const int64_t SPIN_NS = 200 * MICROSECOND;
static const int64_t INTERRUPT_PERIOD_NS = 20 * MILLISECOND;
static const int64_t LONG_KERNEL_NS = 2 * (int64_t)SECOND;

static CUresult query(CUevent event, CUstream stream)
{
    return event ? cu.cuEventQuery(event) : cu.cuStreamQuery(stream);
}

static CUresult spin(CUevent event, CUstream stream)
{
    CUresult code = query(event, stream);
    /* The CPU device needs this core more than we do. */
    if (code != CUDA_ERROR_NOT_READY || driver_is_cpu())
        return code;
    unlock();
    for (int64_t end = monotonic_ns() + SPIN_NS;
         code == CUDA_ERROR_NOT_READY && monotonic_ns() < end;)
        code = query(event, stream);
    lock();
    return code;
}

/* Returns whether there is any on show. */
static bool show_progress(bool is_on_show, bool goes_on)
{
    CxKernelProgress progress = {0};
    if (goes_on)
        cu.progress(&progress);
    bool shows = progress.nanoseconds >= LONG_KERNEL_NS;
    if (!shows && !is_on_show)
        return false;
    unlock();
    runtime.hooks.show_progress(shows ? progress.kernel : NULL, progress.finished_blocks,
                                progress.blocks, (double)progress.nanoseconds / SECOND);
    lock();
    return shows;
}

/* CUDA_ERROR_NOT_READY, with the error set, if it was interrupted. */
static CUresult poll_paused(CUevent event)
{
    bool has_progress = false;
    Backoff backoff = driver_is_cpu() ? BACKOFF_CPU_DEVICE : BACKOFF_GPU;
    for (int64_t start = monotonic_ns();;) {
        void *paused = blocking_begin();
        CUresult code;
        int64_t now = monotonic_ns(), end = now + INTERRUPT_PERIOD_NS;
        while ((code = cu.cuEventQuery(event)) == CUDA_ERROR_NOT_READY &&
               (now = monotonic_ns()) < end)
            backoff_pause(backoff, now - start);
        blocking_end(paused);
        if (driver_is_cpu())
            has_progress = show_progress(has_progress, code == CUDA_ERROR_NOT_READY);
        if (code != CUDA_ERROR_NOT_READY)
            return code;
        if (is_interrupted()) {
            show_progress(has_progress, false);
            fail_without_words(FAIL_INTERRUPTED);
            return code;
        }
    }
}

/* `event` is NULL if it has to be chosen. The context is current. */
static int wait_entered(CUevent event, Stream *stream, uint64_t tick)
{
    Device *device = stream->device;
    CUresult code = CUDA_ERROR_NOT_READY;
    bool spun = !event && tick == stream->queued && stream->kind != STREAM_BORROWED &&
                !driver_is_cpu() && !stream_is_captured(stream);
    if (spun)
        code = spin(NULL, stream_handle(stream));
    if (code == CUDA_ERROR_NOT_READY && !event) {
        TickEvent covering;
        if (check_driver(device, stream_cover(stream, tick, &covering), "waiting for a stream") < 0)
            return -1;
        event = covering.event;
        tick = covering.tick;
    }
    if (!spun)
        code = spin(event, stream_handle(stream));
    if (code == CUDA_ERROR_NOT_READY && (code = poll_paused(event)) == CUDA_ERROR_NOT_READY)
        return -1;
    if (code == CUDA_SUCCESS)
        stream_advance(stream, tick);
    else
        note_driver(device, code);
    if (device->output_pending && (code == CUDA_SUCCESS || is_kernel_fault(code)))
        output_collect(event, stream);
    return check_driver(device, code, "waiting for the device");
}

static int wait_and_reap(CUevent event, Stream *stream, uint64_t tick, bool may_stall)
{
    Device *device = stream->device;
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    stream_retain(stream);
    int status = wait_entered(event, stream, tick);
    device_leave(device, previous);
    stream_release(stream);
    if (status < 0)
        return -1;
    if (may_stall || !device->busy_streams.first)
        resources_reap(device);
    /* Another thread, or a poll, may have been the one to see the fault. */
    return device->pending.code ? device_fail_pending(device) : 0;
}

int wait_for_event(CUevent event, Stream *stream, uint64_t tick)
{
    return wait_and_reap(event, stream, tick, true);
}

int wait_for_finished_event(CUevent event, Stream *stream, uint64_t tick)
{
    return wait_and_reap(event, stream, tick, false);
}

int wait_for_tick(Stream *stream, uint64_t tick)
{
    if (tick > stream->completed)
        return wait_for_event(NULL, stream, tick);
    if (stream->device->output_pending && stream->kind != STREAM_BORROWED &&
        stream->completed == stream->queued)
        return wait_for_stream(stream);
    return 0;
}

int wait_for_stream(Stream *stream)
{
    return wait_for_event(NULL, stream, stream_tick(stream, 1));
}

static const Use *pending_use(const Resource *resource)
{
    for (int i = 0; i < resource->use_count; i++)
        if (!stream_has_done(resource->uses[i].stream, resource->uses[i].tick))
            return &resource->uses[i];
    return NULL;
}

/* A wait can change any list, so each search starts again. Work queued meanwhile is not
 * waited for. */
static int wait_for_uses(Resource *resource)
{
    const Use *pending;
    for (int waits = resource->use_count; waits > 0 && (pending = pending_use(resource)); waits--)
        if (wait_for_tick(pending->stream, pending->tick) < 0)
            return -1;
    return 0;
}

/* The same for the resources over some bytes. An array outlives its pin, so the dead count too. */
static int wait_for_uses_within(const RangeSet *set, uintptr_t address, size_t nbytes)
{
    int waits = 0;
    for (const Range *range = NULL; (range = ranges_next(set, range, address, nbytes));)
        waits += range->resource->use_count;
    for (; waits > 0; waits--) {
        const Use *pending = NULL;
        for (const Range *range = NULL;
             !pending && (range = ranges_next(set, range, address, nbytes));)
            pending = pending_use(range->resource);
        if (!pending)
            break;
        if (wait_for_tick(pending->stream, pending->tick) < 0)
            return -1;
    }
    return 0;
}

/* 1 if so, 0 if not, -1 on error. */
static int is_exclusive_managed(uintptr_t address)
{
    for (int ordinal = 0; ordinal < runtime.device_count; ordinal++) {
        Device *device = runtime.devices[ordinal];
        if (!device || !has_exclusive_managed(device))
            continue;
        AddressFacts facts;
        return device_query_address(device, address, &facts) < 0 ? -1 : facts.managed != 0;
    }
    return 0;
}

int wait_for_host_memory(const Layout *host)
{
    uintptr_t low, high;
    layout_bounds(host, &low, &high);
    int is_exclusive = low < high ? is_exclusive_managed(low) : 0;
    if (is_exclusive)
        return is_exclusive < 0 ? -1 : wait_for_all_devices();
    if (wait_for_uses_within(&allocated_ranges, low, high - low) < 0)
        return -1;
    return wait_for_uses_within(&wrapped_ranges, low, high - low);
}

int wait_for_resource(Resource *resource)
{
    if (device_check(resource->device) < 0 || resource_check_not_stale(resource) < 0 ||
        (resource->is_wrapper && aliases_before_wait(resource) < 0) ||
        wait_for_uses(resource) < 0 ||
        (resource->producer && wait_for_stream(resource->producer) < 0))
        return -1;
    if (resource->sharing <= SHARED_ON_DEFAULT_STREAM)
        return resource->sharing ? wait_for_stream(resource->device->legacy) : 0;
    bool was_exported = resource->exports;
    if (wait_for_device(resource->device) < 0)
        return -1;
    if (resource->sharing == SHARED_ANYWHERE_WHILE_EXPORTED && !was_exported && !resource->exports)
        resource->sharing = SHARED_ON_DEFAULT_STREAM;
    return 0;
}

static int wait_for_known_streams(Device *device)
{
    LinkedList *busy = &device->busy_streams;
    int status = wait_for_stream(device->legacy);
    for (size_t left = busy->count; status == 0 && left && busy->first; left--) {
        Stream *stream = LIST_ITEM(busy->first, Stream, busy_link);
        list_put_last(busy, &stream->busy_link);
        status = wait_for_tick(stream, stream->queued);
    }
    return status;
}

/* Polls for the work of other libraries' streams, where the driver has an event for it. That adds
 * 2 us to a wait, so it is left out until we have met such a stream. */
static int poll_context(Device *device)
{
    if (!cu.cuCtxRecordEvent || !device->has_shared_streams)
        return 0;
    CUevent event = device->spare_event;
    device->spare_event = NULL;
    if (!event && DRIVER(device, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING) < 0)
        return -1;
    CUresult code = cu.cuCtxRecordEvent(device->context, event);
    if (code == CUDA_SUCCESS && (code = spin(event, NULL)) == CUDA_ERROR_NOT_READY)
        code = poll_paused(event);
    if (device->spare_event && !device->lost)
        cu.cuEventDestroy(event);
    else
        device->spare_event = event;
    if (code == CUDA_ERROR_NOT_READY)
        return -1;
    return code == CUDA_ERROR_NOT_SUPPORTED ? 0
                                            : check_driver(device, code, "waiting for the device");
}

static int synchronize_context(Device *device)
{
    void *paused = blocking_begin();
    CUresult code = cu.cuCtxSynchronize();
    blocking_end(paused);
    return check_driver(device, code, "waiting for the device");
}

int wait_for_device(Device *device)
{
    CUcontext previous;
    if (wait_for_known_streams(device) < 0 || device_enter(device, &previous) < 0)
        return -1;
    Resource *orphans = resources_take_orphans(device);
    int status = poll_context(device) < 0 ? -1 : synchronize_context(device);
    device_leave(device, previous);
    if (status == 0)
        resources_free_orphans(orphans);
    else
        resources_return_orphans(orphans);
    return status;
}

int wait_for_all_devices(void)
{
    for (int ordinal = 0; ordinal < runtime.device_count; ordinal++) {
        Device *device = runtime.devices[ordinal];
        if (device && wait_for_device(device) < 0)
            return -1;
    }
    return 0;
}

/* Whether all that is on the stream is complete, or is after a spin. */
static bool is_drained(Stream *stream)
{
    Device *device = stream->device;
    uint64_t tick = stream->queued;
    CUresult code = CUDA_ERROR_NOT_READY;
    Aside aside;
    stream_retain(stream);
    if (stream->kind == STREAM_BORROWED || (runtime.watch_modes & CX_WATCH_HAZARDS)) {
        stream_poll(stream);
        code = stream_has_done(stream, tick) ? CUDA_SUCCESS : code;
    } else if (device_enter_aside(device, &aside) == CUDA_SUCCESS) {
        if (!stream_is_captured(stream) && !stream_is_barred_by_capture(stream))
            code = spin(NULL, stream_handle(stream));
        if (code == CUDA_SUCCESS)
            stream_advance(stream, tick);
        note_driver(device, code);
        device_leave_aside(device, &aside);
    }
    stream_release(stream);
    return code == CUDA_SUCCESS;
}

bool needs_no_wait(Resource *resource, Memory memory)
{
    Device *device = resource->device;
    if (device->output_pending || resource->sharing > SHARED_ON_DEFAULT_STREAM ||
        holds_base(resource)->sharing > SHARED_ON_DEFAULT_STREAM)
        return false;
    /* A wrapper's bytes have other names, and any kernel may bar the host from managed memory. */
    LinkedList *busy = &device->busy_streams;
    if (resource->is_wrapper || memory == MEMORY_MANAGED)
        for (size_t left = busy->count; left && busy->first; left--)
            if (!is_drained(LIST_ITEM(busy->first, Stream, busy_link)))
                return false;
    const Use *pending;
    for (int left = resource->use_count; left > 0 && (pending = pending_use(resource)); left--)
        if (!is_drained(pending->stream))
            return false;
    return (!resource->producer || is_drained(resource->producer)) && is_drained(device->legacy) &&
           !device->pending.code;
}

int event_is_done(CUevent event, Stream *stream, uint64_t tick)
{
    Device *device = stream->device;
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    CUresult code = !event && stream_is_captured(stream) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                                         : query(event, stream_handle(stream));
    int status = code == CUDA_ERROR_NOT_READY ? 0 : check_driver(device, code, "asking a stream");
    if (code == CUDA_SUCCESS) {
        stream_advance(stream, tick);
        if (device->output_pending)
            output_collect(event, stream);
    }
    device_leave(device, previous);
    if (code != CUDA_SUCCESS)
        return status;
    resources_reap(device);
    return 1;
}
