#include "runtime/transfer/host_transfer.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/memory/holds.h"
#include "runtime/order/commands.h"
#include "runtime/order/wait.h"
#include "runtime/transfer/host_copy.h"
#include "runtime/transfer/staging.h"

/* Up to here the driver puts pageable bytes into the stream itself, and does not wait. */
enum { SMALL_COPY_BYTES = 64 << 10, UPLOAD_BYTES_PER_TICK = 2048 };
/* From here on, asking the driver whether memory is pinned costs less than copying it. */
enum { WORTH_ASKING_BYTES = 8 << 10 };
/* Up to here one DMA and one copy beat both the driver's own path and waking threads. */
enum { READ_SLOT_BYTES = 1 << 20 };

static bool ask_while_paused(void *argument)
{
    void **paused = argument;
    blocking_end(*paused);
    bool interrupted = is_interrupted();
    *paused = blocking_begin();
    return interrupted;
}

static int run_staged(Work *work, StagingOutcome (*run)(const StagedCopy *), uintptr_t address,
                      const Layout *host, size_t swap)
{
    void *paused;
    StagedCopy copy = {
        .context = work->device->context,
        .stream = stream_handle(work->stream),
        .device = address,
        .host = *host,
        .swap = swap,
        .interrupted = ask_while_paused,
        .argument = &paused,
    };
    paused = blocking_begin();
    StagingOutcome outcome = run(&copy);
    blocking_end(paused);
    if (outcome.interrupted)
        return fail_without_words(FAIL_INTERRUPTED);
    if (outcome.code != CUDA_SUCCESS && !outcome.call)
        return fail_without_words(FAIL_HOST_MEMORY);
    return check_driver(work->device, outcome.code, outcome.call);
}

static int begin_transfer(Work *work, const Region *region, Stream *stream)
{
    work->runs_now = true;
    if (work_add(work, region->resource) < 0 ||
        work_begin(work, region->resource->device, stream) < 0)
        return -1;
    return work->captured
               ? fail_call(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a copy to or from the host")
               : 0;
}

/* 1 if it is ordinary memory, 0 if pinned or managed, -1 on error. */
static int is_pageable(Device *device, const Layout *host)
{
    Whereabouts whereabouts;
    return storage_locate(device, host->address, &whereabouts) < 0 ? -1 : !whereabouts.device;
}

static int upload_small(Work *work, uintptr_t address, const Layout *host, size_t swap,
                        size_t nbytes)
{
    /* The source may be pinned, which the driver would read later. The lock guards this. */
    static _Alignas(64) unsigned char pageable[SMALL_COPY_BYTES];
    int as_it_is = nbytes >= WORTH_ASKING_BYTES && !swap && layout_is_contiguous(host)
                       ? is_pageable(work->device, host)
                       : 0;
    if (as_it_is < 0)
        return -1;
    if (!as_it_is)
        host_gather(pageable, host, swap);
    const void *bytes = as_it_is ? (const void *)host->address : pageable;
    return check_driver(work->device, work_write(work, address, bytes, nbytes),
                        "cuMemcpyHtoDAsync");
}

static int upload_contiguous(const Region *target, const Layout *host, size_t swap, Stream *stream)
{
    size_t nbytes = layout_count(host) * host->itemsize;
    if (nbytes == 0)
        return 0;
    Work work;
    work_init(&work);
    work.ticks += nbytes <= SMALL_COPY_BYTES ? nbytes / UPLOAD_BYTES_PER_TICK : 0;
    int status = begin_transfer(&work, target, stream);
    if (status == 0)
        status = nbytes <= SMALL_COPY_BYTES
                     ? upload_small(&work, target->layout.address, host, swap, nbytes)
                     : run_staged(&work, staging_upload, target->layout.address, host, swap);
    if (status == 0)
        holds_overwrite(target->resource, &target->layout);
    return work_end(&work, status);
}

Resource *upload_packed(Device *device, const Layout *host, size_t swap, Stream *stream)
{
    if (graph_being_recorded())
        stream = NULL;
    Resource *storage = allocate_packed(device, host, stream);
    if (!storage)
        return NULL;
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    Region packed = region_packed(storage, host, strides);
    if (upload_contiguous(&packed, host, swap, stream) == 0)
        return storage;
    resource_release(storage);
    return NULL;
}

/* For pinned and managed memory, which the host reaches itself once the work on it is over. */
static int copy_within_host(const Layout *target, const Layout *source, size_t swap,
                            Resource *shared)
{
    size_t nbytes = layout_count(source) * source->itemsize;
    if (wait_for_resource(shared) < 0)
        return -1;
    if (nbytes == 0)
        return 0;
    bool apart = !layouts_may_overlap(target, source);
    bool gathers = apart && layout_is_contiguous(target),
         scatters = apart && layout_is_contiguous(source);
    void *packed = gathers || scatters ? NULL : allocate(nbytes);
    if (!gathers && !scatters && !packed)
        return -1;
    bool is_long = nbytes > LOCKED_HOST_COPY_BYTES;
    void *paused = is_long ? blocking_begin() : NULL;
    if (packed) {
        host_gather(packed, source, swap);
        host_scatter(target, packed, 0);
    } else if (gathers)
        host_gather((void *)target->address, source, swap);
    else
        host_scatter(target, (void *)source->address, swap);
    if (is_long)
        blocking_end(paused);
    free(packed);
    return 0;
}

/* Between two column-major arrays of one shape, a plain copy serves. */
__attribute__((noinline)) static bool are_both_column_major(const Layout *device,
                                                            const Layout *host)
{
    Dimensions dimensions[2];
    Layout ours = layout_transposed(device, &dimensions[0]),
           theirs = layout_transposed(host, &dimensions[1]);
    return ours.ndim == theirs.ndim &&
           memcmp(ours.shape, theirs.shape, (size_t)ours.ndim * sizeof *ours.shape) == 0 &&
           layout_is_contiguous(&ours) && layout_is_contiguous(&theirs);
}

/* `uploads` from `host`, or else downloads to it. */
__attribute__((noinline)) static int copy_transposed(const Region *region, const Layout *host,
                                                     size_t swap, Stream *stream, bool uploads)
{
    Dimensions dimensions[2];
    Region device = {region->resource, region->memory,
                     layout_transposed(&region->layout, &dimensions[0])};
    Layout own = layout_transposed(host, &dimensions[1]);
    return uploads ? copy_from_host(&device, &own, swap, stream)
                   : copy_to_host(&own, swap, &device, stream);
}

int copy_from_host(const Region *target, const Layout *host, size_t swap, Stream *stream)
{
    if (memory_is_host_visible(target->memory) && !graph_being_recorded()) {
        if (copy_within_host(&target->layout, host, swap, target->resource) < 0)
            return -1;
        holds_overwrite(target->resource, &target->layout);
        return 0;
    }
    if (layout_is_contiguous(&target->layout) && !graph_being_recorded())
        return upload_contiguous(target, host, swap, stream);
    if (!layout_is_contiguous(&target->layout) && are_both_column_major(&target->layout, host))
        return copy_transposed(target, host, swap, stream, true);
    stream = region_stream(target, stream);
    Resource *storage = upload_packed(target->resource->device, host, swap, stream);
    if (!storage)
        return -1;
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    Region packed = region_packed(storage, &target->layout, strides);
    int status = copy_on_device(target, &packed, stream);
    resource_release(storage);
    return status;
}

static Resource *take_read_slot(Device *device)
{
    if (device->read_slot_count)
        return device->read_slots[--device->read_slot_count];
    Resource *slot = storage_allocate(device, device->legacy, MEMORY_PINNED, READ_SLOT_BYTES);
    if (slot)
        storage_uncount(slot);
    return slot;
}

/* Through pinned memory, since a copy to pageable memory would block in the driver. */
static int download_small(const Layout *host, size_t swap, const Region *source, Stream *stream,
                          size_t nbytes)
{
    Device *device = source->resource->device;
    Resource *slot = take_read_slot(device);
    if (!slot)
        return -1;
    Work work;
    work_init(&work);
    work.host_reads = true;
    int status = work_add(&work, slot) < 0 ? -1 : begin_transfer(&work, source, stream);
    if (status == 0)
        status = DRIVER(device, cuMemcpyDtoHAsync, (void *)slot->address, source->layout.address,
                        nbytes, stream_handle(work.stream));
    status = work_end(&work, status);
    if (status == 0)
        host_scatter(host, (void *)slot->address, swap);
    if (status == 0 && device->read_slot_count < SPARE_READ_SLOTS)
        device->read_slots[device->read_slot_count++] = slot;
    else
        resource_release(slot);
    return status;
}

static int download_large(const Layout *host, size_t swap, const Region *source, Stream *stream)
{
    /* Waiting first leaves the array alone after a fault, and keeps the staging chunks free. */
    if (wait_for_resource(source->resource) < 0)
        return -1;
    Work work;
    work_init(&work);
    int status = begin_transfer(&work, source, stream);
    if (status == 0 && work.stream->completed < work.stream->queued)
        status = wait_for_tick(work.stream, work.stream->queued);
    if (status == 0)
        status = run_staged(&work, staging_download, source->layout.address, host, swap);
    /* It has arrived, so it leaves no use behind. */
    work.begun &= status < 0;
    return work_end(&work, status);
}

int copy_to_host(const Layout *host, size_t swap, const Region *source, Stream *stream)
{
    size_t nbytes = layout_count(host) * host->itemsize;
    Resource *resource = source->resource;
    if (nbytes == 0)
        return wait_for_resource(resource);
    if (memory_is_host_visible(source->memory))
        return copy_within_host(host, &source->layout, swap, resource);
    if (layout_is_contiguous(&source->layout)) {
        int through_slot = nbytes <= SMALL_COPY_BYTES  ? 1
                           : nbytes <= READ_SLOT_BYTES ? is_pageable(resource->device, host)
                                                       : 0;
        if (through_slot <= 0)
            return through_slot < 0 ? -1 : download_large(host, swap, source, stream);
        /* The download itself follows the default stream. */
        resource_share(resource, holds_base(resource)->sharing);
        if (resource->sharing > SHARED_ON_DEFAULT_STREAM && wait_for_resource(resource) < 0)
            return -1;
        return download_small(host, swap, source, stream, nbytes);
    }
    if (are_both_column_major(&source->layout, host))
        return copy_transposed(source, host, swap, stream, false);
    stream = region_stream(source, stream);
    Resource *storage = wait_for_resource(resource) < 0
                            ? NULL
                            : allocate_packed(resource->device, &source->layout, stream);
    if (!storage)
        return -1;
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    Region packed = region_packed(storage, &source->layout, strides);
    int status = copy_on_device(&packed, source, stream);
    if (status == 0)
        status = copy_to_host(host, swap, &packed, stream);
    resource_release(storage);
    return status;
}
