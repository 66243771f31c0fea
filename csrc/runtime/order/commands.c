#include "runtime/order/commands.h"

#include <string.h>

#include "runtime/batch/batch.h"

enum { MAX_LAUNCH_ATTRIBUTES = 3 };

static CUresult stream_launch(Stream *stream, CUfunction function, const LaunchShape *shape,
                              void **parameters)
{
    return cu.cuLaunchKernel(function, (unsigned)shape->grid[0], (unsigned)shape->grid[1],
                             (unsigned)shape->grid[2], (unsigned)shape->block[0],
                             (unsigned)shape->block[1], (unsigned)shape->block[2],
                             (unsigned)shape->shared, stream_handle(stream), parameters, NULL);
}

/* An ordinary launch is a right one for any kernel that asks for overlap. */
static bool overlaps(const Work *work, const LaunchShape *shape)
{
    return unlikely(shape->pdl) && work->may_overlap &&
           (work->device->limits.major >= 9 || driver_is_cpu());
}

__attribute__((noinline)) static CUresult
launch_with_attributes(Work *work, CUfunction function, const LaunchShape *shape, void **parameters)
{
    CUlaunchAttribute attributes[MAX_LAUNCH_ATTRIBUTES];
    CUlaunchConfig config = {
        .gridDimX = (unsigned)shape->grid[0],
        .gridDimY = (unsigned)shape->grid[1],
        .gridDimZ = (unsigned)shape->grid[2],
        .blockDimX = (unsigned)shape->block[0],
        .blockDimY = (unsigned)shape->block[1],
        .blockDimZ = (unsigned)shape->block[2],
        .sharedMemBytes = (unsigned)shape->shared,
        .attrs = attributes,
    };
    memset(attributes, 0, sizeof attributes);
    if (shape->cooperative) {
        attributes[config.numAttrs].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
        attributes[config.numAttrs++].value.cooperative = 1;
    }
    if (shape->cluster[0]) {
        CUlaunchAttribute *cluster = &attributes[config.numAttrs++];
        cluster->id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        cluster->value.clusterDim.x = (unsigned)shape->cluster[0];
        cluster->value.clusterDim.y = (unsigned)shape->cluster[1];
        cluster->value.clusterDim.z = (unsigned)shape->cluster[2];
    }
    if (work->graph)
        return graph_add_launch(work->graph, function, &config, parameters, overlaps(work, shape));
    if (overlaps(work, shape))
        attributes[config.numAttrs++] = PDL_ATTRIBUTE;
    config.hStream = stream_handle(work->stream);
    return cu.cuLaunchKernelEx(&config, function, parameters, NULL);
}

CUresult work_launch(Work *work, CUfunction function, const LaunchShape *shape,
                     const PackedArguments *arguments)
{
    if (unlikely(work->graph || shape->cooperative || shape->cluster[0]))
        return launch_with_attributes(work, function, shape, arguments->slots);
    if (unlikely(work->may_defer) &&
        batch_defer_launch(work->stream, function, shape, arguments, overlaps(work, shape)))
        return CUDA_SUCCESS;
    return unlikely(shape->pdl) ? launch_with_attributes(work, function, shape, arguments->slots)
                                : stream_launch(work->stream, function, shape, arguments->slots);
}

CUresult work_write(Work *work, uintptr_t target, const void *bytes, size_t nbytes)
{
    if (unlikely(work->may_defer) && batch_defer_write(work->stream, target, bytes, nbytes))
        return CUDA_SUCCESS;
    return cu.cuMemcpyHtoDAsync(target, bytes, nbytes, stream_handle(work->stream));
}

CUresult work_copy(Work *work, uintptr_t target, uintptr_t source, size_t nbytes)
{
    if (work->may_defer && batch_defer_move(work->stream, target, source, 0, nbytes))
        return CUDA_SUCCESS;
    if (!work->graph)
        return cu.cuMemcpyAsync(target, source, nbytes, stream_handle(work->stream));
    CUDA_MEMCPY3D copy = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = source,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = target,
        .WidthInBytes = nbytes,
        .Height = 1,
        .Depth = 1,
    };
    return graph_add_copy(work->graph, &copy);
}

CUresult work_copy_3d(Work *work, const CUDA_MEMCPY3D *copy)
{
    return work->graph ? graph_add_copy(work->graph, copy)
                       : cu.cuMemcpy3DAsync(copy, stream_handle(work->stream));
}

CUresult work_memset(Work *work, uintptr_t target, uint32_t value, size_t width, size_t count)
{
    if (work->graph) {
        CUDA_MEMSET_NODE_PARAMS fill = {.dst = target,
                                        .value = value,
                                        .elementSize = (unsigned)width,
                                        .width = count,
                                        .height = 1};
        return graph_add_memset(work->graph, &fill);
    }
    uint32_t pattern = value * (width == 1 ? 0x01010101 : width == 2 ? 0x00010001 : 1);
    if (work->may_defer && batch_defer_move(work->stream, target, 0, pattern, width * count))
        return CUDA_SUCCESS;
    CUstream stream = stream_handle(work->stream);
    if (width == 1)
        return cu.cuMemsetD8Async(target, (unsigned char)value, count, stream);
    if (width == 2)
        return cu.cuMemsetD16Async(target, (unsigned short)value, count, stream);
    return cu.cuMemsetD32Async(target, value, count, stream);
}
