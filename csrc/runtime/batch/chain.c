#include "runtime/batch/chain.h"

#include "runtime/graph/kernel_node.h"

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

static uint32_t pdl_nodes_for(const Command *commands, size_t count)
{
    _Static_assert(MAX_CHAIN_NODES <= 32, "a bit for each");
    uint32_t nodes = 0;
    for (size_t i = 1; i < count; i++)
        nodes |= (uint32_t)commands[i].configuration.pdl << i;
    return nodes;
}

static CUresult build(Chain *chain, const Command *commands, size_t count)
{
    chain_destroy(chain);
    chain->pdl_nodes = pdl_nodes_for(commands, count);
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CUresult code = cu.cuGraphCreate(&graph, 0);
    if (code == CUDA_SUCCESS)
        chain->graph = graph;
    for (size_t i = 0; code == CUDA_SUCCESS && i < count; i++) {
        CUDA_KERNEL_NODE_PARAMS node = node_for(&commands[i]);
        code = kernel_node_append(&chain->nodes[i], graph, i ? chain->nodes[i - 1] : NULL, &node,
                                  commands[i].configuration.pdl);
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
    bool fits = chain->executable && chain->pdl_nodes == pdl_nodes_for(commands, count);
    if (!fits && ++chain->demand < DEMAND_TO_BUILD)
        return false;
    chain->demand = 0;
    CUresult code = fits ? update(chain, commands, count) : build(chain, commands, count);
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
