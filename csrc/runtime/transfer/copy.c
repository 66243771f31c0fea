#include "runtime/transfer/copy.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/memory/holds.h"
#include "runtime/order/commands.h"

Resource *allocate_packed(Device *device, const Layout *like, Stream *stream)
{
    if (!stream || stream->device != device || graph_being_recorded())
        stream = device->legacy;
    return storage_allocate(device, stream, MEMORY_DEVICE, layout_count(like) * like->itemsize);
}

Stream *region_stream(const Region *region, Stream *stream)
{
    if (stream)
        return stream;
    return region->resource->producer ? region->resource->producer
                                      : region->resource->device->legacy;
}

/* Loading waits for the kernels that are running. If two threads race, both modules stay. */
static int load_copy_kernel(Device *device, int kernel)
{
    const char *ptx = device_copy_ptx(kernel);
    CUmodule module = NULL;
    for (int other = 0; other < DEVICE_COPY_MAX_KERNELS && !module; other++)
        if (device->copy_modules[other] && device_copy_ptx(other) == ptx)
            module = device->copy_modules[other];
    CUfunction function = NULL;
    void *paused = blocking_begin();
    CUresult code = module ? CUDA_SUCCESS : cu.cuModuleLoadData(&module, ptx);
    bool loaded = code == CUDA_SUCCESS;
    if (loaded)
        code = cu.cuModuleGetFunction(&function, module, device_copy_kernel_name(kernel));
    blocking_end(paused);
    if (loaded)
        device->copy_modules[kernel] = module;
    if (code == CUDA_SUCCESS)
        device->copy_kernels[kernel] = function;
    return check_driver(device, code, loaded ? "cuModuleGetFunction" : "cuModuleLoadData");
}

bool try_load_copy_kernel(Device *device, int kernel)
{
    CUcontext previous;
    if (device_try_enter(device, &previous) != CUDA_SUCCESS)
        return false;
    if (!device->pending.code && load_copy_kernel(device, kernel) < 0)
        free(error_take().message);
    device_leave(device, previous);
    return device->copy_kernels[kernel] != NULL;
}

static int run_plan(Work *work, DeviceCopyPlan *plan)
{
    Device *device = work->device;
    if (!device->copy_kernels[plan->kernel]) {
        work->may_defer = false; /* what that rests on can change without the lock */
        if (load_copy_kernel(device, plan->kernel) < 0)
            return -1;
    }
    LaunchShape shape = {
        .grid = {plan->grid[0], plan->grid[1], plan->grid[2]},
        .block = {plan->block[0], plan->block[1], plan->block[2]},
    };
    PackedArguments arguments = {(void *[]){plan->parameter}, 1, sizeof plan->parameter};
    CUresult code = work_launch(work, device->copy_kernels[plan->kernel], &shape, &arguments);
    return check_driver(device, code, "a strided copy");
}

static bool is_reachable(const Region *region, const Device *device)
{
    return memory_is_host_visible(region->memory) || region->resource->device == device;
}

static int queue_copy(Work *work, const Region *target, const Region *source)
{
    const Layout *to = &target->layout, *from = &source->layout;
    size_t nbytes = layout_count(to) * to->itemsize;
    if (!is_reachable(target, work->device) || !is_reachable(source, work->device)) {
        if (work->graph)
            return fail(FAIL_VALUE, "a copy between two devices cannot be captured in a graph");
        return DRIVER(work->device, cuMemcpyPeerAsync, to->address,
                      target->resource->device->context, from->address,
                      source->resource->device->context, nbytes, stream_handle(work->stream));
    }
    /* The driver copies between two host addresses on the calling thread. */
    bool on_host = target->memory == MEMORY_PINNED && source->memory == MEMORY_PINNED;
    if (!on_host && layout_is_contiguous(to) && layout_is_contiguous(from))
        return check_driver(work->device, work_copy(work, to->address, from->address, nbytes),
                            "a copy");
    DeviceCopyPlan plan;
    device_copy_plan(&plan, to, from);
    return run_plan(work, &plan);
}

static int copy_directly(const Region *target, const Region *source, Device *device, Stream *stream)
{
    Work work;
    HoldChange change = {0};
    work_init(&work);
    int status = work_add(&work, target->resource) < 0 ? -1 : work_add(&work, source->resource);
    if (status == 0)
        status = work_begin(&work, device, stream);
    if (status == 0 && work.graph)
        status = graph_note_write(work.graph, target->resource, &target->layout, source->resource,
                                  &source->layout);
    else if (status == 0)
        status = holds_prepare_copy(&change, target->resource, &target->layout, source->resource,
                                    &source->layout);
    if (status == 0)
        status = queue_copy(&work, target, source);
    if (status == 0 && !work.graph)
        holds_apply(&change, target->resource, &target->layout);
    holds_abandon(&change);
    target->resource->has_bare_address |= source->resource->has_bare_address;
    return work_end(&work, status);
}

static Stream *stream_if_on(Stream *stream, const Device *device)
{
    return stream && stream->device == device ? stream : NULL;
}

/* Copies to or from contiguous memory on `device`, and then the rest of the way. */
static int copy_through(Device *device, const Region *target, const Region *source, Stream *stream,
                        Stream *first, Stream *second)
{
    Resource *storage = allocate_packed(device, &target->layout, stream);
    if (!storage)
        return -1;
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    Region packed = region_packed(storage, &target->layout, strides);
    int status = copy_on_device(&packed, source, first);
    if (status == 0)
        status = copy_on_device(target, &packed, second);
    resource_release(storage);
    return status;
}

static Device *device_for_copy(const Region *target, const Region *source, const Stream *stream)
{
    /* Host-visible memory goes with the other side, so that only device memory is ever out of
     * reach. */
    const Region *first = memory_is_host_visible(target->memory) ? source : target;
    const Region *second = memory_is_host_visible(source->memory) ? first : source;
    if (stream && (is_reachable(first, stream->device) || is_reachable(second, stream->device)))
        return stream->device;
    return first->resource->device;
}

int copy_on_device(const Region *target, const Region *source, Stream *stream)
{
    if (layout_count(&target->layout) == 0)
        return 0;
    Device *device = device_for_copy(target, source, stream);
    if (!is_reachable(target, device) || !is_reachable(source, device)) {
        /* Only contiguous memory crosses between devices; each side packs or unpacks on its own. */
        Device *to = target->resource->device, *from = source->resource->device;
        if (!layout_is_contiguous(&source->layout))
            return copy_through(from, target, source, stream, stream_if_on(stream, from), stream);
        if (!layout_is_contiguous(&target->layout))
            return copy_through(to, target, source, stream, stream, stream_if_on(stream, to));
    } else if (layouts_may_overlap(&target->layout, &source->layout)) {
        Stream *chosen = stream_if_on(region_stream(target, stream), device);
        return copy_through(device, target, source, chosen, chosen, chosen);
    }
    return copy_directly(target, source, device, stream);
}

/* The narrowest width, of those that the driver can set, in which `item` repeats; 0 if none. */
static size_t memset_width(const unsigned char *item, size_t itemsize, uintptr_t address)
{
    for (size_t width = 1; width <= 4; width *= 2)
        if (itemsize % width == 0 && address % width == 0 &&
            memcmp(item, item + width, itemsize - width) == 0)
            return width;
    return 0;
}

static int queue_fill(Work *work, const Layout *target, const void *item)
{
    size_t width =
        layout_is_contiguous(target) ? memset_width(item, target->itemsize, target->address) : 0;
    if (width) {
        uint32_t value = 0;
        memcpy(&value, item, width);
        size_t count = layout_count(target) * target->itemsize / width;
        return check_driver(work->device, work_memset(work, target->address, value, width, count),
                            "a fill");
    }
    DeviceCopyPlan plan;
    device_fill_plan(&plan, target, item);
    return run_plan(work, &plan);
}

int fill_on_device(const Region *target, const void *item, Stream *stream)
{
    if (layout_count(&target->layout) == 0)
        return 0;
    Work work;
    work_init(&work);
    int status = work_add(&work, target->resource);
    if (status == 0)
        status = work_begin(&work, device_for_copy(target, target, stream), stream);
    if (status == 0 && work.graph)
        status = graph_note_write(work.graph, target->resource, &target->layout, NULL, NULL);
    if (status == 0)
        status = queue_fill(&work, &target->layout, item);
    if (status == 0 && !work.graph)
        holds_overwrite(target->resource, &target->layout);
    return work_end(&work, status);
}
