#include "cpu/driver/context_lifetime.h"

#include "cpu/driver/allocation.h"
#include "cpu/driver/pending_faults.h"
#include "cpu/driver/scheduler.h"

enum { DEFAULT_STACK_SIZE = 1024, DEFAULT_HEAP_SIZE = 8 << 20, DEFAULT_PRINTF_SIZE = 8 << 20 };

void context_activate(Context *context)
{
    static uint64_t last_id;
    if (context->active)
        return;
    context->active = true;
    context->id = ++last_id;
    context->stack_size = DEFAULT_STACK_SIZE;
    context->heap_size = DEFAULT_HEAP_SIZE;
    context->printf_size = DEFAULT_PRINTF_SIZE;
}

Context *context_new(Device *device)
{
    Context *context = resource_new(sizeof *context, HANDLE_CONTEXT, NULL, resource_free);
    if (!context)
        return NULL;
    context->device = device;
    context->legacy = queue_new(context, false);
    context->barrier = queue_new(context, false);
    if (!context->legacy || !context->barrier) {
        queue_release(context->legacy);
        queue_release(context->barrier);
        resource_close(&context->resource);
        return NULL;
    }
    context_activate(context);
    return context;
}

void context_reset(Context *context)
{
    context->active = false;
    scheduler_abandon(context);
    faults_forget(context);
    resources_close_all(context);
    allocations_free_all(context);
    device_heap_destroy(context->heap);
    print_buffer_destroy(context->output);
    context->heap = NULL;
    context->output = NULL;
}

static CUresult create_heap(Context *context)
{
    size_t size = device_heap_region_size(context->heap_size);
    Allocation *region = allocation_new(MEMORY_HEAP, context, size, 0);
    if (!region)
        return CUDA_ERROR_OUT_OF_MEMORY;
    context->heap = device_heap_create(region->range.base, context->heap_size);
    if (context->heap)
        return CUDA_SUCCESS;
    allocation_free(region);
    return call_fail_host_memory();
}

CUresult context_prepare_services(Context *context, bool heap, bool output)
{
    if (output && !context->output) {
        context->output = print_buffer_create(context->printf_size);
        if (!context->output)
            return call_fail_host_memory();
    }
    return heap && !context->heap ? create_heap(context) : CUDA_SUCCESS;
}
