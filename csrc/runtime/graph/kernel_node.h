/* A kernel at the end of a graph whose nodes are in a row. */
#ifndef CX_RUNTIME_GRAPH_KERNEL_NODE_H
#define CX_RUNTIME_GRAPH_KERNEL_NODE_H

#include "driver/driver.h"

/* `last` is NULL in an empty graph. With `pdl` it is a kernel, which the new one may overlap. A
 * failure can leave a `*node` that follows nothing. */
CUresult kernel_node_append(CUgraphNode *node, CUgraph graph, CUgraphNode last,
                            const CUDA_KERNEL_NODE_PARAMS *kernel, bool pdl);

#endif
