#include "runtime/graph/foreign_capture.h"

#include <stdlib.h>

/* Runs on a thread of the driver, where CUDA may not be called. */
static void CUDA_CB graph_destroyed(void *kept)
{
    resources_post(kept);
}

int foreign_capture_keep(Stream *stream, Resource *const *resources, size_t count)
{
    Device *device = stream->device;
    if (!cu.cuStreamGetCaptureInfo)
        return fail(FAIL_NOT_SUPPORTED, "this driver cannot say which graph is being captured");
    CUstreamCaptureStatus status;
    CUgraph graph = NULL;
    if (DRIVER(device, cuStreamGetCaptureInfo, stream->bare_handle, &status, NULL, &graph, NULL,
               NULL) < 0)
        return -1;
    PostedResources *kept = allocate(sizeof *kept + count * sizeof(Resource *));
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
        resource_share(resources[i], SHARED_ANYWHERE);
        kept->resources[kept->count++] = resource_retain(resources[i]);
    }
    if (DRIVER(device, cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE) == 0)
        return 0;
    cu.cuUserObjectRelease(object, 1);
    return -1;
}
