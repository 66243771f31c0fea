/* Graphs, built node by node. Launching one pushes its commands onto the stream. */
#include <stdlib.h>

#include "cpu/driver/copy.h"
#include "cpu/driver/fill.h"
#include "cpu/driver/launch.h"
#include "cpu/driver/stream.h"
#include "cpu/driver/user_object.h"

typedef struct Graph Graph;

typedef struct Node {
    Resource resource;
    const Graph *graph;
    struct Node *previous;
    Command *command;
    size_t index;
    size_t depth; /* the longest chain of dependencies above it */
} Node;

struct Graph {
    Resource resource;
    Node *newest;
    size_t count;
};

typedef struct {
    Command *command;
    size_t index, depth;
    CUgraphNode node; /* that it came from */
} Step;

typedef struct {
    Resource resource;
    QueuePoint last_launch;
    size_t count;
    Step steps[];
} GraphExec;

static void destroy_node(Resource *resource)
{
    command_release(((Node *)resource)->command);
    free(resource);
}

static void destroy_graph(Resource *resource)
{
    for (Node *node = ((Graph *)resource)->newest, *previous; node; node = previous) {
        previous = node->previous;
        resource_close(&node->resource);
    }
    free(resource);
}

CUresult cpu_cuGraphCreate(CUgraph *handle, unsigned flags)
{
    DRIVER_CALL(NEEDS_HEALTH);
    if (call.refusal)
        return call.refusal;
    if (!handle || flags)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a null handle, or flags that are not 0");
    Graph *graph = resource_new(sizeof *graph, HANDLE_GRAPH, NULL, destroy_graph);
    if (!graph)
        return call_fail_host_memory();
    *handle = resource_pointer(graph);
    return CUDA_SUCCESS;
}

CUresult cpu_cuGraphDestroy(CUgraph handle)
{
    RELEASING_CALL(NEEDS_INIT);
    return resource_destroy(&call, (uintptr_t)handle, HANDLE_GRAPH);
}

/* Takes over the command if it succeeds. */
static Node *append_node(Graph *graph, Command *command, size_t depth)
{
    Node *node = resource_new(sizeof *node, HANDLE_GRAPH_NODE, NULL, destroy_node);
    if (!node)
        return NULL;
    node->graph = graph;
    node->previous = graph->newest;
    node->command = command;
    node->index = graph->count++;
    node->depth = depth;
    graph->newest = node;
    return node;
}

static CUresult depth_below(const Graph *graph, const CUgraphNode *dependencies, size_t count,
                            size_t *depth)
{
    *depth = 0;
    for (size_t i = 0; i < count; i++) {
        const Node *node = dependencies ? resource_find(dependencies[i], HANDLE_GRAPH_NODE) : NULL;
        if (!node || node->graph != graph)
            return call_fail(CUDA_ERROR_INVALID_VALUE, "a dependency is not a node of the graph");
        if (*depth <= node->depth)
            *depth = node->depth + 1;
    }
    return CUDA_SUCCESS;
}

/* Takes over the command. */
static CUresult add_node(CUgraphNode *answer, CUgraph handle, const CUgraphNode *dependencies,
                         size_t count, Command *command)
{
    Graph *graph = resource_find(handle, HANDLE_GRAPH);
    size_t depth = 0;
    CUresult result =
        graph ? depth_below(graph, dependencies, count, &depth) : CUDA_ERROR_INVALID_HANDLE;
    const Node *node = !result && answer ? append_node(graph, command, depth) : NULL;
    if (node) {
        *answer = resource_pointer(node);
        return CUDA_SUCCESS;
    }
    command_release(command);
    if (result)
        return result;
    return answer ? call_fail_host_memory() : call_fail_null();
}

static CUresult kernel_command_new(const Call *call, const CUDA_KERNEL_NODE_PARAMS *kernel,
                                   Command **command)
{
    CUresult result = call_check(call, kernel);
    if (result)
        return result;
    LaunchRequest request = {.function = kernel->func,
                             .grid = {kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ},
                             .block = {kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ},
                             .dynamic_shared = kernel->sharedMemBytes,
                             .arguments = kernel->kernelParams,
                             .extra = kernel->extra};
    return launch_command_new(call, &request, command);
}

CUresult cpu_cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                                  size_t count, const CUDA_KERNEL_NODE_PARAMS *kernel)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    Command *command = NULL;
    CUresult result = kernel_command_new(&call, kernel, &command);
    return result ? result : add_node(node, graph, dependencies, count, command);
}

CUresult cpu_cuGraphKernelNodeSetAttribute(CUgraphNode handle, CUkernelNodeAttrID attribute,
                                           const CUkernelNodeAttrValue *value)
{
    DRIVER_CALL(NEEDS_HEALTH);
    if (call.refusal)
        return call.refusal;
    Node *node = resource_find(handle, HANDLE_GRAPH_NODE);
    if (!node)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!value || !node->command->type->is_kernel)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a null value, or not a kernel node");
    Command *command = NULL;
    CUresult result = launch_command_with(&call, node->command, attribute, value, &command);
    if (result)
        return result;
    command_release(node->command);
    node->command = command;
    return CUDA_SUCCESS;
}

/* Only the newest node can gain a dependency, since nothing lies below that one. */
CUresult cpu_cuGraphAddDependencies(CUgraph handle, const CUgraphNode *from, const CUgraphNode *to,
                                    const CxGraphEdge *edges, size_t count)
{
    DRIVER_CALL(NEEDS_HEALTH);
    if (call.refusal)
        return call.refusal;
    const Graph *graph = resource_find(handle, HANDLE_GRAPH);
    if (!graph)
        return CUDA_ERROR_INVALID_HANDLE;
    Node *node = count == 1 && to ? resource_find(*to, HANDLE_GRAPH_NODE) : NULL;
    if (!node || node != graph->newest)
        return call_fail(CUDA_ERROR_NOT_SUPPORTED,
                         "the CPU device adds one edge, to the last node");
    size_t depth = 0;
    CUresult result = depth_below(graph, from, 1, &depth);
    if (result)
        return result;
    const Node *above = resource_find(*from, HANDLE_GRAPH_NODE);
    if (edges && edges->type &&
        !(above->command->type->is_kernel && node->command->type->is_kernel))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a programmatic edge joins two kernels");
    if (node->depth < depth)
        node->depth = depth;
    return CUDA_SUCCESS;
}

static CUresult find_node_context(const Call *call, const void *request, CUcontext handle,
                                  const Context **context)
{
    CUresult result = call_check(call, request);
    if (result)
        return result;
    *context = resource_find(handle, HANDLE_CONTEXT);
    return *context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cpu_cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                                  size_t count, const CUDA_MEMCPY3D *copy, CUcontext handle)
{
    DRIVER_CALL(NEEDS_HEALTH);
    const Context *context;
    Command *command = NULL;
    CUresult result = find_node_context(&call, copy, handle, &context);
    if (!result && !(copy->WidthInBytes && copy->Height && copy->Depth))
        result = call_fail(CUDA_ERROR_INVALID_VALUE, "a copy in a graph cannot be empty");
    if (!result)
        result = copy_command_new(copy, &command);
    return result ? result : add_node(node, graph, dependencies, count, command);
}

CUresult cpu_cuGraphAddMemsetNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                                  size_t count, const CUDA_MEMSET_NODE_PARAMS *fill,
                                  CUcontext handle)
{
    DRIVER_CALL(NEEDS_HEALTH);
    const Context *context = NULL;
    Command *command = NULL;
    CUresult result = find_node_context(&call, fill, handle, &context);
    if (!result)
        result = fill_command_new(context, fill, &command);
    return result ? result : add_node(node, graph, dependencies, count, command);
}

/* The references become a last node, so that executable graphs and launches share them. */
CUresult cpu_cuGraphRetainUserObject(CUgraph handle, CUuserObject object_handle, unsigned count,
                                     unsigned flags)
{
    DRIVER_CALL(NEEDS_INIT);
    if (call.refusal)
        return call.refusal;
    Graph *graph = resource_find(handle, HANDLE_GRAPH);
    UserObject *object = graph ? resource_find(object_handle, HANDLE_USER_OBJECT) : NULL;
    if (!object)
        return CUDA_ERROR_INVALID_HANDLE;
    bool move = flags == CU_GRAPH_USER_OBJECT_MOVE;
    if (!count || (move ? count > object->unheld : flags != 0))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a bad count of references, or bad flags");
    Command *hold = user_object_hold(object, count);
    if (!hold)
        return call_fail_host_memory();
    object->references += count;
    if (!append_node(graph, hold, SIZE_MAX)) {
        command_release(hold);
        return call_fail_host_memory();
    }
    if (move) {
        object->references -= count;
        object->unheld -= count;
    }
    return CUDA_SUCCESS;
}

/* Among nodes of one depth the newest goes first, to show a missing dependency. */
static int compare_steps(const void *left, const void *right)
{
    const Step *a = left, *b = right;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return (a->index < b->index) - (a->index > b->index);
}

static void destroy_exec(Resource *resource)
{
    GraphExec *exec = (GraphExec *)resource;
    for (size_t i = 0; i < exec->count; i++)
        command_release(exec->steps[i].command);
    queue_release(exec->last_launch.queue);
    free(exec);
}

CUresult cpu_cuGraphInstantiateWithFlags(CUgraphExec *answer, CUgraph handle,
                                         unsigned long long flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    const Graph *graph = resource_find(handle, HANDLE_GRAPH);
    if (!graph)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!answer)
        return call_fail_null();
    if (flags & ~(unsigned long long)(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
                                      CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY))
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device has no graph flags 0x%llx",
                         flags);
    GraphExec *exec = resource_new(sizeof *exec + graph->count * sizeof(Step), HANDLE_GRAPH_EXEC,
                                   call.context, destroy_exec);
    if (!exec)
        return call_fail_host_memory();
    for (const Node *node = graph->newest; node; node = node->previous) {
        node->command->references++;
        exec->steps[exec->count++] =
            (Step){node->command, node->index, node->depth, resource_pointer(node)};
    }
    qsort(exec->steps, exec->count, sizeof(Step), compare_steps);
    *answer = resource_pointer(exec);
    return CUDA_SUCCESS;
}

static Step *find_kernel_step(GraphExec *exec, CUgraphNode node)
{
    for (size_t i = 0; resource_find(node, HANDLE_GRAPH_NODE) && i < exec->count; i++)
        if (exec->steps[i].node == node && exec->steps[i].command->type->is_kernel)
            return &exec->steps[i];
    return NULL;
}

/* Launches that are queued keep the old command. */
CUresult cpu_cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode node,
                                            const CUDA_KERNEL_NODE_PARAMS *kernel)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    GraphExec *exec = resource_find_in(call.context, (uintptr_t)handle, HANDLE_GRAPH_EXEC);
    if (!exec)
        return CUDA_ERROR_INVALID_HANDLE;
    Step *step = find_kernel_step(exec, node);
    if (!step)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "not a kernel node of the graph");
    Command *command = NULL;
    CUresult result = kernel_command_new(&call, kernel, &command);
    if (result)
        return result;
    command_release(step->command);
    step->command = command;
    return CUDA_SUCCESS;
}

CUresult cpu_cuGraphExecDestroy(CUgraphExec handle)
{
    RELEASING_CALL(NEEDS_HEALTH);
    return resource_destroy(&call, (uintptr_t)handle, HANDLE_GRAPH_EXEC);
}

CUresult cpu_cuGraphLaunch(CUgraphExec handle, CUstream stream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    Queue *queue;
    CUresult result = stream_for_work(&call, stream, &queue);
    if (result)
        return result;
    GraphExec *exec = resource_find_in(call.context, (uintptr_t)handle, HANDLE_GRAPH_EXEC);
    if (!exec)
        return CUDA_ERROR_INVALID_HANDLE;
    /* Launches of one executable graph never overlap. */
    if (exec->last_launch.queue && exec->last_launch.queue != queue)
        result = queue_push_wait(queue, exec->last_launch, &exec->last_launch.queue->precedents);
    for (size_t i = 0; i < exec->count && !result; i++)
        result = queue_push(queue, exec->steps[i].command);
    queue_retain(queue);
    queue_release(exec->last_launch.queue);
    exec->last_launch = (QueuePoint){queue, queue->pushed};
    scheduler_throttle();
    return result;
}
