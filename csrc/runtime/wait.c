#include "runtime/wait.h"

#include "base/backoff.h"
#include "os/clock.h"
#include "runtime/graph.h"

/* Getting the lock back from a busy thread takes milliseconds, so short waits keep it. */
enum {
    LOCKED_SPIN_NS = 200000,
    INTERRUPT_PERIOD_NS = 20000000,
};

int refuse_during_capture(const char *what)
{
    if (!graph_being_recorded())
        return 0;
    return fail(FAIL_VALUE,
                "%s is not possible during graph capture, where nothing runs; move it out of the "
                "`with cx.Graph()` block",
                what);
}

int wait_check_interrupt(void)
{
    if (host_check_interrupt() == 0)
        return 0;
    if (cu.interrupt)
        cu.interrupt();
    return -1;
}

static CUresult query(CUevent event, Stream *stream)
{
    return event ? cu.cuEventQuery(event) : cu.cuStreamQuery(stream->handle);
}

static CUresult spin(CUevent event, Stream *stream)
{
    CUresult code = query(event, stream);
    /* The CPU device needs this core more than we do. */
    if (code != CUDA_ERROR_NOT_READY || driver_is_cpu())
        return code;
    for (int64_t end = monotonic_ns() + LOCKED_SPIN_NS;
         code == CUDA_ERROR_NOT_READY && monotonic_ns() < end;)
        code = query(event, stream);
    return code;
}

/* CUDA_ERROR_NOT_READY if a signal handler raised. */
static CUresult poll_unlocked(CUevent event)
{
    for (int64_t start = monotonic_ns();;) {
        void *unlocked = host_unlock();
        CUresult code;
        int64_t now = monotonic_ns(), end = now + INTERRUPT_PERIOD_NS;
        while ((code = cu.cuEventQuery(event)) == CUDA_ERROR_NOT_READY &&
               (now = monotonic_ns()) < end)
            backoff_pause(driver_is_cpu() ? BACKOFF_CPU_DEVICE : BACKOFF_GPU, now - start);
        host_lock(unlocked);
        if (code != CUDA_ERROR_NOT_READY || wait_check_interrupt() < 0)
            return code;
    }
}

static bool any_output_pending(void)
{
    bool pending = false;
    for (int i = 0; i < runtime.device_count; i++)
        pending |= runtime.devices[i] && runtime.devices[i]->output_pending;
    return pending;
}

/* Only a blocking call is sure to have printed. This one returns at once, as the work is over. */
static void show_output(CUevent event, Stream *stream)
{
    Device *device = stream->device;
    bool pending = false;
    for (Stream *each = device->streams; each; each = each->next) {
        if (!stream_has_done(each, each->printed))
            stream_poll(each);
        pending |= !stream_has_done(each, each->printed);
    }
    device->output_pending = pending;
    host_expect_output();
    note_driver(device,
                event ? cu.cuEventSynchronize(event) : cu.cuStreamSynchronize(stream->handle));
    host_show_output(any_output_pending());
}

/* `event` is NULL if it has to be chosen. The context is current. */
static int wait_entered(CUevent event, Stream *stream, uint64_t tick)
{
    Device *device = stream->device;
    CUresult code = CUDA_ERROR_NOT_READY;
    bool spun = !event && tick == stream->queued && stream->kind != STREAM_BORROWED &&
                !driver_is_cpu() && !stream_is_captured(stream);
    if (spun)
        code = spin(NULL, stream);
    if (code == CUDA_ERROR_NOT_READY && !event) {
        Mark mark;
        if (check_driver(device, stream_cover(stream, tick, &mark), "waiting for a stream") < 0)
            return -1;
        event = mark.event;
        tick = mark.tick;
    }
    if (!spun)
        code = spin(event, stream);
    if (code == CUDA_ERROR_NOT_READY && (code = poll_unlocked(event)) == CUDA_ERROR_NOT_READY)
        return -1;
    if (code == CUDA_SUCCESS)
        stream_advance(stream, tick);
    else
        note_driver(device, code);
    if (device->output_pending && (code == CUDA_SUCCESS || is_kernel_fault(code)))
        show_output(event, stream);
    return check_driver(device, code, "waiting for the device");
}

int wait_for_event(CUevent event, Stream *stream, uint64_t tick)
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
    resources_reap(device);
    /* Another thread, or a poll, may have been the one to see the fault. */
    return device->trouble.code ? device_raise_trouble(device) : 0;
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
    return wait_for_event(NULL, stream, stream_tick(stream));
}

/* A wait can change any list, so each search starts again. Work queued meanwhile is not
 * waited for. */
static int wait_for_uses(Resource *resource)
{
    for (int waits = resource->use_count; waits > 0; waits--) {
        const Use *pending = NULL;
        for (int i = 0; i < resource->use_count && !pending; i++) {
            const Use *use = &resource->uses[i];
            if (!stream_has_done(use->stream, use->tick))
                pending = use;
        }
        if (!pending)
            break;
        if (wait_for_tick(pending->stream, pending->tick) < 0)
            return -1;
    }
    return 0;
}

int wait_for_resource(Resource *resource)
{
    if (device_check(resource->device) < 0 || wait_for_uses(resource) < 0 ||
        (resource->producer && wait_for_stream(resource->producer) < 0))
        return -1;
    return resource->escaped ? wait_for_device(resource->device) : 0;
}

static int wait_for_known_streams(Device *device)
{
    int status = 0;
    for (Stream *stream = stream_retain(device->streams), *next; stream; stream = next) {
        if (status == 0 && stream == device->legacy)
            status = wait_for_stream(stream);
        else if (status == 0)
            status = wait_for_tick(stream, stream->queued);
        next = stream->next ? stream_retain(stream->next) : NULL;
        stream_release(stream);
    }
    return status;
}

int wait_for_device(Device *device)
{
    CUcontext previous;
    if (wait_for_known_streams(device) < 0 || device_enter(device, &previous) < 0)
        return -1;
    Resource *orphans = device->orphans;
    device->orphans = NULL;
    device->orphan_weight = 0;
    /* Only other libraries' streams are left, and no call can poll those. */
    void *unlocked = host_unlock();
    CUresult code = cu.cuCtxSynchronize();
    host_lock(unlocked);
    int status = check_driver(device, code, "waiting for the device");
    device_leave(device, previous);
    if (status == 0)
        resources_free_orphans(orphans);
    else
        resources_return_orphans(orphans);
    return status;
}

int event_is_done(CUevent event, Stream *stream, uint64_t tick)
{
    Device *device = stream->device;
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return -1;
    CUresult code = !event && stream_is_captured(stream) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                                         : query(event, stream);
    int status = code == CUDA_ERROR_NOT_READY ? 0 : check_driver(device, code, "asking a stream");
    if (code == CUDA_SUCCESS) {
        stream_advance(stream, tick);
        if (device->output_pending)
            show_output(event, stream);
    }
    device_leave(device, previous);
    if (code != CUDA_SUCCESS)
        return status;
    resources_reap(device);
    return 1;
}

int stream_is_done(Stream *stream)
{
    return event_is_done(NULL, stream, stream->queued);
}
