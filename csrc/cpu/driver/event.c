#include <stdlib.h>

#include "cpu/driver/stream.h"
#include "os/clock.h"

/* Notes the time at which it runs. */
typedef struct {
    Command command;
    int64_t time;
} Timestamp;

typedef struct {
    Resource resource;
    bool timed;
    Timestamp *stamp; /* of the latest record; NULL before the first */
    QueuePoint point;
    Precedents precedents;
} Event;

static CUresult run_stamp(Command *command, const Watch *watch)
{
    (void)watch;
    ((Timestamp *)command)->time = monotonic_ns();
    return CUDA_SUCCESS;
}

static void forget_record(Event *event)
{
    if (!event->stamp)
        return;
    command_release(&event->stamp->command);
    queue_release(event->point.queue);
    precedents_clear(&event->precedents);
}

static void destroy_event(Resource *resource)
{
    forget_record((Event *)resource);
    free(resource);
}

static CUresult find_event(const Call *call, CUevent handle, Event **event)
{
    if (call->refusal)
        return call->refusal;
    *event = resource_find_in(call->context, (uintptr_t)handle, HANDLE_EVENT);
    return *event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cpu_cuEventCreate(CUevent *handle, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUresult result = call_check(&call, handle);
    if (result)
        return result;
    if (flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "unknown flags 0x%x", flags);
    Event *event = resource_new(sizeof *event, HANDLE_EVENT, call.context, destroy_event);
    if (!event)
        return call_fail_host_memory();
    event->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    *handle = resource_pointer(event);
    return CUDA_SUCCESS;
}

CUresult cpu_cuEventDestroy(CUevent handle)
{
    RELEASING_CALL(NEEDS_HEALTH);
    return resource_destroy(&call, (uintptr_t)handle, HANDLE_EVENT);
}

static CUresult record(Event *event, Queue *queue)
{
    static const CommandType STAMP = {.run = run_stamp};
    Timestamp *stamp = command_new(&STAMP, sizeof *stamp);
    if (!stamp)
        return call_fail_host_memory();
    CUresult result = queue_push(queue, &stamp->command);
    if (result) {
        command_release(&stamp->command);
        return result;
    }
    forget_record(event);
    queue_retain(queue);
    event->stamp = stamp;
    event->point = (QueuePoint){queue, queue->pushed};
    precedents_join(&event->precedents, &queue->precedents);
    scheduler_throttle();
    return CUDA_SUCCESS;
}

CUresult cpu_cuEventRecord(CUevent handle, CUstream stream)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Queue *queue;
    CUresult result = stream_find(&call, stream, &queue);
    if (result)
        return result;
    Event *event = resource_find_in(queue->context, (uintptr_t)handle, HANDLE_EVENT);
    return event ? record(event, queue) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cpu_cuCtxRecordEvent(CUcontext context_handle, CUevent handle)
{
    DRIVER_CALL(NEEDS_HEALTH);
    if (call.refusal)
        return call.refusal;
    const Context *context = resource_find(context_handle, HANDLE_CONTEXT);
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    Event *event = resource_find_in(context, (uintptr_t)handle, HANDLE_EVENT);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult result = queue_push_wait_for_context(context->barrier);
    return result ? result : record(event, context->barrier);
}

CUresult cpu_cuEventQuery(CUevent handle)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Event *event;
    CUresult result = find_event(&call, handle, &event);
    return result || !event->stamp ? result : queue_query(event->point, &event->precedents);
}

CUresult cpu_cuEventSynchronize(CUevent handle)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Event *event;
    CUresult result = find_event(&call, handle, &event);
    return result || !event->stamp ? result
                                   : stream_synchronize_to(event->point, &event->precedents);
}

CUresult cpu_cuStreamWaitEvent(CUstream stream, CUevent handle, unsigned flags)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Queue *queue;
    Event *event;
    CUresult result = stream_find(&call, stream, &queue);
    if (!result)
        result = find_event(&call, handle, &event);
    if (!result && flags)
        result = call_fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0 outside a capture");
    if (result || !event->stamp)
        return result;
    result = queue_push_wait(queue, event->point, &event->precedents);
    scheduler_throttle();
    return result;
}

static CUresult read_time(const Call *call, CUevent handle, int64_t *time)
{
    Event *event;
    CUresult result = find_event(call, handle, &event);
    if (result)
        return result;
    if (!event->timed || !event->stamp)
        return call_fail(CUDA_ERROR_INVALID_HANDLE, "the event has not recorded a time");
    Timestamp *stamp = event->stamp;
    stamp->command.references++;
    result = queue_query(event->point, &event->precedents);
    *time = stamp->time;
    command_release(&stamp->command);
    return result;
}

CUresult cpu_cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Event *first;
    CUresult result = find_event(&call, start, &first);
    if (result)
        return result;
    if (!resource_find_in(first->resource.context, (uintptr_t)end, HANDLE_EVENT))
        return CUDA_ERROR_INVALID_HANDLE;
    if (!milliseconds)
        return call_fail_null();
    int64_t from = 0, to = 0;
    result = read_time(&call, start, &from);
    if (!result)
        result = read_time(&call, end, &to);
    if (!result)
        *milliseconds = (float)((double)(to - from) / MILLISECOND);
    return result;
}
