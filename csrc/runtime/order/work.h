/* One piece of work for a device: a launch, a copy, a fill. This is where ordering happens.
 *
 *     work_init; work_add for each resource; work_begin; calls of commands.h; work_end
 *
 * work_end is due whatever fails after work_init. */
#ifndef CX_RUNTIME_ORDER_WORK_H
#define CX_RUNTIME_ORDER_WORK_H

#include "runtime/graph/recording.h"

enum { INLINE_RESOURCES = 16 };

typedef struct {
    Resource **resources; /* with references */
    size_t count, capacity;
    ForeignMemory *foreign; /* with references to their producers */
    size_t foreign_count;
    uint64_t ticks;                  /* its share of the driver's queue */
    bool runs_code;                  /* so it also uses whatever stored pointers lead to */
    bool waits;                      /* work_end waits for it */
    bool host_reads;                 /* the same, and it follows the uses on every stream */
    bool runs_now;                   /* even if a graph is being recorded */
    bool has_producers, has_holders; /* among its resources */
    bool has_aliases;                /* the other names of its wrappers are among them */
    bool entered, begun;
    bool may_defer;         /* its commands, for a batch */
    bool may_overlap;       /* the kernel in front of it, if it is a dependent launch */
    bool captured;          /* by another library */
    bool has_stale_pointer; /* within its reach */
    Device *device;
    Stream *stream; /* NULL if recorded */
    Graph *graph;
    CUcontext previous;
    Resource *inline_resources[INLINE_RESOURCES];
} Work;

static inline void work_init(Work *work)
{
    work->resources = work->inline_resources;
    work->count = work->foreign_count = 0;
    work->capacity = INLINE_RESOURCES;
    work->ticks = 1;
    work->runs_code = work->waits = work->host_reads = work->runs_now = false;
    work->has_producers = work->has_holders = work->has_aliases = false;
    work->entered = work->begun = work->captured = work->has_stale_pointer = work->may_defer =
        false;
    work->stream = NULL;
    work->graph = NULL;
}

__attribute__((cold)) int work_grow(Work *work);

/* Passes on the failure of a NULL resource. */
static inline int work_add(Work *work, Resource *resource)
{
    if (!resource || (work->count == work->capacity && work_grow(work) < 0))
        return -1;
    work->resources[work->count++] = resource_retain(resource);
    work->has_producers |= resource->producer != NULL;
    work->has_holders |= resource->holds.count != 0;
    return 0;
}

/* Other libraries' arrays, which the stream borrows until the work is complete. At most once. */
int work_add_foreign(Work *work, ForeignMemory *foreign, size_t count);
/* Where work goes if the user chose no stream: that of the first foreign array, else the legacy
 * one. */
Stream *work_default_stream(const Work *work, Device *device);
/* `stream` may be NULL. */
int work_begin(Work *work, Device *device, Stream *stream);
/* Returns `status`, or -1 if it fails. */
int work_end(Work *work, int status);

/* For the caller of work that runs code, and has ended with `status`. */
static inline int work_result(const Work *work, int status)
{
    return unlikely(work->has_stale_pointer) && status == 0 ? QUEUED_WITH_STALE_POINTER : status;
}

/* The tick that work_end will give it. */
static inline uint64_t work_last_tick(const Work *work)
{
    return work->stream->queued + (work->captured ? 0 : work->ticks);
}

#endif
