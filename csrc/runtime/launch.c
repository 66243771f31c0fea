#include "runtime/launch.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/batch/batch.h"
#include "runtime/launch_limits.h"
#include "runtime/memory/lease.h"
#include "runtime/order/commands.h"
#include "runtime/order/wait.h"
#include "runtime/output.h"
#include "runtime/transfer/host_copy.h"
#include "runtime/transfer/host_transfer.h"

enum { PARAMETER_BYTES_PER_TICK = 256 };

__attribute__((noinline)) static int upload_hosts(HostArgument *hosts, Work *work, Stream *stream,
                                                  Device *device)
{
    for (HostArgument *host = hosts; host; host = host->next) {
        HostArgument *source = host->alias ? host->alias : host;
        if (layout_count(&host->layout) == 0)
            continue;
        if (!source->uploaded) {
            if (wait_for_host_array(&source->layout) < 0)
                return -1;
            source->uploaded = upload_packed(device, &source->layout, source->swap, stream);
            if (work_add(work, source->uploaded) < 0)
                return -1;
        }
        memcpy(host->slot, &source->uploaded->address, sizeof(uintptr_t));
    }
    return 0;
}

static int compare_upload(HostArgument *host, const Region *packed, Stream *stream)
{
    const Layout *own = &host->layout;
    size_t nbytes = layout_count(own) * own->itemsize;
    bool is_packed = layout_is_contiguous(own);
    char *copies = allocate(is_packed ? nbytes : 2 * nbytes);
    if (!copies)
        return -1;
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    Layout download = layout_packed((uintptr_t)copies, own, strides);
    int status = copy_to_host(&(HostSide){download, .swap = host->swap}, packed, stream);
    bool is_long = nbytes > LOCKED_HOST_COPY_BYTES;
    void *paused = is_long ? blocking_begin() : NULL;
    if (status == 0 && !is_packed)
        host_gather(copies + nbytes, own, 0);
    host->lost_writes =
        status == 0 &&
        memcmp(copies, is_packed ? (char *)own->address : copies + nbytes, nbytes) != 0;
    if (is_long)
        blocking_end(paused);
    free(copies);
    return status;
}

__attribute__((noinline)) static int finish_hosts(HostArgument *hosts, Stream *stream, int status)
{
    for (HostArgument *host = hosts; host; host = host->next) {
        if (!host->uploaded)
            continue;
        ptrdiff_t strides[LAYOUT_MAX_DIMS];
        Region packed = region_packed(host->uploaded, &host->layout, strides);
        if (status == 0 && host->copies_back)
            status = copy_to_host(&(HostSide){host->layout, .swap = host->swap}, &packed, stream);
        if (status == 0 && host->is_watched)
            status = compare_upload(host, &packed, stream);
        resource_release(host->uploaded);
    }
    return status;
}

static int queue(Work *work, const Launch *launch, bool prints)
{
    Function *function = launch->function;
    bool prints_now = prints && !work->graph;
    if (unlikely(prints_now))
        output_before_launch(launch->catches_output);
    bool is_trial = unlikely(work->may_defer) && !batch_trusts_launch(function, launch->shape);
    if (unlikely(is_trial || launch->has_unknown_reach))
        work->may_defer = false;
    CUresult code = work_launch(work, function->handle, launch->shape, &launch->arguments);
    if (unlikely(prints_now))
        output_after_launch(code == CUDA_SUCCESS ? work->stream : NULL, work_last_tick(work));
    if (unlikely(code != CUDA_SUCCESS))
        return launch_fail(work->device, function, launch->shape, code);
    if (unlikely(is_trial))
        batch_note_launch(function, launch->shape);
    if (unlikely(work->graph)) {
        recent_kernels_add(NULL, &work->graph->kernels, function->id, function->name);
        work->graph->prints |= prints;
        work->graph->last_launch = work->graph->last;
    } else {
        recent_kernels_add(&work->device->recent_kernels, &work->stream->recent, function->id,
                           function->name);
        work->stream->bars_overlap = false;
    }
    return 0;
}

static int add_arguments(Work *work, const Launch *launch)
{
    for (size_t i = 0; i < launch->pointer_count; i++)
        if (work_add(work, lease_resource(launch->pointers[i].target)) < 0)
            return -1;
    return unlikely(launch->foreign_count)
               ? work_add_foreign(work, launch->foreign, launch->foreign_count)
               : 0;
}

int launch_run(const Launch *launch)
{
    Module *module = (Module *)lease_resource(launch->module);
    Device *device = launch->module->device;
    const uint64_t *grid = launch->shape->grid;
    if (!module || launch_check(device, launch->function, launch->shape) < 0)
        return -1;
    if (unlikely(!grid[0] || !grid[1] || !grid[2]))
        return 0;
    Work work;
    work_init(&work);
    work.runs_code = true;
    work.waits = runtime.waits_after_launch;
    work.ticks += launch->parameter_bytes / PARAMETER_BYTES_PER_TICK;
    int status = work_add(&work, &module->base) < 0 ? -1 : add_arguments(&work, launch);
    Stream *stream =
        stream_retain(launch->stream ? launch->stream : work_default_stream(&work, device));
    if (status == 0 && unlikely(launch->hosts))
        status = upload_hosts(launch->hosts, &work, stream, device);
    if (likely(status == 0))
        status = work_begin(&work, device, stream);
    if (likely(status == 0))
        status = queue(&work, launch, module->prints);
    status = work_end(&work, status);
    if (unlikely(launch->hosts))
        status = finish_hosts(launch->hosts, stream, status);
    stream_release(stream);
    return work_result(&work, status);
}
