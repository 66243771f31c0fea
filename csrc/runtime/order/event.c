#include "runtime/order/event.h"

#include <stdlib.h>

#include "runtime/order/wait.h"

static int record_entered(Event *event)
{
    Stream *stream = event->stream;
    CUevent handle = NULL;
    if (stream_is_captured(stream))
        return fail_call(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "stream.record()");
    if (DRIVER(stream->device, cuEventCreate, &handle, CU_EVENT_DEFAULT) < 0)
        return -1;
    event->handle = handle;
    event->tick = stream->queued;
    return DRIVER(stream->device, cuEventRecord, handle, stream_handle(stream));
}

Event *event_record(Stream *stream)
{
    Event *event = allocate(sizeof *event);
    if (!event)
        return NULL;
    event->stream = stream_retain(stream);
    CUcontext previous;
    int status = device_enter(stream->device, &previous);
    if (status == 0) {
        status = record_entered(event);
        device_leave(stream->device, previous);
    }
    if (status == 0)
        return event;
    event_free(event);
    return NULL;
}

void event_free(Event *event)
{
    Device *device = event->stream->device;
    CUcontext previous;
    if (event->handle && device_enter_to_free(device, &previous)) {
        cu.cuEventDestroy(event->handle);
        device_leave(device, previous);
    }
    stream_release(event->stream);
    free(event);
}

bool event_is_over(Event *event)
{
    Device *device = event->stream->device;
    Aside aside;
    if (event->fault || device_enter_aside(device, &aside) != CUDA_SUCCESS)
        return true;
    CUresult code = cu.cuEventQuery(event->handle);
    note_driver(device, code);
    device_leave_aside(device, &aside);
    if (is_kernel_fault(code))
        event->fault = code;
    return code != CUDA_ERROR_NOT_READY;
}

int event_finish(Event *event)
{
    int status = wait_for_finished_event(event->handle, event->stream, event->tick);
    CUresult fault = event->fault;
    event->fault = CUDA_SUCCESS;
    /* The CPU device gives each fault once. */
    if (status == 0 && fault)
        return fail_with_code(FAIL_KERNEL_FAULT, fault,
                              "earlier, a kernel crashed; another call has raised the details");
    return status;
}

int event_lead(Event *event, Stream *follower)
{
    Device *device = follower->device;
    CUcontext previous;
    if (device_check(event->stream->device) < 0 || device_enter(device, &previous) < 0)
        return -1;
    int status = DRIVER(device, cuStreamWaitEvent, stream_handle(follower), event->handle, 0);
    device_leave(device, previous);
    return status;
}

int event_elapsed_ms(Event *start, Event *end, float *milliseconds)
{
    Device *device = start->stream->device;
    if (end->stream->device != device)
        return fail(FAIL_VALUE, "elapsed_ms() needs two events of one device, and got %d and %d",
                    device->ordinal, end->stream->device->ordinal);
    CUcontext previous;
    if (wait_for_event(end->handle, end->stream, end->tick) < 0 ||
        wait_for_event(start->handle, start->stream, start->tick) < 0 ||
        device_enter(device, &previous) < 0)
        return -1;
    int status = DRIVER(device, cuEventElapsedTime, milliseconds, start->handle, end->handle);
    device_leave(device, previous);
    return status;
}
