#include "runtime/graph/kernel_node.h"

CUresult kernel_node_append(CUgraphNode *node, CUgraph graph, CUgraphNode last,
                            const CUDA_KERNEL_NODE_PARAMS *kernel, bool pdl)
{
    static const CxGraphEdge PROGRAMMATIC = {.from_port = 1, .type = 1};
    if (!last || !pdl || !cu.cuGraphAddDependencies)
        return cu.cuGraphAddKernelNode(node, graph, &last, last ? 1 : 0, kernel);
    CUresult code = cu.cuGraphAddKernelNode(node, graph, NULL, 0, kernel);
    return code == CUDA_SUCCESS ? cu.cuGraphAddDependencies(graph, &last, node, &PROGRAMMATIC, 1)
                                : code;
}
