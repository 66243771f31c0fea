/* One piece of work for a device: a launch, a copy, a fill. This is where ordering happens.
 *
 *     work_init; work_add for each resource; work_begin; driver calls; work_end
 *
 * work_end is due whatever fails after work_init. While the thread records a graph, the calls below
 * add nodes to it and nothing is queued. */
#ifndef CX_RUNTIME_WORK_H
#define CX_RUNTIME_WORK_H

#include "runtime/resource.h"

typedef struct Graph Graph;

enum { INLINE_RESOURCES = 16, MAX_LAUNCH_ATTRIBUTES = 2 };

typedef struct {
    Resource **resources; /* with references */
    size_t count, capacity;
    bool runs_code;  /* so it also uses whatever stored pointers lead to */
    bool waits;      /* work_end waits for it */
    bool host_reads; /* the same, and it follows the uses on every stream */
    bool runs_now;   /* even if a graph is being recorded */
    bool has_producers;
    bool entered, begun;
    bool captured; /* by another library */
    Device *device;
    Stream *stream; /* NULL if recorded */
    Graph *graph;
    CUcontext previous;
    uint64_t tick; /* set by work_end */
    Resource *inline_resources[INLINE_RESOURCES];
} Work;

static inline void work_init(Work *work)
{
    work->resources = work->inline_resources;
    work->count = 0;
    work->capacity = INLINE_RESOURCES;
    work->runs_code = work->host_reads = work->runs_now = false;
    work->waits = work->has_producers = false;
    work->entered = work->begun = work->captured = false;
    work->stream = NULL;
    work->graph = NULL;
}

int work_grow(Work *work);

static inline int work_add(Work *work, Resource *resource)
{
    if (work->count == work->capacity && work_grow(work) < 0)
        return -1;
    work->resources[work->count++] = resource_retain(resource);
    work->has_producers |= resource->producer != NULL;
    return 0;
}

/* Where work goes if the user chose no stream: that of the first foreign array, else the legacy
 * one. */
Stream *work_default_stream(const Work *work, Device *device);
/* `stream` may be NULL; the caller keeps it alive until work_end. */
int work_begin(Work *work, Device *device, Stream *stream);
/* Returns `status`, or -1 if it raised. */
int work_end(Work *work, int status);

/* The steady state of a loop: work_begin would have nothing to do but enter the context, as all the
 * resources were last used on this stream, and only there. Such work may go without a Work, if no
 * host code runs before work_note_routine. */
bool work_is_routine(const Stream *stream, Resource *const *resources, size_t count);
void work_note_routine(Stream *stream, Resource *const *resources, size_t count);

typedef struct {
    uint64_t grid[3], block[3], cluster[3]; /* cluster[0] is 0 for none */
    uint64_t shared;
    bool cooperative;
} LaunchShape;

/* These raise nothing. */
CUresult stream_launch(Stream *stream, CUfunction function, const LaunchShape *shape,
                       void **parameters);
CUresult work_launch(Work *work, CUfunction function, const LaunchShape *shape, void **parameters);
CUresult work_copy(Work *work, uintptr_t target, uintptr_t source, size_t nbytes);
CUresult work_copy_3d(Work *work, const CUDA_MEMCPY3D *copy);
/* `width` is 1, 2 or 4 bytes. */
CUresult work_memset(Work *work, uintptr_t target, uint32_t value, size_t width, size_t count);

#endif
