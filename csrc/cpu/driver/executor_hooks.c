#include "cpu/driver/executor_hooks.h"

#include <stdatomic.h>
#include <string.h>

#include "cpu/checks/written.h"
#include "cpu/driver/array.h"
#include "cpu/services/device_printf.h"
#include "cpu/services/service_error.h"
#include "cpu/services/surface.h"

static uint64_t allocate_variable(void *context, const char *name, size_t size, size_t alignment,
                                  bool constant, bool managed)
{
    driver_lock();
    Allocation *allocation = allocation_new(managed ? MEMORY_MANAGED_VARIABLE : MEMORY_VARIABLE,
                                            context, size, alignment);
    uint64_t address = 0;
    if (allocation) {
        allocation->name = name;
        allocation->tracking.name = strdup(name);
        allocation->constant = constant;
        address = allocation->range.base;
    }
    driver_unlock();
    return address;
}

static void free_variable(void *context, uint64_t address)
{
    (void)context;
    driver_lock();
    allocation_free(allocation_at(address));
    driver_unlock();
}

static ExecAllocation describe(const Allocation *allocation, const Context *context)
{
    ExecAllocation found = {.base = allocation->range.base,
                            .size = allocation->range.size,
                            .freed = allocation->freed,
                            .read_only = allocation->constant,
                            .name = allocation->name};
    /* The executor knows one way to be out of reach; the name says which this is. */
    if (!found.freed && (allocation->premature || !allocation_is_visible(allocation, context))) {
        found.freed = true;
        found.name = allocation->premature ? "memory that its stream has not allocated yet"
                                           : "memory of another device or of a texture";
    }
    return found;
}

static GridKind grid_kind;

static void track(Tracking *tracking, bool writes, ExecAllocation *found)
{
    found->tracking = tracking;
    found->tracked_offset = found->base - tracking->base;
    if (grid_kind == GRID_CHECKED)
        written_watch(tracking);
    else if (grid_kind == GRID_UNCHECKED && writes)
        written_mark(tracking, 0, tracking->size, false);
    else if (grid_kind == GRID_MOVING_STATES && !(found->stand_in = written_states(tracking)))
        *found = (ExecAllocation){.freed = true, .name = "memory that there is no room to check"};
    else if (found->stand_in)
        found->stand_in += found->tracked_offset;
}

static int find_allocation(void *opaque, uint64_t address, bool writes, ExecAllocation *found)
{
    Context *context = opaque;
    driver_lock();
    Allocation *allocation = allocation_nearest(address);
    int status = allocation ? 0 : -1;
    if (allocation && allocation->kind == MEMORY_HEAP)
        status = context->heap ? device_heap_find(context->heap, address, found) : -1;
    else if (allocation)
        *found = describe(allocation, context);
    if (status == 0 && !found->freed && address - found->base < found->size)
        track(&allocation->tracking, writes, found);
    driver_unlock();
    return status;
}

static int print(void *context, ExecReader *reader, uint64_t format, uint64_t arguments)
{
    return device_printf(((Context *)context)->output, reader, format, arguments);
}

static uint64_t heap_allocate(void *context, uint64_t size, uint64_t alignment)
{
    return device_heap_allocate(((Context *)context)->heap, size, alignment);
}

static int heap_free(void *context, uint64_t address, ExecError *error)
{
    return device_heap_free(((Context *)context)->heap, address, error);
}

static atomic_uint_fast64_t grid_number;

void executor_hooks_begin_grid(GridKind kind)
{
    grid_kind = kind;
    grid_number++;
}

/* Each thread keeps its last few, so that sampling takes no lock. */
static const Sampler *find_view(const Context *context, uint64_t handle, bool surface,
                                ExecError *error)
{
    enum { REMEMBERED = 8 };
    typedef struct {
        uint64_t grid_number, handle;
        bool surface;
        Sampler sampler;
    } View;
    static _Thread_local View views[REMEMBERED];
    View *view = &views[handle % REMEMBERED];
    if (view->grid_number == grid_number && view->handle == handle && view->surface == surface)
        return &view->sampler;
    driver_lock();
    int status = array_view_find(context, handle, surface, &view->sampler);
    driver_unlock();
    if (status < 0) {
        service_fail(error, EXEC_ILLEGAL_ADDRESS, "%s", call_last_error());
        return NULL;
    }
    view->grid_number = grid_number;
    view->handle = handle;
    view->surface = surface;
    return &view->sampler;
}

static int fetch_texture(void *context, const ExecTextureFetch *fetch, ExecTexel *texel,
                         ExecError *error)
{
    const Sampler *sampler = find_view(context, fetch->handle, false, error);
    return sampler ? sampler_fetch(sampler, fetch, texel, error) : -1;
}

static int access_surface(void *context, const ExecSurfaceAccess *access, void *data,
                          ExecError *error)
{
    const Sampler *sampler = find_view(context, access->handle, true, error);
    return sampler ? surface_access(&sampler->grid, access, data, error) : -1;
}

static int query_extent(void *context, uint64_t handle, bool surface, uint32_t extent[3],
                        ExecError *error)
{
    const Sampler *sampler = find_view(context, handle, surface, error);
    if (!sampler)
        return -1;
    for (int axis = 0; axis < 3; axis++)
        extent[axis] = sampler->grid.extent[axis];
    return 0;
}

ExecHost executor_hooks_for(Context *context)
{
    return (ExecHost){.context = context,
                      .allocate_variable = allocate_variable,
                      .free_variable = free_variable,
                      .find_allocation = find_allocation,
                      .print = print,
                      .heap_allocate = heap_allocate,
                      .heap_free = heap_free,
                      .fetch_texture = fetch_texture,
                      .access_surface = access_surface,
                      .query_extent = query_extent};
}

static CUresult code_for(ExecStatus status)
{
    switch (status) {
    case EXEC_OUT_OF_MEMORY:
        return CUDA_ERROR_OUT_OF_MEMORY;
    case EXEC_INVALID_PTX:
    case EXEC_LINK_ERROR:
        return CUDA_ERROR_INVALID_PTX;
    case EXEC_PTX_VERSION:
        return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    case EXEC_NOT_SUPPORTED:
        return CUDA_ERROR_NOT_SUPPORTED;
    case EXEC_ILLEGAL_ADDRESS:
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    case EXEC_MISALIGNED_ADDRESS:
        return CUDA_ERROR_MISALIGNED_ADDRESS;
    case EXEC_ILLEGAL_INSTRUCTION:
        return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    case EXEC_ASSERT:
        return CUDA_ERROR_ASSERT;
    default:
        return CUDA_ERROR_LAUNCH_FAILED;
    }
}

CUresult call_fail_in_executor(const ExecError *error)
{
    return call_fail(code_for(error->status), "%s", error->message);
}
