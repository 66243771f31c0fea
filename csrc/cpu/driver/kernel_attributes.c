#include "cpu/driver/kernel_attributes.h"

#include "cpu/driver/device.h"

enum { SHARED_GRANULE = 128, REGISTER_GRANULE = 256, REGISTER_FILES = 4 };

static uint32_t units_of(size_t amount, uint32_t unit)
{
    return (uint32_t)((amount + unit - 1) / unit);
}

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

int function_blocks_per_multiprocessor(const Function *function, uint32_t threads,
                                       size_t dynamic_shared)
{
    const ExecKernel *kernel = function->kernel;
    if (threads > kernel->max_threads || dynamic_shared > function->max_dynamic_shared)
        return 0;
    uint32_t warps = units_of(threads, DEVICE_WARP);
    uint32_t shared =
        SHARED_GRANULE *
        units_of(kernel->static_shared + dynamic_shared + RESERVED_SHARED_BYTES, SHARED_GRANULE);
    uint32_t registers = kernel->registers ? kernel->registers : 1;
    uint32_t warp_registers =
        REGISTER_GRANULE * units_of((size_t)registers * DEVICE_WARP, REGISTER_GRANULE);
    uint32_t resident_warps =
        least(MULTIPROCESSOR_THREADS / DEVICE_WARP,
              MULTIPROCESSOR_REGISTERS / REGISTER_FILES / warp_registers * REGISTER_FILES);
    return (int)least(least(resident_warps / warps, MULTIPROCESSOR_SHARED_BYTES / shared),
                      MULTIPROCESSOR_BLOCKS);
}

CUresult cpu_cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction handle,
                                                         int threads, size_t dynamic_shared)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    Function *function;
    CUresult result = function_find(&call, handle, &function);
    if (result)
        return result;
    if (!blocks)
        return call_fail_null();
    if (threads < 1)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a block cannot have %d threads", threads);
    *blocks = function_blocks_per_multiprocessor(function, (uint32_t)threads, dynamic_shared);
    return CUDA_SUCCESS;
}

static int64_t attribute_of(const Function *function, CUfunction_attribute attribute)
{
    const ExecKernel *kernel = function->kernel;
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return kernel->max_threads;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        return kernel->static_shared;
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
        return (int64_t)exec_constant_bytes(function->module->program);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
        return kernel->local_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
        return kernel->registers;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
        return kernel->ptx_target;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
        return DEVICE_ARCHITECTURE;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        return function->max_dynamic_shared;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
        return function->carveout;
    default:
        return 0;
    }
}

CUresult cpu_cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    Function *function;
    CUresult result = function_find(&call, handle, &function);
    if (result)
        return result;
    if (!value)
        return call_fail_null();
    if (attribute >= CU_FUNC_ATTRIBUTE_MAX)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "there is no kernel attribute %d", attribute);
    *value = (int)attribute_of(function, attribute);
    return CUDA_SUCCESS;
}

CUresult cpu_cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    Function *function;
    CUresult result = function_find(&call, handle, &function);
    if (result)
        return result;
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 &&
        (uint32_t)value <= OPT_IN_SHARED_BYTES - function->kernel->static_shared)
        function->max_dynamic_shared = (uint32_t)value;
    else if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 &&
             value <= 100)
        function->carveout = value;
    else if (attribute >= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH &&
             attribute <= CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE)
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, "clusters need sm_90; the CPU device is sm_80");
    else
        return call_fail(CUDA_ERROR_INVALID_VALUE, "cannot set kernel attribute %d to %d",
                         attribute, value);
    return CUDA_SUCCESS;
}

CUresult cpu_cuFuncGetParamInfo(CUfunction handle, size_t index, size_t *offset, size_t *size)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Function *function;
    CUresult result = function_find(&call, handle, &function);
    if (result)
        return result;
    /* Not a misuse: this is how callers count the parameters. */
    if (index >= function->kernel->parameter_count)
        return CUDA_ERROR_INVALID_VALUE;
    if (offset)
        *offset = function->kernel->parameters[index].offset;
    if (size)
        *size = function->kernel->parameters[index].size;
    return CUDA_SUCCESS;
}
