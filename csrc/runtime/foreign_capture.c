#include "runtime/foreign_capture.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct Kept {
    struct Kept *next;
    size_t count;
    Resource *resources[];
} Kept;

static _Atomic(Kept *) finished;

/* Runs on a thread of the driver, where neither CUDA nor the host may be called. */
static void CUDA_CB graph_destroyed(void *argument)
{
    Kept *kept = argument;
    kept->next = atomic_load(&finished);
    while (!atomic_compare_exchange_weak(&finished, &kept->next, kept))
        continue;
}

int foreign_capture_keep(Stream *stream, Resource *const *resources, size_t count)
{
    Device *device = stream->device;
    if (!cu.cuStreamGetCaptureInfo)
        return fail(FAIL_NOT_SUPPORTED, "this driver cannot say which graph is being captured");
    CUstreamCaptureStatus status;
    CUgraph graph = NULL;
    if (DRIVER(device, cuStreamGetCaptureInfo, stream->handle, &status, NULL, &graph, NULL, NULL) <
        0)
        return -1;
    Kept *kept = allocate(sizeof *kept + count * sizeof(Resource *));
    if (!kept)
        return -1;
    CUuserObject object;
    if (DRIVER(device, cuUserObjectCreate, &object, kept, graph_destroyed, 1,
               CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) < 0) {
        free(kept);
        return -1;
    }
    for (size_t i = 0; i < count; i++) {
        /* The capturing library manages its own arrays, and reuses their memory within
         * the graph. */
        if (resources[i]->producer)
            continue;
        resources[i]->escaped = true;
        kept->resources[kept->count++] = resource_retain(resources[i]);
    }
    if (DRIVER(device, cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE) == 0)
        return 0;
    cu.cuUserObjectRelease(object, 1);
    return -1;
}

void foreign_capture_reap(void)
{
    if (!atomic_load_explicit(&finished, memory_order_relaxed))
        return;
    for (Kept *kept = atomic_exchange(&finished, NULL), *next; kept; kept = next) {
        next = kept->next;
        for (size_t i = 0; i < kept->count; i++)
            resource_release(kept->resources[i]);
        free(kept);
    }
}
