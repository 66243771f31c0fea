/* Streams, and what is known of their progress.
 *
 * Every piece of work takes the next tick of its stream, which costs no driver call. An event (a
 * mark) is recorded only when another stream or the host has to wait for some tick. */
#ifndef CX_RUNTIME_STREAM_H
#define CX_RUNTIME_STREAM_H

#include <pthread.h>

#include "runtime/device.h"

enum { STREAM_MARKS = 8, MAX_SUSPECTS = 8, SUSPECT_NAME_BYTES = 120 };

typedef enum {
    STREAM_LEGACY,
    STREAM_OWN,
    STREAM_LASTING,  /* foreign, and never destroyed: PyTorch's */
    STREAM_BORROWED, /* foreign, and valid only during a call, so marked after all work */
} StreamKind;

typedef struct {
    CUevent event;
    uint64_t tick;
} Mark;

/* The kernels to name if a fault shows. */
typedef struct {
    struct {
        uint64_t id;
        char name[SUSPECT_NAME_BYTES];
    } kernels[MAX_SUSPECTS];
    int count;
    bool overflowed;
} Suspects;

struct Stream {
    size_t references;
    Device *device;
    CUstream handle;
    StreamKind kind;
    bool shared; /* other libraries know the handle, so they may be capturing it */
    uint64_t queued, completed;
    uint64_t checkpoint;      /* where the length of the queue was last looked at */
    uint64_t follows_legacy;  /* this stream has waited for that tick of the legacy stream */
    uint64_t leads_legacy;    /* the legacy stream has waited for this tick */
    uint64_t printed;         /* the last tick that may print */
    Mark marks[STREAM_MARKS]; /* a ring of those not yet seen complete */
    int first_mark, mark_count;
    Resource *retired; /* dead, and waiting for this stream */
    size_t retired_weight, unpolled_weight;
    pthread_t thread; /* whose stream CU_STREAM_PER_THREAD is */
    Stream *next, *previous;
    Suspects suspects;
};

/* These return a new reference. */
Stream *stream_new_legacy(Device *device);
Stream *stream_create(Device *device, int priority);
/* `device` is the one that the handles 0, 1 and 2 refer to; any other stream knows its own. */
Stream *stream_from_handle(Device *device, CUstream handle, StreamKind kind);

void stream_destroy(Stream *stream);

static inline Stream *stream_retain(Stream *stream)
{
    stream->references++;
    return stream;
}

static inline void stream_release(Stream *stream)
{
    if (stream && --stream->references == 0)
        stream_destroy(stream);
}

static inline bool stream_has_done(const Stream *stream, uint64_t tick)
{
    return tick <= stream->completed || stream->device->lost;
}

/* Whether another library is capturing it into a graph. */
bool stream_is_captured(Stream *stream);
/* The earliest mark at or after `tick`, recorded now if there is none. Raises nothing. */
CUresult stream_cover(Stream *stream, uint64_t tick, Mark *mark);
void stream_advance(Stream *stream, uint64_t completed);
/* Marks the queued work and looks at the marks, without waiting. Raises nothing. */
void stream_poll(Stream *stream);
/* Takes the next tick for work that has just been queued. */
uint64_t stream_tick(Stream *stream);

/* Makes later work on `stream` wait for `leader`'s work up to `tick`. */
int stream_follow(Stream *stream, Stream *leader, uint64_t tick);
/* The same for all that is on `leader` now, other libraries' work included. */
int stream_follow_all(Stream *stream, Stream *leader);

void suspects_insert(Suspects *suspects, uint64_t id, const char *name);

static inline void suspects_add(Suspects *suspects, uint64_t id, const char *name)
{
    for (int i = suspects->count - 1; i >= 0; i--)
        if (suspects->kernels[i].id == id)
            return;
    suspects_insert(suspects, id, name);
}

#endif
