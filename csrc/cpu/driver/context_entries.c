/* The entry points for contexts and their limits. */
#include "cpu/driver/api_call.h"
#include "cpu/driver/context_lifetime.h"
#include "cpu/driver/pending_faults.h"
#include "cpu/driver/scheduler.h"

CUresult cpu_cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice ordinal)
{
    DRIVER_CALL(NEEDS_INIT);
    CUresult result = call_check(&call, handle);
    if (result)
        return result;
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
    CUresult result = call_check(&call, id);
    if (result)
        return result;
    Context *context = handle ? resource_find(handle, HANDLE_CONTEXT) : thread_context;
    if (handle && !context)
        return CUDA_ERROR_INVALID_CONTEXT;
    result = context_check_active(context);
    if (!result)
        *id = context->id;
    return result;
}

CUresult cpu_cuCtxGetCurrent(CUcontext *handle)
{
    DRIVER_CALL(NEEDS_INIT);
    CUresult result = call_check(&call, handle);
    if (result)
        return result;
    *handle = thread_context ? resource_pointer(thread_context) : NULL;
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
    thread_context = context;
    return CUDA_SUCCESS;
}

CUresult cpu_cuCtxSynchronize(void)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    scheduler_wait_for_context(call.context);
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
    CUresult result = call_check(&call, value);
    if (result)
        return result;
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
