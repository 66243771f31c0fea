#include "runtime/work.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/foreign_capture.h"
#include "runtime/graph.h"
#include "runtime/holds.h"
#include "runtime/wait.h"

/* The driver's queue holds about 1,024 launches and then blocks, where we would hold the host's
 * lock. So every CHECK_TICKS we look, and wait until at most QUEUE_TICKS are left. */
enum { CHECK_TICKS = 256, QUEUE_TICKS = 512 };
/* Arrays that only queued work keeps alive must not exhaust their library's memory. */
static const size_t MAX_RETIRED_BYTES = (size_t)1 << 30;

int work_grow(Work *work)
{
    Resource **resources = allocate(2 * work->capacity * sizeof(Resource *));
    if (!resources)
        return -1;
    memcpy(resources, work->resources, work->count * sizeof(Resource *));
    if (work->resources != work->inline_resources)
        free(work->resources);
    work->resources = resources;
    work->capacity *= 2;
    return 0;
}

Stream *work_default_stream(const Work *work, Device *device)
{
    for (size_t i = 0; work->has_producers && i < work->count; i++) {
        Stream *producer = work->resources[i]->producer;
        if (producer && producer->device == device)
            return producer;
    }
    return device->legacy;
}

static int add_held_resources(Work *work)
{
    bool any = false;
    for (size_t i = 0; i < work->count; i++)
        any |= work->resources[i]->holds != NULL;
    if (!any)
        return 0;
    uint64_t seen = resource_new_visit();
    for (size_t i = 0; i < work->count; i++)
        work->resources[i]->visit = seen;
    for (size_t i = 0; i < work->count; i++) {
        const Holds *holds = work->resources[i]->holds;
        for (size_t h = 0; holds && h < holds->count; h++) {
            Resource *target = holds->items[h].target;
            if (target->visit != seen && work_add(work, target) < 0)
                return -1;
            target->visit = seen;
        }
    }
    return 0;
}

static bool keeps_too_much_alive(const Stream *stream)
{
    size_t nbytes = 0;
    for (const Resource *dead = stream->retired; dead; dead = dead->next)
        if (!dead->owner || host_is_last_owner(dead->owner))
            nbytes += dead->nbytes;
    return nbytes > MAX_RETIRED_BYTES;
}

static int limit_queue(Stream *stream)
{
    if (stream->retired_weight > MAX_RETIRED_BYTES && keeps_too_much_alive(stream) &&
        wait_for_tick(stream, stream->queued - 1) < 0)
        return -1;
    if (stream->queued - stream->checkpoint < CHECK_TICKS)
        return 0;
    stream->checkpoint = stream->queued;
    stream_poll(stream);
    if (stream->queued - stream->completed > QUEUE_TICKS)
        return wait_for_tick(stream, stream->queued - QUEUE_TICKS);
    resources_reap(stream->device);
    return 0;
}

static bool either_is_legacy(const Stream *a, const Stream *b)
{
    return a->kind == STREAM_LEGACY || b->kind == STREAM_LEGACY;
}

/* Each call wraps a foreign array anew, so its earlier uses are found among the dead,
 * by address. */
static int follow_earlier_wrappers(Stream *stream, const Resource *resource)
{
    for (Stream *other = resource->device->streams; other; other = other->next) {
        if (other == stream || !either_is_legacy(stream, other))
            continue;
        for (const Resource *dead = other->retired; dead; dead = dead->next)
            if (dead->address < resource->address + resource->nbytes &&
                resource->address < dead->address + dead->nbytes &&
                stream_follow(stream, other, dead->uses[0].tick) < 0)
                return -1;
    }
    return 0;
}

static int follow_uses(const Work *work, const Resource *resource)
{
    Stream *stream = work->stream;
    bool first_use = true;
    for (int i = 0; i < resource->use_count; i++)
        first_use &= resource->uses[i].stream != stream;
    for (int i = 0; i < resource->use_count; i++) {
        const Use *use = &resource->uses[i];
        if ((work->host_reads || either_is_legacy(stream, use->stream) ||
             (use->creates && first_use)) &&
            stream_follow(stream, use->stream, use->tick) < 0)
            return -1;
    }
    return 0;
}

static int order_after(const Work *work, const Resource *resource)
{
    Stream *stream = work->stream;
    if (resource->device->lost)
        return device_raise_trouble(resource->device);
    bool only_here = resource->use_count == 1 && resource->uses[0].stream == stream;
    if (!only_here && follow_uses(work, resource) < 0)
        return -1;
    if (resource->producer)
        return stream_follow_all(stream, resource->producer) < 0
                   ? -1
                   : follow_earlier_wrappers(stream, resource);
    /* Another library may have used the memory on the default stream. */
    if (resource->escaped && resource->address)
        return stream_follow_all(stream, resource->device->legacy);
    return 0;
}

static int begin_recording(Work *work)
{
    if (work->graph->base.device != work->device)
        return fail(FAIL_VALUE,
                    "the graph being captured is for device %d, and this work for device %d",
                    work->graph->base.device->ordinal, work->device->ordinal);
    return graph_keep(work->graph, work->resources, work->count);
}

int work_begin(Work *work, Device *device, Stream *stream)
{
    if (device_enter(device, &work->previous) < 0)
        return -1;
    work->entered = true;
    work->device = device;
    work->graph = work->runs_now ? NULL : graph_being_recorded();
    if (work->graph)
        return begin_recording(work);
    if (!stream)
        stream = work_default_stream(work, device);
    if (stream->device->lost)
        return device_raise_trouble(stream->device);
    if (stream->device != device)
        return fail(FAIL_VALUE, "the stream belongs to device %d, and this work runs on device %d",
                    stream->device->ordinal, device->ordinal);
    work->stream = stream_retain(stream);
    work->captured = stream->shared && stream_is_captured(stream);
    if (!work->captured && limit_queue(stream) < 0)
        return -1;
    if (work->runs_code && add_held_resources(work) < 0)
        return -1;
    if (work->captured)
        return foreign_capture_keep(stream, work->resources, work->count);
    for (size_t i = 0; i < work->count; i++)
        if (order_after(work, work->resources[i]) < 0)
            return -1;
    work->begun = true;
    return 0;
}

/* The libraries of foreign arrays go on using them on their own streams. */
static int lead_producers(const Work *work)
{
    for (size_t i = 0; i < work->count; i++) {
        Stream *producer = work->resources[i]->producer;
        if (producer && stream_follow(producer, work->stream, work->tick) < 0)
            return -1;
    }
    return 0;
}

int work_end(Work *work, int status)
{
    if (work->begun) {
        work->tick = stream_tick(work->stream);
        for (size_t i = 0; i < work->count; i++)
            resource_stamp(work->resources[i], work->stream, work->tick);
        if (work->has_producers && status == 0)
            status = lead_producers(work);
    }
    if (work->entered)
        device_leave(work->device, work->previous);
    if (work->begun && status == 0 && (work->host_reads || work->waits))
        status = wait_for_tick(work->stream, work->tick);
    stream_release(work->stream);
    for (size_t i = 0; i < work->count; i++)
        resource_release(work->resources[i]);
    if (work->resources != work->inline_resources)
        free(work->resources);
    return status;
}

/* Whether ordering a foreign array after its library and its earlier wrappers takes nothing. */
static bool is_only_here(const Stream *stream, const Resource *resource)
{
    for (const Stream *other = stream->device->streams; other; other = other->next)
        if (other != stream && other->retired)
            return false;
    return resource->producer == stream;
}

bool work_is_routine(const Stream *stream, Resource *const *resources, size_t count)
{
    if (stream->shared || stream->queued - stream->checkpoint >= CHECK_TICKS ||
        stream->retired_weight > MAX_RETIRED_BYTES || graph_being_recorded())
        return false;
    for (size_t i = 0; i < count; i++) {
        const Resource *resource = resources[i];
        if (resource->use_count != 1 || resource->uses[0].stream != stream ||
            resource->device != stream->device || resource->holds ||
            (resource->producer && !is_only_here(stream, resource)) ||
            (resource->escaped && stream->kind != STREAM_LEGACY))
            return false;
    }
    return true;
}

void work_note_routine(Stream *stream, Resource *const *resources, size_t count)
{
    uint64_t tick = ++stream->queued;
    for (size_t i = 0; i < count; i++)
        resources[i]->uses[0].tick = tick;
}

CUresult stream_launch(Stream *stream, CUfunction function, const LaunchShape *shape,
                       void **parameters)
{
    return cu.cuLaunchKernel(function, (unsigned)shape->grid[0], (unsigned)shape->grid[1],
                             (unsigned)shape->grid[2], (unsigned)shape->block[0],
                             (unsigned)shape->block[1], (unsigned)shape->block[2],
                             (unsigned)shape->shared, stream->handle, parameters, NULL);
}

static CUresult launch_with_attributes(Work *work, CUfunction function, const LaunchShape *shape,
                                       void **parameters)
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
        return graph_add_launch(work->graph, function, &config, parameters);
    config.hStream = work->stream->handle;
    return cu.cuLaunchKernelEx(&config, function, parameters, NULL);
}

CUresult work_launch(Work *work, CUfunction function, const LaunchShape *shape, void **parameters)
{
    if (work->graph || shape->cooperative || shape->cluster[0])
        return launch_with_attributes(work, function, shape, parameters);
    return stream_launch(work->stream, function, shape, parameters);
}

CUresult work_copy(Work *work, uintptr_t target, uintptr_t source, size_t nbytes)
{
    if (!work->graph)
        return cu.cuMemcpyAsync(target, source, nbytes, work->stream->handle);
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
                       : cu.cuMemcpy3DAsync(copy, work->stream->handle);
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
    CUstream stream = work->stream->handle;
    if (width == 1)
        return cu.cuMemsetD8Async(target, (unsigned char)value, count, stream);
    if (width == 2)
        return cu.cuMemsetD16Async(target, (unsigned short)value, count, stream);
    return cu.cuMemsetD32Async(target, value, count, stream);
}
