/* Graphs, built node by node as a chain. No stream is captured, so other threads and destructors
 * can do as they like meanwhile. A graph has a reference to all that its nodes use. */
#ifndef CX_RUNTIME_GRAPH_RECORDING_H
#define CX_RUNTIME_GRAPH_RECORDING_H

#include "runtime/memory/resource.h"

typedef struct RecordedWrite RecordedWrite;

typedef struct {
    Resource base;
    CUgraph nodes;
    CUgraphExec executable;        /* NULL until recording has ended */
    CUgraphNode last, last_launch; /* the second is of a kernel of the user's */
    bool spoiled;                  /* it has a node that is not as asked for */
    Resource **kept;
    size_t kept_count, kept_capacity;
    RecordedWrite *writes, **writes_end;
    bool prints;
    RecentKernels kernels;
    /* Until recording has ended: */
    ListNode open_link;
    bool (*applies)(const void *block);
    const void *block;
} Graph;

__attribute__((cold)) Graph *graph_that_applies(void);

static inline Graph *graph_being_recorded(void)
{
    return unlikely(atomic_load_explicit(&runtime.open_graphs, memory_order_relaxed))
               ? graph_that_applies()
               : NULL;
}

/* Whether this thread has begun it and not ended it. `graph` is only compared. */
bool graph_is_open_here(const Resource *graph);
/* As runtime_graph_begin and runtime_graph_end. */
Graph *graph_begin(Device *device, bool (*applies)(const void *block), const void *block);
int graph_end(Graph *graph, bool keep);

int graph_keep(Graph *graph, Resource *const *resources, size_t count);
/* Notes a write that can store or overwrite pointers, so that each replay updates the holds.
 * `source_holder` is NULL for a fill. */
int graph_note_write(Graph *graph, Resource *holder, const Layout *target, Resource *source_holder,
                     const Layout *source);
/* Updates the holds for one replay. */
int graph_apply_writes(const Graph *graph);

CUresult graph_add_launch(Graph *graph, CUfunction function, const CUlaunchConfig *config,
                          void **parameters, bool pdl);
CUresult graph_add_copy(Graph *graph, const CUDA_MEMCPY3D *copy);
CUresult graph_add_memset(Graph *graph, const CUDA_MEMSET_NODE_PARAMS *fill);

#endif
