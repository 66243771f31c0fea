#include "runtime/batch/chain.h"

/* Building a node costs about two launches. */
enum { DEMAND_TO_BUILD = 2, DEMAND_AFTER_REFUSAL = -64 };

static CUDA_KERNEL_NODE_PARAMS node_for(const Command *command)
{
    const Configuration *given = &command->configuration;
    return (CUDA_KERNEL_NODE_PARAMS){
        .func = given->function,
        .gridDimX = given->grid[0],
        .gridDimY = given->grid[1],
        .gridDimZ = given->grid[2],
        .blockDimX = given->block[0],
        .blockDimY = given->block[1],
        .blockDimZ = given->block[2],
        .sharedMemBytes = given->shared,
        .kernelParams = command->arguments,
    };
}

static CUresult build(Chain *chain, const Command *commands, size_t count)
{
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CUresult code = cu.cuGraphCreate(&graph, 0);
    if (code == CUDA_SUCCESS)
        chain->graph = graph;
    for (size_t i = 0; code == CUDA_SUCCESS && i < count; i++) {
        CUDA_KERNEL_NODE_PARAMS node = node_for(&commands[i]);
        code = cu.cuGraphAddKernelNode(&chain->nodes[i], graph, i ? &chain->nodes[i - 1] : NULL,
                                       i ? 1 : 0, &node);
    }
    if (code == CUDA_SUCCESS)
        code = cu.cuGraphInstantiateWithFlags(&executable, graph, 0);
    if (code == CUDA_SUCCESS)
        chain->executable = executable;
    return code;
}

static CUresult update(const Chain *chain, const Command *commands, size_t count)
{
    CUresult code = CUDA_SUCCESS;
    for (size_t i = 0; code == CUDA_SUCCESS && i < count; i++) {
        CUDA_KERNEL_NODE_PARAMS node = node_for(&commands[i]);
        code = cu.cuGraphExecKernelNodeSetParams(chain->executable, chain->nodes[i], &node);
    }
    return code;
}

bool chain_launch(Chain *chain, const Command *commands, size_t count, CUstream stream)
{
    if (!chain->executable && ++chain->demand < DEMAND_TO_BUILD)
        return false;
    CUresult code =
        chain->executable ? update(chain, commands, count) : build(chain, commands, count);
    if (code == CUDA_SUCCESS && cu.cuGraphLaunch(chain->executable, stream) == CUDA_SUCCESS)
        return true;
    chain_destroy(chain);
    chain->demand = DEMAND_AFTER_REFUSAL;
    return false;
}

void chain_destroy(Chain *chain)
{
    if (chain->executable)
        cu.cuGraphExecDestroy(chain->executable);
    if (chain->graph)
        cu.cuGraphDestroy(chain->graph);
    chain->graph = NULL;
    chain->executable = NULL;
    chain->demand = 0;
}
