#include "runtime/graph/recording.h"

#include <stdlib.h>

#include "runtime/graph/kernel_node.h"
#include "runtime/memory/holds.h"

static _Thread_local LinkedList open_graphs; /* with references */

struct RecordedWrite {
    RecordedWrite *next;
    Resource *holder, *source_holder; /* among the graph's kept resources */
    Layout target, source;
    ptrdiff_t dimensions[];
};

static void free_handles(Resource *resource)
{
    Graph *graph = (Graph *)resource;
    if (graph->executable)
        cu.cuGraphExecDestroy(graph->executable);
    if (graph->nodes)
        cu.cuGraphDestroy(graph->nodes);
}

static void free_members(Resource *resource)
{
    Graph *graph = (Graph *)resource;
    for (RecordedWrite *write = graph->writes, *next; write; write = next) {
        next = write->next;
        free(write);
    }
    for (size_t i = 0; i < graph->kept_count; i++)
        resource_release(graph->kept[i]);
    free(graph->kept);
}

static const ResourceType GRAPH = {.free_handles = free_handles, .free_members = free_members};

Graph *graph_that_applies(void)
{
    for (ListNode *node = open_graphs.first; node; node = node->next) {
        Graph *graph = LIST_ITEM(node, Graph, open_link);
        if (graph->applies(graph->block))
            return graph;
    }
    return NULL;
}

bool graph_is_open_here(const Resource *graph)
{
    for (ListNode *node = open_graphs.first; node; node = node->next)
        if (&LIST_ITEM(node, Graph, open_link)->base == graph)
            return true;
    return false;
}

Graph *graph_begin(Device *device, bool (*applies)(const void *block), const void *block)
{
    CUcontext previous;
    if (device_enter(device, &previous) < 0)
        return NULL;
    Graph *graph = resource_new(sizeof *graph, &GRAPH, device);
    if (graph && DRIVER(device, cuGraphCreate, &graph->nodes, 0) < 0) {
        resource_discard(&graph->base);
        graph = NULL;
    }
    device_leave(device, previous);
    if (!graph)
        return NULL;
    graph->writes_end = &graph->writes;
    resource_retain(&graph->base);
    graph->applies = applies;
    graph->block = block;
    list_put_first(&open_graphs, &graph->open_link);
    runtime.open_graphs++;
    return graph;
}

static void drop_repeats(Graph *graph)
{
    uint64_t seen = resource_new_visit();
    size_t count = 0;
    for (size_t i = 0; i < graph->kept_count; i++) {
        Resource *resource = graph->kept[i];
        if (resource->visit == seen)
            resource->references--;
        else
            graph->kept[count++] = resource;
        resource->visit = seen;
    }
    graph->kept_count = count;
}

static int instantiate(Graph *graph)
{
    Device *device = graph->base.device;
    CUcontext previous;
    if (graph->spoiled)
        return fail(FAIL_VALUE,
                    "a launch failed half-way during capture, so the graph is discarded");
    if (device_enter(device, &previous) < 0)
        return -1;
    drop_repeats(graph);
    CUgraphExec executable = NULL;
    int status = DRIVER(device, cuGraphInstantiateWithFlags, &executable, graph->nodes, 0);
    if (status == 0)
        graph->executable = executable;
    device_leave(device, previous);
    return status;
}

int graph_end(Graph *graph, bool keep)
{
    list_remove(&open_graphs, &graph->open_link);
    runtime.open_graphs--;
    int status = keep && instantiate(graph) < 0 ? -1 : graph->prints;
    resource_release(&graph->base);
    return status;
}

int graph_keep(Graph *graph, Resource *const *resources, size_t count)
{
    if (graph->kept_count + count > graph->kept_capacity) {
        size_t capacity = 2 * (graph->kept_count + count);
        Resource **kept = try_reallocate(graph->kept, capacity * sizeof(Resource *));
        if (!kept)
            return fail_without_words(FAIL_HOST_MEMORY);
        graph->kept = kept;
        graph->kept_capacity = capacity;
    }
    for (size_t i = 0; i < count; i++) {
        resource_outlive_call(resources[i]);
        graph->kept[graph->kept_count++] = resource_retain(resources[i]);
    }
    return 0;
}

static Layout copy_layout(const Layout *layout, ptrdiff_t *dimensions)
{
    Layout copy = *layout;
    for (int axis = 0; axis < layout->ndim; axis++) {
        dimensions[axis] = layout->shape[axis];
        dimensions[layout->ndim + axis] = layout->strides[axis];
    }
    copy.shape = dimensions;
    copy.strides = dimensions + layout->ndim;
    return copy;
}

int graph_note_write(Graph *graph, Resource *holder, const Layout *target, Resource *source_holder,
                     const Layout *source)
{
    size_t ndim = (size_t)target->ndim;
    RecordedWrite *write = allocate(sizeof *write + 4 * ndim * sizeof(ptrdiff_t));
    if (!write)
        return -1;
    write->holder = holder;
    write->target = copy_layout(target, write->dimensions);
    write->source_holder = source_holder;
    if (source_holder)
        write->source = copy_layout(source, write->dimensions + 2 * ndim);
    *graph->writes_end = write;
    graph->writes_end = &write->next;
    return 0;
}

int graph_apply_writes(const Graph *graph)
{
    for (const RecordedWrite *write = graph->writes; write; write = write->next) {
        HoldChange change = {0};
        if (write->source_holder && holds_prepare_copy(&change, write->holder, &write->target,
                                                       write->source_holder, &write->source) < 0)
            return -1;
        holds_apply(&change, write->holder, &write->target);
    }
    return 0;
}

static CUresult append(Graph *graph, CUgraphNode node, CUresult code)
{
    if (code == CUDA_SUCCESS)
        graph->last = node;
    return code;
}

/* Every node but the first depends on the one before it. */
static size_t dependency_count(const Graph *graph)
{
    return graph->last ? 1 : 0;
}

CUresult graph_add_launch(Graph *graph, CUfunction function, const CUlaunchConfig *config,
                          void **parameters, bool pdl)
{
    CUDA_KERNEL_NODE_PARAMS launch = {
        .func = function,
        .gridDimX = config->gridDimX,
        .gridDimY = config->gridDimY,
        .gridDimZ = config->gridDimZ,
        .blockDimX = config->blockDimX,
        .blockDimY = config->blockDimY,
        .blockDimZ = config->blockDimZ,
        .sharedMemBytes = config->sharedMemBytes,
        .kernelParams = parameters,
    };
    CUgraphNode node = NULL;
    CUresult code = kernel_node_append(&node, graph->nodes, graph->last, &launch, pdl);
    append(graph, node, code);
    for (unsigned i = 0; code == CUDA_SUCCESS && i < config->numAttrs; i++)
        code = cu.cuGraphKernelNodeSetAttribute(node, config->attrs[i].id, &config->attrs[i].value);
    graph->spoiled |= node && code != CUDA_SUCCESS;
    return code;
}

CUresult graph_add_copy(Graph *graph, const CUDA_MEMCPY3D *copy)
{
    CUgraphNode node = NULL;
    CUresult code =
        cu.cuGraphAddMemcpyNode(&node, graph->nodes, &graph->last, dependency_count(graph), copy,
                                graph->base.device->context);
    return append(graph, node, code);
}

CUresult graph_add_memset(Graph *graph, const CUDA_MEMSET_NODE_PARAMS *fill)
{
    CUgraphNode node = NULL;
    CUresult code =
        cu.cuGraphAddMemsetNode(&node, graph->nodes, &graph->last, dependency_count(graph), fill,
                                graph->base.device->context);
    return append(graph, node, code);
}
