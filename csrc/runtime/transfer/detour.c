#include "runtime/transfer/detour.h"

#include <string.h>

#include "runtime/transfer/device_copy.h"

/* Below this the host is about as fast. */
static const size_t REORDERED_BYTES = 256 << 10;
/* The host copies runs of this length at its full speed. */
static const size_t LONG_CELL_BYTES = 2048;

bool sides_in_host_order(Sides *sides, const Region *region, const HostSide *host)
{
    sides->region = *region;
    sides->host = *host;
    Layout own = region->layout;
    const Layout *other = &host->layout;
    if (layout_is_contiguous(&own)) {
        set_contiguous_strides(sides->strides, other->shape, other->ndim, own.itemsize);
        own = (Layout){own.address, own.itemsize, other->ndim, other->shape, sides->strides};
    }
    bool same_shape = own.ndim == other->ndim && own.ndim > 0 &&
                      memcmp(own.shape, other->shape, (size_t)own.ndim * sizeof *own.shape) == 0;
    if (!same_shape || !layouts_follow(&sides->host.layout, &own, sides->dimensions))
        return false;
    sides->region.layout = own;
    return true;
}

static bool host_reorders_slowly(const HostSide *host, size_t nbytes)
{
    /* The CPU device would interpret the kernel. */
    if (nbytes < REORDERED_BYTES || driver_is_cpu())
        return false;
    HostArray array;
    host_array_init(&array, &host->layout, 0);
    return array.shape.cell < LONG_CELL_BYTES;
}

static bool are_others_idle(Stream *stream)
{
    for (ListNode *node = stream->device->busy_streams.first, *next; node; node = next) {
        Stream *other = LIST_ITEM(node, Stream, busy_link);
        next = node->next;
        if (other != stream)
            stream_poll(other);
    }
    return stream->device->busy_streams.count == !stream_has_done(stream, stream->queued);
}

/* Loading a kernel waits for all that are running, and a copy must not wait for other streams. */
static bool can_reorder(const Region *region, Resource *packed, Stream *stream, bool uploads)
{
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    Layout between = layout_packed(packed->address, &region->layout, strides);
    DeviceCopyPlan plan;
    device_copy_plan(&plan, uploads ? &region->layout : &between,
                     uploads ? &between : &region->layout);
    return stream->device->copy_kernels[plan.kernel] ||
           (are_others_idle(stream) && try_load_copy_kernel(stream->device, plan.kernel));
}

int detour_if_worthwhile(Resource **packed, Sides *sides, const Region *region,
                         const HostSide *host, Stream *stream, bool uploads)
{
    size_t nbytes = layout_count(&region->layout) * region->layout.itemsize;
    bool reorders = host_reorders_slowly(host, nbytes) && sides_in_host_order(sides, region, host);
    bool guards = uploads && host_side_may_overflow(host);
    *packed = NULL;
    if (!(reorders || guards) || stream->device != region->resource->device)
        return 0;
    if (storage_allocate_if_free(packed, stream, nbytes) < 0)
        return -1;
    if (!*packed || (reorders && can_reorder(&sides->region, *packed, stream, uploads)))
        return 0;
    sides->region = *region;
    sides->host = *host;
    if (!guards) {
        resource_release(*packed);
        *packed = NULL;
    }
    return 0;
}
