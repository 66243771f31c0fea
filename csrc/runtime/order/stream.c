#include "runtime/order/stream.h"

#include <stdlib.h>

/* As a checkpoint it is overdue, since ticks are subtracted with wrap-around. */
static const uint64_t LONG_AGO = (uint64_t)1 << 63;

static LinkedList *bucket_of(Device *device, CUstream handle)
{
    return &device->shared_streams[(uintptr_t)handle % STREAM_BUCKETS];
}

void stream_share(Stream *stream)
{
    if (stream->kind == STREAM_LEGACY)
        return;
    stream->shared = stream->device->has_shared_streams = true;
    list_put_first(bucket_of(stream->device, stream->bare_handle), &stream->shared_link);
}

static Stream *new_stream(Device *device, CUstream handle, StreamKind kind)
{
    Stream *stream = allocate(sizeof *stream);
    if (!stream)
        return NULL;
    /* What we know of a stream that lasts is kept for good. */
    stream->references = kind == STREAM_LASTING ? 2 : 1;
    stream->device = device;
    stream->bare_handle = handle;
    stream->kind = kind;
    stream->thread = thread_id();
    if (kind != STREAM_OWN)
        stream_share(stream);
    return stream;
}

Stream *stream_new_legacy(Device *device)
{
    return new_stream(device, NULL, STREAM_LEGACY);
}

Stream *stream_create(Device *device, int priority)
{
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return NULL;
    CUstream handle = NULL;
    Stream *stream = NULL;
    if (DRIVER(device, cuStreamCreateWithPriority, &handle, CU_STREAM_NON_BLOCKING, priority) ==
        0) {
        stream = new_stream(device, handle, STREAM_OWN);
        if (!stream)
            cu.cuStreamDestroy(handle);
    }
    device_leave(device, previous);
    return stream;
}

Stream *stream_find(Device *device, CUstream handle)
{
    for (ListNode *node = bucket_of(device, handle)->first; node; node = node->next) {
        Stream *stream = LIST_ITEM(node, Stream, shared_link);
        if (stream->bare_handle == handle &&
            (handle != CU_STREAM_PER_THREAD || stream->thread == thread_id()))
            return stream;
    }
    return NULL;
}

static Device *device_of_stream(Device *likely, CUstream handle)
{
    CUcontext previous, context = NULL;
    if (device_enter(likely, &previous) < 0)
        return NULL;
    /* No stream lies in the first page, and the driver would read from there. */
    CUresult code =
        (uintptr_t)handle < 4096 ? CUDA_ERROR_INVALID_HANDLE : cu.cuStreamGetCtx(handle, &context);
    device_leave(likely, previous);
    if (code == CUDA_ERROR_INVALID_HANDLE) {
        fail(FAIL_VALUE, "%p is not the handle of a live CUDA stream", (void *)handle);
        return NULL;
    }
    if (check_driver(likely, code, "cuStreamGetCtx") < 0)
        return NULL;
    for (int i = 0; i < runtime.device_count; i++) {
        Device *device = runtime.devices[i];
        if (device && device->context == context)
            return device;
    }
    fail(FAIL_VALUE, "stream %p does not belong to the primary context of device %d",
         (void *)handle, likely->ordinal);
    return NULL;
}

__attribute__((noinline)) static Stream *adopt_other(Device *device, ForeignStream foreign)
{
    CUstream handle = foreign.handle;
    Stream *stream = stream_find(device, handle);
    if (!stream && handle != CU_STREAM_PER_THREAD) {
        device = device_of_stream(device, handle);
        if (!device)
            return NULL;
        stream = stream_find(device, handle);
    }
    if (stream)
        return stream_retain(stream);
    bool lasts = foreign.lasts && handle != CU_STREAM_PER_THREAD;
    return new_stream(device, handle, lasts ? STREAM_LASTING : STREAM_BORROWED);
}

Stream *stream_adopt(Device *device, ForeignStream foreign)
{
    bool is_legacy = !foreign.handle || foreign.handle == CU_STREAM_LEGACY;
    return likely(is_legacy) ? stream_retain(device->legacy) : adopt_other(device, foreign);
}

void stream_destroy(Stream *stream)
{
    Device *device = stream->device;
    if (stream->group)
        stream_give_up_group(stream);
    list_remove(&device->busy_streams, &stream->busy_link);
    list_remove(bucket_of(device, stream->bare_handle), &stream->shared_link);
    recent_kernels_clear(&device->recent_kernels, &stream->recent);
    CUcontext previous;
    if (device_enter_to_free(device, &previous)) {
        for (int i = 0; i < STREAM_EVENTS; i++)
            if (stream->events[i].event)
                cu.cuEventDestroy(stream->events[i].event);
        if (stream->mark.event)
            cu.cuEventDestroy(stream->mark.event);
        if (stream->kind == STREAM_OWN)
            cu.cuStreamDestroy(stream->bare_handle);
        device_leave(device, previous);
    }
    free(stream);
}

static TickEvent *event_at(Stream *stream, int index)
{
    return &stream->events[(stream->first_event + index) % STREAM_EVENTS];
}

/* In a full ring the newest event moves forward, which only makes a later wait longer. */
static CUresult record_event(Stream *stream, TickEvent *recorded)
{
    if (stream_is_captured(stream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    int index = stream->event_count < STREAM_EVENTS ? stream->event_count : STREAM_EVENTS - 1;
    TickEvent *covering = event_at(stream, index);
    CUresult code = CUDA_SUCCESS;
    if (!covering->event) {
        CUevent event = NULL;
        code = cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
        covering->event = code == CUDA_SUCCESS ? event : NULL;
    }
    if (code == CUDA_SUCCESS)
        code = cu.cuEventRecord(covering->event, stream_handle(stream));
    if (code == CUDA_SUCCESS) {
        covering->tick = stream->queued;
        stream->event_count = index + 1;
        *recorded = *covering;
    }
    return code;
}

CUresult stream_cover(Stream *stream, uint64_t tick, TickEvent *covering)
{
    for (int i = 0; i < stream->event_count; i++) {
        *covering = *event_at(stream, i);
        if (covering->tick >= tick)
            return CUDA_SUCCESS;
    }
    CUcontext previous;
    CUresult code = device_try_enter(stream->device, &previous);
    if (code == CUDA_SUCCESS) {
        code = record_event(stream, covering);
        device_leave(stream->device, previous);
    }
    return code;
}

void stream_advance(Stream *stream, uint64_t completed)
{
    if (completed <= stream->completed)
        return;
    stream->completed = completed;
    if (stream->checkpoint < completed)
        stream->checkpoint = completed;
    while (stream->event_count && event_at(stream, 0)->tick <= completed) {
        stream->first_event = (stream->first_event + 1) % STREAM_EVENTS;
        stream->event_count--;
    }
    Device *device = stream->device;
    if (completed == stream->queued) {
        list_remove(&device->busy_streams, &stream->busy_link);
        recent_kernels_clear(&device->recent_kernels, &stream->recent);
    }
    if (list_contains(&device->keeping_streams, &stream->keeping_link)) {
        stream->advanced = true;
        list_put_first(&device->keeping_streams, &stream->keeping_link);
    }
}

bool stream_is_barred_by_capture(const Stream *stream)
{
    CUstreamCaptureStatus status;
    return stream->kind == STREAM_LEGACY &&
           cu.cuStreamIsCapturing(NULL, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

/* A new blocking stream follows the legacy one, and stands in for it. The sweeper always takes one,
 * since a capture could begin just after it has looked. */
static CUresult open_aside(Stream *stream, CUstream *handle)
{
    *handle = stream->bare_handle;
    if (stream->kind == STREAM_LEGACY && (is_sweeping || stream_is_barred_by_capture(stream)))
        return cu.cuStreamCreateWithPriority(handle, CU_STREAM_DEFAULT, 0);
    return stream_is_captured(stream) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult stream_open_aside(Stream *stream, CUstream *handle)
{
    stream_flush(stream);
    return open_aside(stream, handle);
}

void stream_close_aside(const Stream *stream, CUstream handle)
{
    if (handle != stream->bare_handle)
        cu.cuStreamDestroy(handle);
}

/* It is aside, since any call can come to this, also during another library's capture. */
static CUresult queue_group(Stream *stream)
{
    Aside aside;
    CUstream handle;
    CUresult code = device_enter_aside(stream->device, &aside);
    if (code != CUDA_SUCCESS)
        return code;
    if ((code = open_aside(stream, &handle)) == CUDA_SUCCESS) {
        code = group_queue(stream->group, handle, handle == stream->bare_handle);
        stream_close_aside(stream, handle);
    }
    device_leave_aside(stream->device, &aside);
    return code;
}

bool stream_flush(Stream *stream)
{
    if (!stream_has_deferred(stream))
        return true;
    CUresult code = runtime.forked || stream->device->lost ? CUDA_SUCCESS : queue_group(stream);
    group_clear(stream->group);
    if (code != CUDA_SUCCESS)
        note_failure(stream->device, code, "queueing the work of a batch");
    return code == CUDA_SUCCESS;
}

Device *streams_flush(void)
{
    Device *failed = NULL;
    for (ListNode *node = groups.first; node; node = node->next) {
        const Group *group = LIST_ITEM(node, Group, link);
        if (group->count && !stream_flush(group->stream))
            failed = group->device;
    }
    return failed;
}

void stream_give_up_group(Stream *stream)
{
    Group *group = stream->group;
    stream_flush(stream);
    group_destroy_chains(group);
    group->stream = NULL;
    stream->group = NULL;
    list_put_last(&groups, &group->link);
}

static CUresult record_mark(Stream *stream)
{
    CUstream handle;
    CUresult code = stream->mark.event
                        ? CUDA_SUCCESS
                        : cu.cuEventCreate(&stream->mark.event, CU_EVENT_DISABLE_TIMING);
    if (code != CUDA_SUCCESS || (code = stream_open_aside(stream, &handle)) != CUDA_SUCCESS)
        return code;
    code = cu.cuEventRecord(stream->mark.event, handle);
    stream_close_aside(stream, handle);
    /* A capture that has begun meanwhile may have the event, and a query would then break it. */
    if (code == CUDA_SUCCESS && !stream_is_captured(stream))
        stream->mark.tick = stream->queued;
    return code;
}

/* A stream that another library can capture is best touched by the thread that uses it. So while it
 * is in use its next work polls it, and only once it has gone quiet does it get a mark. */
static void poll_mark(Stream *stream)
{
    if (!stream_has_done(stream, stream->mark.tick)) {
        CUresult code = cu.cuEventQuery(stream->mark.event);
        note_driver(stream->device, code);
        if (code != CUDA_SUCCESS)
            return;
        stream_advance(stream, stream->mark.tick);
    }
    if (stream->shared && stream->queued != stream->swept.queued)
        stream->checkpoint = LONG_AGO;
    else if (!stream_has_done(stream, stream->queued))
        note_driver(stream->device, record_mark(stream));
}

bool stream_sweep(Stream *stream)
{
    if (stream->kind == STREAM_BORROWED)
        stream_poll(stream);
    else
        poll_mark(stream);
    bool has_moved_on = stream->completed != stream->swept.completed;
    stream->swept.queued = stream->queued;
    stream->swept.completed = stream->completed;
    return has_moved_on;
}

void stream_poll(Stream *stream)
{
    Aside aside;
    /* Work that is seen to have finished precedes all later work, which would hide a hazard. */
    if (unlikely(runtime.watch_modes & CX_WATCH_HAZARDS) ||
        stream_has_done(stream, stream->queued) ||
        device_enter_aside(stream->device, &aside) != CUDA_SUCCESS)
        return;
    TickEvent covering;
    if (!is_sweeping && !stream_is_barred_by_capture(stream))
        note_driver(stream->device, stream_cover(stream, stream->queued, &covering));
    while (stream->event_count) {
        CUresult code = cu.cuEventQuery(event_at(stream, 0)->event);
        if (code != CUDA_SUCCESS) {
            note_driver(stream->device, code);
            break;
        }
        stream_advance(stream, event_at(stream, 0)->tick);
    }
    device_leave_aside(stream->device, &aside);
}

void stream_cover_borrowed(Stream *stream)
{
    TickEvent covering;
    if (stream_cover(stream, stream->queued, &covering) == CUDA_SUCCESS)
        return;
    /* With no event there is no way to wait later. */
    if (!stream_is_captured(stream))
        note_driver(stream->device, cu.cuStreamSynchronize(stream_handle(stream)));
    stream_advance(stream, stream->queued);
}

/* Where the tick of `leader` that `stream` already waits for is kept, if it is. */
static uint64_t *followed_tick(Stream *stream, Stream *leader)
{
    if (leader == stream->device->legacy)
        return &stream->follows_legacy;
    return stream == leader->device->legacy ? &leader->leads_legacy : NULL;
}

int stream_follow(Stream *stream, Stream *leader, uint64_t tick)
{
    uint64_t *followed = followed_tick(stream, leader);
    if (stream == leader || stream_has_done(leader, tick) || (followed && *followed >= tick))
        return 0;
    TickEvent covering = {0};
    CUcontext previous;
    if (check_driver(leader->device, stream_cover(leader, tick, &covering),
                     "ordering two streams") < 0 ||
        device_enter(stream->device, &previous) < 0)
        return -1;
    int status =
        DRIVER(stream->device, cuStreamWaitEvent, stream_handle(stream), covering.event, 0);
    device_leave(stream->device, previous);
    if (status == 0 && followed)
        *followed = covering.tick;
    return status;
}

int stream_follow_all(Stream *stream, Stream *leader)
{
    return stream == leader ? 0 : stream_follow(stream, leader, stream_tick(leader, 1));
}

int stream_join(Stream *stream)
{
    for (ListNode *node = stream->device->busy_streams.first; node; node = node->next) {
        Stream *other = LIST_ITEM(node, Stream, busy_link);
        if (stream_follow(stream, other, other->queued) < 0)
            return -1;
    }
    return 0;
}
