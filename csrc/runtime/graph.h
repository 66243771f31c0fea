/* Graphs, built node by node as a chain. No stream is captured, so other threads and destructors
 * can do as they like meanwhile. A graph has a reference to all that its nodes use. */
#ifndef CX_RUNTIME_GRAPH_H
#define CX_RUNTIME_GRAPH_H

#include "base/layout.h"
#include "runtime/work.h"

typedef struct RecordedWrite RecordedWrite;

struct Graph {
    Resource base;
    CUgraph nodes;
    CUgraphExec executable; /* NULL until recording has ended */
    CUgraphNode last;
    bool spoiled; /* it has a node that is not as asked for */
    Resource **kept;
    size_t kept_count, kept_capacity;
    RecordedWrite *writes, **writes_end;
    bool prints;
    Suspects kernels;
};

extern _Thread_local Graph *recorded_graph;

static inline Graph *graph_being_recorded(void)
{
    return recorded_graph;
}

/* Starts recording this thread's work. */
Graph *graph_begin(Device *device);
/* Stops recording. Unless `keep`, or on failure, the graph can only be released. */
int graph_end(Graph *graph, bool keep);
int graph_launch(Graph *graph, Stream *stream);

int graph_keep(Graph *graph, Resource *const *resources, size_t count);
/* Notes a write that can store or overwrite pointers, so that each replay updates the holds.
 * `source_holder` is NULL for a fill. */
int graph_note_write(Graph *graph, Resource *holder, const Layout *target, Resource *source_holder,
                     const Layout *source);

CUresult graph_add_launch(Graph *graph, CUfunction function, const CUlaunchConfig *config,
                          void **parameters);
CUresult graph_add_copy(Graph *graph, const CUDA_MEMCPY3D *copy);
CUresult graph_add_memset(Graph *graph, const CUDA_MEMSET_NODE_PARAMS *fill);

#endif
