#include "runtime/transfer/host_transfer.h"

#include "runtime/memory/holds.h"
#include "runtime/order/commands.h"
#include "runtime/order/wait.h"
#include "runtime/transfer/copy_threads.h"
#include "runtime/transfer/detour.h"
#include "runtime/transfer/staging.h"
#include "runtime/transfer/within_host.h"

/* Up to here the driver puts pageable bytes into the stream itself, and does not wait. */
enum { SMALL_COPY_BYTES = 64 << 10, UPLOAD_BYTES_PER_TICK = 2048 };
/* From here on, asking the driver whether memory is pinned costs less than copying it. */
enum { WORTH_ASKING_BYTES = 8 << 10 };
/* Up to here one DMA and then one shared copy beat both the driver's own path and the ring. */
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
                      const HostSide *host)
{
    void *paused;
    uintptr_t low, high;
    layout_bounds(&host->layout, &low, &high);
    StagedCopy copy = {
        .context = work->device->context,
        .stream = stream_handle(work->stream),
        .device = address,
        .host = host,
        .meets_pin = ranges_next(&allocated_ranges, NULL, low, high - low) != NULL,
        .interrupted = ask_while_paused,
        .argument = &paused,
    };
    paused = blocking_begin();
    StagingOutcome outcome = run(&copy);
    blocking_end(paused);
    if (outcome.interrupted)
        return fail_without_words(FAIL_INTERRUPTED);
    if (outcome.declined)
        return DECLINED;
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

static int upload_contiguous(const Region *target, const HostSide *host, Stream *stream)
{
    size_t nbytes = layout_count(&target->layout) * target->layout.itemsize;
    if (nbytes == 0)
        return 0;
    Work work;
    work_init(&work);
    work.ticks += nbytes <= SMALL_COPY_BYTES ? nbytes / UPLOAD_BYTES_PER_TICK : 0;
    int status = begin_transfer(&work, target, stream);
    if (status == 0)
        status =
            nbytes <= SMALL_COPY_BYTES && !host->conversion
                ? upload_small(&work, target->layout.address, &host->layout, host->swap, nbytes)
                : run_staged(&work, staging_upload, target->layout.address, host);
    if (status == 0)
        holds_overwrite(target->resource, &target->layout);
    return work_end(&work, status);
}

int upload_with_pointers(const Region *target, const Layout *host, size_t swap,
                         const StoredPointer *pointers, size_t count, Stream *stream)
{
    _Static_assert((int)MAX_POINTER_WRITE_BYTES <= (int)SMALL_COPY_BYTES, "it is a small upload");
    const Layout *to = &target->layout;
    size_t nbytes = layout_count(to) * to->itemsize;
    HoldChange change;
    if (holds_prepare_store(&change, target->resource, to->address, pointers, count) < 0)
        return -1;
    Work work;
    work_init(&work);
    work.ticks += nbytes / UPLOAD_BYTES_PER_TICK;
    int status = begin_transfer(&work, target, stream);
    if (status == 0)
        status = upload_small(&work, to->address, host, swap, nbytes);
    if (status == 0)
        holds_apply(&change, target->resource, to);
    holds_abandon(&change);
    return work_end(&work, status);
}

/* Takes `packed` over. */
static int upload_through(Resource *packed, const Region *target, const HostSide *host,
                          Stream *upload_stream, Stream *stream)
{
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    Region between = region_packed(packed, &target->layout, strides);
    int status = upload_contiguous(&between, host, upload_stream);
    if (status == 0)
        status = copy_on_device(target, &between, stream);
    resource_release(packed);
    return status;
}

/* To a packed region, and not while a graph is being recorded. */
__attribute__((noinline)) static int upload_irregular(const Region *target, const HostSide *host,
                                                      Stream *stream)
{
    Sides sides;
    Resource *packed;
    stream = region_stream(target, stream);
    if (detour_if_worthwhile(&packed, &sides, target, host, stream, true) < 0)
        return -1;
    if (packed)
        return upload_through(packed, &sides.region, &sides.host, stream, stream);
    if (host_side_may_overflow(host) && check_upload(host) == DECLINED)
        return DECLINED;
    return upload_contiguous(target, host, stream);
}

static bool is_regular(const HostSide *host)
{
    return !host->conversion && layout_is_contiguous(&host->layout);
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
    HostSide side = {.layout = *host, .swap = swap};
    bool is_direct = is_regular(&side) || graph_being_recorded();
    if ((is_direct ? upload_contiguous : upload_irregular)(&packed, &side, stream) == 0)
        return storage;
    resource_release(storage);
    return NULL;
}

/* On the CPU device a host array can lie in device memory. Staging would overwrite what it has yet
 * to read. */
static inline bool is_copied_by_host(const Region *region, const HostSide *host)
{
    return memory_is_host_visible(region->memory) ||
           (unlikely(driver_is_cpu()) && layouts_may_overlap(&region->layout, &host->layout));
}

/* Managed memory that any thread's kernel can put out of the host's reach. It is then copied as
 * device memory is, unless the host's array lies in it too. */
static bool is_left_to_device(const Region *region, const HostSide *host)
{
    return region->memory == MEMORY_MANAGED && has_exclusive_managed(region->resource->device) &&
           !layouts_may_overlap(&region->layout, &host->layout);
}

static Region as_device_memory(const Region *region)
{
    return (Region){region->resource, MEMORY_DEVICE, region->layout};
}

static int download_within_host(const HostSide *host, const Region *source)
{
    if (!is_left_to_device(source, host))
        return copy_within_host(source, host, false);
    Region on_device = as_device_memory(source);
    return wait_for_resource(source->resource) < 0 ? -1 : copy_to_host(host, &on_device, NULL);
}

static int upload_within_host(const Region *target, const HostSide *host)
{
    if (is_left_to_device(target, host)) {
        Region on_device = as_device_memory(target);
        int status =
            wait_for_resource(target->resource) < 0 ? -1 : copy_from_host(&on_device, host, NULL);
        return status ? status : wait_for_resource(target->resource);
    }
    int status = copy_within_host(target, host, true);
    if (status == 0)
        holds_overwrite(target->resource, &target->layout);
    return status;
}

/* To a strided region, or to any while a graph is being recorded. */
__attribute__((noinline)) static int upload_indirectly(const Region *target, const HostSide *host,
                                                       Stream *stream)
{
    Sides sides;
    if (!layout_is_contiguous(&target->layout) && sides_in_host_order(&sides, target, host))
        return copy_from_host(&sides.region, &sides.host, stream);
    bool records = graph_being_recorded();
    if (memory_is_host_visible(target->memory) && !records)
        return upload_within_host(target, host);
    stream = region_stream(target, stream);
    Resource *packed = allocate_packed(target->resource->device, &target->layout, stream);
    return packed ? upload_through(packed, target, host, records ? NULL : stream, stream) : -1;
}

int copy_from_host(const Region *target, const HostSide *host, Stream *stream)
{
    if (unlikely(!layout_is_contiguous(&target->layout) || graph_being_recorded()))
        return upload_indirectly(target, host, stream);
    if (unlikely(is_copied_by_host(target, host)))
        return upload_within_host(target, host);
    return likely(is_regular(host)) ? upload_contiguous(target, host, stream)
                                    : upload_irregular(target, host, stream);
}

/* `*slot` is NULL where no memory can be pinned. */
static int take_read_slot(Device *device, Resource **slot)
{
    if (!device->read_slot_count)
        return storage_pin_if_possible(slot, device, READ_SLOT_BYTES);
    *slot = device->read_slots[--device->read_slot_count];
    return 0;
}

/* Ends the work, and takes its bytes from `slot` with helpers that have come meanwhile. */
__attribute__((noinline)) static int end_and_share(Work *work, int status, const HostSide *host,
                                                   Resource *slot)
{
    HostPass pass;
    SharedPass shared;
    host_pass_init(&pass, host, false);
    shared_pass_begin(&shared, &pass, (void *)slot->address);
    status = work_end(work, status);
    return shared_pass_end(&shared, status == 0) ? DECLINED : status;
}

/* Through pinned memory, since a copy to pageable memory would block in the driver. Takes `slot`
 * over. */
static int download_small(const HostSide *host, const Region *source, Stream *stream,
                          Resource *slot, size_t nbytes)
{
    Device *device = source->resource->device;
    Work work;
    work_init(&work);
    work.host_reads = true;
    int status = work_add(&work, slot) < 0 ? -1 : begin_transfer(&work, source, stream);
    if (status == 0)
        status = DRIVER(device, cuMemcpyDtoHAsync, (void *)slot->address, source->layout.address,
                        nbytes, stream_handle(work.stream));
    if (nbytes > SMALL_COPY_BYTES || host->conversion)
        status = end_and_share(&work, status, host, slot);
    else if ((status = work_end(&work, status)) == 0)
        host_scatter(&host->layout, (void *)slot->address, host->swap);
    if (status >= 0 && device->read_slot_count < SPARE_READ_SLOTS)
        device->read_slots[device->read_slot_count++] = slot;
    else
        resource_release(slot);
    return status;
}

static int download_large(const HostSide *host, const Region *source, Stream *stream)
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
        status = run_staged(&work, staging_download, source->layout.address, host);
    /* It has arrived, so it leaves no use behind. */
    work.begun &= status != 0;
    return work_end(&work, status);
}

static int download_contiguous(const HostSide *host, const Region *source, Stream *stream)
{
    Resource *resource = source->resource;
    size_t nbytes = layout_count(&source->layout) * source->layout.itemsize;
    int through_slot = nbytes > READ_SLOT_BYTES ? 0
                       : nbytes <= SMALL_COPY_BYTES || host->conversion
                           ? 1
                           : is_pageable(resource->device, &host->layout);
    if (through_slot <= 0)
        return through_slot < 0 ? -1 : download_large(host, source, stream);
    /* The download itself follows the default stream. */
    resource_share(resource, holds_base(resource)->sharing);
    if (resource->sharing > SHARED_ON_DEFAULT_STREAM && wait_for_resource(resource) < 0)
        return -1;
    Resource *slot;
    if (take_read_slot(resource->device, &slot) < 0)
        return -1;
    return slot ? download_small(host, source, stream, slot, nbytes)
                : download_large(host, source, stream);
}

/* Values that may not fit cross the link twice, which is faster than keeping them on the host. */
static int check_and_download(const HostSide *host, const Region *source, Stream *stream)
{
    HostSide checking = *host;
    checking.only_checks = true;
    int status = host_side_may_overflow(host) ? download_contiguous(&checking, source, stream) : 0;
    return status ? status : download_contiguous(host, source, stream);
}

/* Takes `packed` over. */
static int download_through(Resource *packed, const HostSide *host, const Region *source,
                            Stream *stream)
{
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    Region between = region_packed(packed, &source->layout, strides);
    int status = copy_on_device(&between, source, stream);
    if (status == 0)
        status = check_and_download(host, &between, stream);
    resource_release(packed);
    return status;
}

__attribute__((noinline)) static int download_irregular(const HostSide *host, const Region *source,
                                                        Stream *stream)
{
    Sides sides;
    Resource *packed;
    bool is_packed = layout_is_contiguous(&source->layout);
    if (!is_packed && sides_in_host_order(&sides, source, host))
        return copy_to_host(&sides.host, &sides.region, stream);
    if (is_copied_by_host(source, host))
        return download_within_host(host, source);
    if (!is_packed && wait_for_resource(source->resource) < 0)
        return -1;
    Stream *chosen = region_stream(source, stream);
    if (!is_packed) {
        packed = allocate_packed(source->resource->device, &source->layout, chosen);
        return packed ? download_through(packed, host, source, chosen) : -1;
    }
    if (detour_if_worthwhile(&packed, &sides, source, host, chosen, false) < 0)
        return -1;
    if (!packed)
        return check_and_download(host, source, stream);
    if (wait_for_resource(source->resource) == 0)
        return download_through(packed, &sides.host, &sides.region, chosen);
    resource_release(packed);
    return -1;
}

int copy_to_host(const HostSide *host, const Region *source, Stream *stream)
{
    if (layout_count(&source->layout) * source->layout.itemsize == 0)
        return wait_for_resource(source->resource);
    return is_regular(host) && layout_is_contiguous(&source->layout) &&
                   !is_copied_by_host(source, host)
               ? download_contiguous(host, source, stream)
               : download_irregular(host, source, stream);
}
