/* Graphs, built node by node as a chain. No stream is captured, so other threads and destructors
 * can do as they like meanwhile. A graph has a reference to all that its nodes use. */
#ifndef CX_RUNTIME_GRAPH_RECORDING_H
#define CX_RUNTIME_GRAPH_RECORDING_H

#include "runtime/memory/resource.h"

typedef struct RecordedWrite RecordedWrite;

typedef struct {
    Resource base;
    CUgraph nodes;
    CUgraphExec executable; /* NULL until recording has ended */
    CUgraphNode last;
    bool spoiled; /* it has a node that is not as asked for */
    Resource **kept;
    size_t kept_count, kept_capacity;
    RecordedWrite *writes, **writes_end;
    bool prints;
    RecentKernels kernels;
} Graph;

extern _Thread_local Graph *recorded_graph; /* a reference */

static inline Graph *graph_being_recorded(void)
{
    return atomic_load_explicit(&runtime.recording_threads, memory_order_relaxed) ? recorded_graph
                                                                                  : NULL;
}

/* Starts recording this thread's work. */
Graph *graph_begin(Device *device);
/* As runtime_graph_end. */
int graph_end(bool keep);

int graph_keep(Graph *graph, Resource *const *resources, size_t count);
/* Notes a write that can store or overwrite pointers, so that each replay updates the holds.
 * `source_holder` is NULL for a fill. */
int graph_note_write(Graph *graph, Resource *holder, const Layout *target, Resource *source_holder,
                     const Layout *source);
/* Updates the holds for one replay. */
int graph_apply_writes(const Graph *graph);

CUresult graph_add_launch(Graph *graph, CUfunction function, const CUlaunchConfig *config,
                          void **parameters);
CUresult graph_add_copy(Graph *graph, const CUDA_MEMCPY3D *copy);
CUresult graph_add_memset(Graph *graph, const CUDA_MEMSET_NODE_PARAMS *fill);

#endif
