#include "cpu/driver/stream.h"

#include <stdlib.h>

#include "os/thread.h"

typedef struct {
    Resource resource;
    Queue *queue;
} Stream;

/* A thread's own default streams, one for each context. */
typedef struct ThreadStream {
    struct ThreadStream *next;
    Queue *queue;
} ThreadStream;

static ThreadKey thread_streams;
static bool thread_streams_exist;

static void end_thread_streams(void *first)
{
    if (driver_status.forked)
        return;
    driver_lock();
    for (ThreadStream *each = first, *next; each; each = next) {
        next = each->next;
        queue_release(each->queue);
        free(each);
    }
    driver_unlock();
}

static Queue *thread_queue(Context *context)
{
    if (!thread_streams_exist && thread_key_create(&thread_streams, end_thread_streams) != 0)
        return NULL;
    thread_streams_exist = true;
    ThreadStream *first = thread_value(thread_streams);
    for (ThreadStream *each = first; each; each = each->next)
        if (each->queue->context == context)
            return each->queue;
    ThreadStream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (ThreadStream){first, queue_new(context, true)};
    if (stream->queue && thread_set_value(thread_streams, stream) == 0)
        return stream->queue;
    queue_release(stream->queue);
    free(stream);
    return NULL;
}

static CUresult find(const Call *call, const Context *owner, CUstream handle, Queue **queue)
{
    if (call->refusal)
        return call->refusal;
    if (handle && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
        const Stream *stream = resource_find_in(owner, (uintptr_t)handle, HANDLE_STREAM);
        if (!stream)
            return CUDA_ERROR_INVALID_HANDLE;
        *queue = stream->queue;
        return CUDA_SUCCESS;
    }
    Context *context;
    CUresult result = context_current(&context);
    if (result)
        return result;
    *queue = handle == CU_STREAM_PER_THREAD ? thread_queue(context) : context->legacy;
    return *queue ? CUDA_SUCCESS : call_fail_host_memory();
}

CUresult stream_find(const Call *call, CUstream handle, Queue **queue)
{
    return find(call, NULL, handle, queue);
}

CUresult stream_for_work(const Call *call, CUstream handle, Queue **queue)
{
    return find(call, call->context, handle, queue);
}

CUresult stream_synchronize_to(QueuePoint point, const Precedents *precedents)
{
    Context *context = point.queue->context;
    CUresult result = queue_wait(point, precedents);
    context_flush_output(context);
    return result;
}

/* Its work stays queued. */
static void destroy_stream(Resource *resource)
{
    queue_release(((Stream *)resource)->queue);
    free(resource);
}

CUresult cpu_cuStreamCreateWithPriority(CUstream *handle, unsigned flags, int priority)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    (void)priority; /* a hint, and any number is allowed */
    CUresult result = call_check(&call, handle);
    if (result)
        return result;
    if (flags > CU_STREAM_NON_BLOCKING)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "unknown flags 0x%x", flags);
    Stream *stream = resource_new(sizeof *stream, HANDLE_STREAM, call.context, destroy_stream);
    if (!stream)
        return call_fail_host_memory();
    stream->queue = queue_new(call.context, flags != CU_STREAM_NON_BLOCKING);
    if (!stream->queue) {
        resource_close(&stream->resource);
        return call_fail_host_memory();
    }
    *handle = resource_pointer(stream);
    return CUDA_SUCCESS;
}

CUresult cpu_cuStreamDestroy(CUstream handle)
{
    RELEASING_CALL(NEEDS_HEALTH);
    return resource_destroy(&call, (uintptr_t)handle, HANDLE_STREAM);
}

static CUresult find_end(const Call *call, CUstream handle, QueuePoint *end)
{
    Queue *queue;
    CUresult result = stream_find(call, handle, &queue);
    return result ? result : queue_end(queue, end);
}

CUresult cpu_cuStreamQuery(CUstream handle)
{
    DRIVER_CALL(NEEDS_HEALTH);
    QueuePoint end;
    CUresult result = find_end(&call, handle, &end);
    return result ? result : queue_query(end, &end.queue->precedents);
}

CUresult cpu_cuStreamSynchronize(CUstream handle)
{
    DRIVER_CALL(NEEDS_HEALTH);
    QueuePoint end;
    CUresult result = find_end(&call, handle, &end);
    return result ? result : stream_synchronize_to(end, &end.queue->precedents);
}

CUresult cpu_cuStreamGetCtx(CUstream handle, CUcontext *context)
{
    DRIVER_CALL(NEEDS_INIT);
    Queue *queue;
    CUresult result = stream_find(&call, handle, &queue);
    if (result)
        return result;
    if (!context)
        return call_fail_null();
    *context = resource_pointer(queue->context);
    return CUDA_SUCCESS;
}

/* No entry point begins a capture. */
static CUresult report_no_capture(const Call *call, CUstream handle, CUstreamCaptureStatus *status)
{
    Queue *queue;
    CUresult result = stream_find(call, handle, &queue);
    if (result)
        return result;
    if (!status)
        return call_fail_null();
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cpu_cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    DRIVER_CALL(NEEDS_HEALTH);
    return report_no_capture(&call, handle, status);
}

CUresult cpu_cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                    CUgraph *graph, const CUgraphNode **nodes, size_t *count)
{
    DRIVER_CALL(NEEDS_HEALTH);
    (void)id, (void)graph, (void)nodes, (void)count; /* set only during a capture */
    return report_no_capture(&call, handle, status);
}

CUresult cpu_cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode thread_mode;
    DRIVER_CALL(NEEDS_INIT);
    if (call.refusal)
        return call.refusal;
    if (!mode || *mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "not a capture mode");
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
