#include "runtime/stream.h"

#include <stdlib.h>
#include <string.h>

static Stream *new_stream(Device *device, CUstream handle, StreamKind kind)
{
    Stream *stream = allocate(sizeof *stream);
    if (!stream)
        return NULL;
    stream->references = 1;
    stream->device = device;
    stream->handle = handle;
    stream->kind = kind;
    stream->shared = kind == STREAM_LASTING || kind == STREAM_BORROWED;
    stream->thread = pthread_self();
    stream->next = device->streams;
    if (stream->next)
        stream->next->previous = stream;
    device->streams = stream;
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

static Stream *find_stream(Device *device, CUstream handle)
{
    for (Stream *stream = device ? device->streams : NULL; stream; stream = stream->next)
        if (stream->handle == handle &&
            (handle != CU_STREAM_PER_THREAD || pthread_equal(stream->thread, pthread_self())))
            return stream;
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
    for (int i = 0; i < runtime.device_count; i++)
        if (runtime.devices[i] && runtime.devices[i]->context == context)
            return runtime.devices[i];
    fail(FAIL_VALUE, "stream %p does not belong to the primary context of device %d",
         (void *)handle, likely->ordinal);
    return NULL;
}

Stream *stream_from_handle(Device *device, CUstream handle, StreamKind kind)
{
    if (!handle || handle == CU_STREAM_LEGACY)
        return stream_retain(device->legacy);
    Stream *stream = find_stream(device, handle);
    if (!stream && handle != CU_STREAM_PER_THREAD) {
        device = device_of_stream(device, handle);
        if (!device)
            return NULL;
        stream = find_stream(device, handle);
    }
    if (stream)
        return stream_retain(stream);
    return new_stream(device, handle, handle == CU_STREAM_PER_THREAD ? STREAM_BORROWED : kind);
}

void stream_destroy(Stream *stream)
{
    Device *device = stream->device;
    if (stream->next)
        stream->next->previous = stream->previous;
    *(stream->previous ? &stream->previous->next : &device->streams) = stream->next;
    CUcontext previous;
    if (!host_is_exiting() && device_enter_to_free(device, &previous)) {
        for (int i = 0; i < STREAM_MARKS; i++)
            if (stream->marks[i].event)
                cu.cuEventDestroy(stream->marks[i].event);
        if (stream->kind == STREAM_OWN)
            cu.cuStreamDestroy(stream->handle);
        device_leave(device, previous);
    }
    free(stream);
}

bool stream_is_captured(Stream *stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return stream->shared && cu.cuStreamIsCapturing(stream->handle, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static Mark *mark_at(Stream *stream, int index)
{
    return &stream->marks[(stream->first_mark + index) % STREAM_MARKS];
}

/* In a full ring the newest mark moves forward, which only makes a later wait longer. */
static CUresult record_mark(Stream *stream, Mark *recorded)
{
    if (stream_is_captured(stream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    int index = stream->mark_count < STREAM_MARKS ? stream->mark_count : STREAM_MARKS - 1;
    Mark *mark = mark_at(stream, index);
    CUresult code = CUDA_SUCCESS;
    if (!mark->event) {
        CUevent event = NULL;
        code = cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
        mark->event = code == CUDA_SUCCESS ? event : NULL;
    }
    if (code == CUDA_SUCCESS)
        code = cu.cuEventRecord(mark->event, stream->handle);
    if (code == CUDA_SUCCESS) {
        mark->tick = stream->queued;
        stream->mark_count = index + 1;
        *recorded = *mark;
    }
    return code;
}

CUresult stream_cover(Stream *stream, uint64_t tick, Mark *mark)
{
    for (int i = 0; i < stream->mark_count; i++) {
        *mark = *mark_at(stream, i);
        if (mark->tick >= tick)
            return CUDA_SUCCESS;
    }
    CUcontext previous;
    CUresult code = device_try_enter(stream->device, &previous);
    if (code == CUDA_SUCCESS) {
        code = record_mark(stream, mark);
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
    while (stream->mark_count && mark_at(stream, 0)->tick <= completed) {
        stream->first_mark = (stream->first_mark + 1) % STREAM_MARKS;
        stream->mark_count--;
    }
    if (completed == stream->queued) {
        stream->suspects.count = 0;
        stream->suspects.overflowed = false;
    }
}

void stream_poll(Stream *stream)
{
    CUcontext previous;
    if (stream_has_done(stream, stream->queued) ||
        device_try_enter(stream->device, &previous) != CUDA_SUCCESS)
        return;
    /* A query in the default mode would invalidate a capture by any thread of another library. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool relaxed = cu.cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS;
    Mark mark;
    note_driver(stream->device, stream_cover(stream, stream->queued, &mark));
    while (stream->mark_count) {
        CUresult code = cu.cuEventQuery(mark_at(stream, 0)->event);
        if (code != CUDA_SUCCESS) {
            note_driver(stream->device, code);
            break;
        }
        stream_advance(stream, mark_at(stream, 0)->tick);
    }
    if (relaxed)
        cu.cuThreadExchangeStreamCaptureMode(&mode);
    device_leave(stream->device, previous);
}

uint64_t stream_tick(Stream *stream)
{
    uint64_t tick = ++stream->queued;
    Mark mark;
    if (stream->kind == STREAM_BORROWED && stream_cover(stream, tick, &mark) != CUDA_SUCCESS) {
        /* With no mark there is no way to wait later. */
        if (!stream_is_captured(stream))
            note_driver(stream->device, cu.cuStreamSynchronize(stream->handle));
        stream_advance(stream, tick);
    }
    return tick;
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
    Mark mark = {0};
    CUcontext previous;
    if (check_driver(leader->device, stream_cover(leader, tick, &mark), "ordering two streams") <
            0 ||
        device_enter(stream->device, &previous) < 0)
        return -1;
    int status = DRIVER(stream->device, cuStreamWaitEvent, stream->handle, mark.event, 0);
    device_leave(stream->device, previous);
    if (status == 0 && followed)
        *followed = mark.tick;
    return status;
}

int stream_follow_all(Stream *stream, Stream *leader)
{
    return stream == leader ? 0 : stream_follow(stream, leader, stream_tick(leader));
}

void suspects_insert(Suspects *suspects, uint64_t id, const char *name)
{
    if (suspects->count == MAX_SUSPECTS) {
        memmove(suspects->kernels, suspects->kernels + 1,
                (MAX_SUSPECTS - 1) * sizeof *suspects->kernels);
        suspects->count--;
        suspects->overflowed = true;
    }
    size_t length = strnlen(name, SUSPECT_NAME_BYTES - 1);
    suspects->kernels[suspects->count].id = id;
    memcpy(suspects->kernels[suspects->count].name, name, length);
    suspects->kernels[suspects->count++].name[length] = '\0';
}
