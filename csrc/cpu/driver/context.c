#include "cpu/driver/context.h"

#include <stdio.h>
#include <stdlib.h>

#include "cpu/driver/allocation.h"
#include "cpu/driver/faults.h"
#include "cpu/driver/queue.h"

enum { DEFAULT_STACK_SIZE = 1024, DEFAULT_HEAP_SIZE = 8 << 20, DEFAULT_PRINTF_SIZE = 8 << 20 };

static _Thread_local Context *current;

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
    queue_abandon(context);
    faults_forget(context);
    resources_close_all(context);
    allocations_free_all(context);
    device_heap_destroy(context->heap);
    print_buffer_destroy(context->output);
    context->heap = NULL;
    context->output = NULL;
}

static CUresult check_active(const Context *context)
{
    if (!context)
        return call_fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
    if (!context->active)
        return call_fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been reset");
    return CUDA_SUCCESS;
}

CUresult context_current(Context **context)
{
    *context = current;
    return check_active(current);
}

static CUresult create_heap(Context *context)
{
    size_t size = device_heap_arena_size(context->heap_size);
    Allocation *arena = allocation_new(MEMORY_HEAP, context, size, 0);
    if (!arena)
        return CUDA_ERROR_OUT_OF_MEMORY;
    context->heap = device_heap_create(arena->range.base, context->heap_size);
    if (context->heap)
        return CUDA_SUCCESS;
    allocation_free(arena);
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

void context_flush_output(Context *context)
{
    size_t length;
    char *text = context->output ? print_buffer_take(context->output, &length) : NULL;
    if (!text)
        return;
    /* stdout may be a full pipe. */
    driver_unlock();
    fwrite(text, 1, length, stdout);
    fflush(stdout);
    free(text);
    driver_lock();
}

CUresult cpu_cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice ordinal)
{
    DRIVER_CALL(NEEDS_INIT);
    if (call.refusal)
        return call.refusal;
    if (!handle)
        return call_fail_null();
    Device *device = device_find(ordinal);
    if (!device)
        return CUDA_ERROR_INVALID_DEVICE;
    if (!device->primary)
        device->primary = context_new(device);
    if (!device->primary)
        return call_fail_host_memory();
    context_activate(device->primary);
    *handle = resource_pointer(device->primary);
    return CUDA_SUCCESS;
}

CUresult cpu_cuCtxGetId(CUcontext handle, unsigned long long *id)
{
    DRIVER_CALL(NEEDS_INIT);
    if (call.refusal)
        return call.refusal;
    if (!id)
        return call_fail_null();
    Context *context = handle ? resource_find(handle, HANDLE_CONTEXT) : current;
    if (handle && !context)
        return CUDA_ERROR_INVALID_CONTEXT;
    CUresult result = check_active(context);
    if (!result)
        *id = context->id;
    return result;
}

CUresult cpu_cuCtxGetCurrent(CUcontext *handle)
{
    DRIVER_CALL(NEEDS_INIT);
    if (call.refusal)
        return call.refusal;
    if (!handle)
        return call_fail_null();
    *handle = current ? resource_pointer(current) : NULL;
    return CUDA_SUCCESS;
}

CUresult cpu_cuCtxSetCurrent(CUcontext handle)
{
    DRIVER_CALL(NEEDS_INIT);
    if (call.refusal)
        return call.refusal;
    Context *context = handle ? resource_find(handle, HANDLE_CONTEXT) : NULL;
    if (handle && !context)
        return CUDA_ERROR_INVALID_CONTEXT;
    current = context;
    return CUDA_SUCCESS;
}

CUresult cpu_cuCtxSynchronize(void)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    queue_wait_for_context(call.context);
    context_flush_output(call.context);
    return faults_report_all(call.context);
}

static size_t *find_limit(Context *context, CUlimit limit)
{
    switch (limit) {
    case CU_LIMIT_STACK_SIZE:
        return &context->stack_size;
    case CU_LIMIT_MALLOC_HEAP_SIZE:
        return &context->heap_size;
    case CU_LIMIT_PRINTF_FIFO_SIZE:
        return &context->printf_size;
    default:
        call_fail(CUDA_ERROR_UNSUPPORTED_LIMIT, "the CPU device has no limit %d", limit);
        return NULL;
    }
}

CUresult cpu_cuCtxGetLimit(size_t *value, CUlimit limit)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    if (!value)
        return call_fail_null();
    const size_t *setting = find_limit(call.context, limit);
    if (!setting)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    *value = *setting;
    return CUDA_SUCCESS;
}

CUresult cpu_cuCtxSetLimit(CUlimit limit, size_t value)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    Context *context = call.context;
    size_t *setting = find_limit(context, limit);
    if (!setting)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    if (limit == CU_LIMIT_MALLOC_HEAP_SIZE && context->heap)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a kernel that uses malloc has been launched");
    if (limit == CU_LIMIT_PRINTF_FIFO_SIZE && context->output)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a kernel that uses printf has been launched");
    if (limit == CU_LIMIT_STACK_SIZE && value > MAX_STACK_BYTES)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a thread's stack holds at most %d bytes",
                         MAX_STACK_BYTES);
    if (value > context->device->capacity)
        return call_fail(CUDA_ERROR_OUT_OF_MEMORY, "%zu bytes is more than the device has", value);
    *setting = limit == CU_LIMIT_STACK_SIZE ? (value + 15) / 16 * 16 : value;
    return CUDA_SUCCESS;
}
