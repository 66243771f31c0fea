/* Streams, and what is known of their progress.
 *
 * Every piece of work takes the next tick of its stream, which costs no driver call. An event is
 * recorded only when another stream or the host has to wait for some tick. */
#ifndef CX_RUNTIME_ORDER_STREAM_H
#define CX_RUNTIME_ORDER_STREAM_H

#include "os/thread.h"
#include "runtime/batch/group.h"
#include "runtime/recent_kernels.h"

enum { STREAM_EVENTS = 8 };

typedef enum {
    STREAM_LEGACY,
    STREAM_OWN,
    STREAM_LASTING,  /* foreign, and never destroyed: PyTorch's */
    STREAM_BORROWED, /* foreign, and valid only during a call, so an event follows all work */
} StreamKind;

typedef struct {
    CUevent event;
    uint64_t tick;
} TickEvent;

struct Stream {
    Device *device;
    CUstream bare_handle; /* for calls that deferred work cannot concern */
    StreamKind kind;
    bool shared;   /* other libraries know the handle, so they may be capturing it */
    bool advanced; /* since what it keeps was last looked at */
    /* A dependent launch is made an ordinary one. Its kernel cannot know that it would have to wait
     * for a copy or a fill that we run as a kernel, or for the last user of memory that we reuse.
     */
    bool bars_overlap;
    uint64_t queued, completed;
    uint64_t checkpoint; /* where the length of the queue was last looked at */
    size_t kept_bytes;   /* of the next two */
    Resource *retired;   /* dead, and waiting for this stream */
    LinkedList loans;    /* of Owner */
    RecentKernels recent;
    Group *group; /* or NULL */

    size_t references;
    uint64_t follows_legacy;         /* this stream has waited for that tick of the legacy stream */
    uint64_t leads_legacy;           /* the legacy stream has waited for this tick */
    uint64_t printed;                /* the last tick that may print */
    TickEvent events[STREAM_EVENTS]; /* a ring of those not yet seen complete */
    int first_event, event_count;
    TickEvent mark; /* the sweeper's, which nothing waits for */
    struct {
        uint64_t queued, completed;
    } swept;         /* as the last sweep left them */
    ThreadId thread; /* whose stream CU_STREAM_PER_THREAD is */
    ListNode busy_link, keeping_link, shared_link;
};

/* These return a new reference. */
Stream *stream_new_legacy(Device *device);
Stream *stream_create(Device *device, int priority);
Stream *stream_adopt(Device *device, ForeignStream foreign);

/* Among the shared streams. Borrowed, or NULL with no error. */
Stream *stream_find(Device *device, CUstream handle);
void stream_destroy(Stream *stream);
/* From now on stream_adopt finds it by its handle. */
void stream_share(Stream *stream);

static inline Stream *stream_retain(Stream *stream)
{
    stream->references++;
    return stream;
}

static inline void stream_release(Stream *stream)
{
    if (stream && unlikely(--stream->references == 0))
        stream_destroy(stream);
}

/* These queue what batches have deferred: on one stream, or on all. A failure becomes the pending
 * error; the first returns false then, and the second that device. */
bool stream_flush(Stream *stream);
__attribute__((cold)) Device *streams_flush(void);
void stream_give_up_group(Stream *stream);

/* For a call of the driver, which then comes after all work so far. Work that is deferred on other
 * streams is queued too, since a running kernel may be waiting for it. */
static inline CUstream stream_handle(Stream *stream)
{
    if (unlikely(runtime.has_batches))
        streams_flush();
    return stream->bare_handle;
}

static inline bool stream_has_deferred(const Stream *stream)
{
    return stream->group && stream->group->count;
}

static inline bool stream_has_done(const Stream *stream, uint64_t tick)
{
    return tick <= stream->completed || stream->device->lost;
}

/* Whether another library is capturing it into a graph. */
static inline bool stream_is_captured(Stream *stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return unlikely(stream->shared) &&
           cu.cuStreamIsCapturing(stream->bare_handle, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Any use of the legacy stream breaks the capture of a blocking one, as CuPy's are. */
bool stream_is_barred_by_capture(const Stream *stream);

/* The earliest event at or after `tick`, recorded now if there is none. Sets no error. */
CUresult stream_cover(Stream *stream, uint64_t tick, TickEvent *covering);
void stream_advance(Stream *stream, uint64_t completed);
/* Covers the queued work and looks at the events, without waiting. Sets no error. */
void stream_poll(Stream *stream);
/* The same for the sweeper, which is aside already. Whether more is complete than last time. */
bool stream_sweep(Stream *stream);
__attribute__((cold)) void stream_cover_borrowed(Stream *stream);

/* A handle for work in the stream's order that breaks no capture. The context is current. */
CUresult stream_open_aside(Stream *stream, CUstream *handle);
void stream_close_aside(const Stream *stream, CUstream handle);

/* Takes `count` ticks for work that has just been queued, by its share of the driver's queue, and
 * returns the last. */
static inline uint64_t stream_tick(Stream *stream, uint64_t count)
{
    if (unlikely(stream->queued == stream->completed))
        list_put_last(&stream->device->busy_streams, &stream->busy_link);
    stream->queued += count;
    if (stream->kind == STREAM_BORROWED)
        stream_cover_borrowed(stream);
    return stream->queued;
}

/* Makes later work on `stream` wait for `leader`'s work up to `tick`. */
int stream_follow(Stream *stream, Stream *leader, uint64_t tick);
/* The same for all that is on `leader` now, other libraries' work included. */
int stream_follow_all(Stream *stream, Stream *leader);
/* The same for our work on every other stream of its device. */
int stream_join(Stream *stream);

#endif
