/* A graph of kernel nodes in a row, which runs any commands of that number: each node is given its
 * kernel, sizes and arguments anew. Launching it costs the host and the device less than launching
 * the kernels one by one. The context is current, and nothing here sets an error. */
#ifndef CX_RUNTIME_BATCH_CHAIN_H
#define CX_RUNTIME_BATCH_CHAIN_H

#include "runtime/batch/command.h"

enum { MAX_CHAIN_NODES = 32 };

/* It starts as zeros. */
typedef struct {
    CUgraph graph;
    CUgraphExec executable;
    int demand;         /* how often in a row it was wanted, and was not built or did not fit */
    uint32_t pdl_nodes; /* a bit for each. No update can change an edge. */
    CUgraphNode nodes[MAX_CHAIN_NODES];
} Chain;

/* False if nothing was queued: it is not yet worth building, or the driver refused. A chain is
 * always given the same `count` and stream, since two launches of it never overlap. */
bool chain_launch(Chain *chain, const Command *commands, size_t count, CUstream stream);
/* Launches that are queued still run. */
void chain_destroy(Chain *chain);

#endif
