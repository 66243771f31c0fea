#include "cpu/driver/device.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "cpu/checks/budget.h"
#include "cpu/driver/api_call.h"
#include "cpu/executor.h"
#include "os/pages.h"

static Device devices[MAX_DEVICES];
static int device_count;

#define CX_ATTRIBUTE(name) [CU_DEVICE_ATTRIBUTE_##name]

/* What is left out is 0: a feature that the device lacks. */
int device_attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
    CX_ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR) = DEVICE_ARCHITECTURE / 10,
    CX_ATTRIBUTE(COMPUTE_CAPABILITY_MINOR) = DEVICE_ARCHITECTURE % 10,
    CX_ATTRIBUTE(MULTIPROCESSOR_COUNT) = EXEC_MULTIPROCESSORS,
    CX_ATTRIBUTE(WARP_SIZE) = DEVICE_WARP,
    CX_ATTRIBUTE(MAX_THREADS_PER_BLOCK) = MAX_BLOCK_THREADS,
    CX_ATTRIBUTE(MAX_BLOCK_DIM_X) = MAX_BLOCK_THREADS,
    CX_ATTRIBUTE(MAX_BLOCK_DIM_Y) = MAX_BLOCK_THREADS,
    CX_ATTRIBUTE(MAX_BLOCK_DIM_Z) = MAX_BLOCK_Z,
    CX_ATTRIBUTE(MAX_GRID_DIM_X) = MAX_GRID_X,
    CX_ATTRIBUTE(MAX_GRID_DIM_Y) = MAX_GRID_YZ,
    CX_ATTRIBUTE(MAX_GRID_DIM_Z) = MAX_GRID_YZ,
    CX_ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK) = DEFAULT_SHARED_BYTES,
    CX_ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) = OPT_IN_SHARED_BYTES,
    CX_ATTRIBUTE(RESERVED_SHARED_MEMORY_PER_BLOCK) = RESERVED_SHARED_BYTES,
    CX_ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) = MULTIPROCESSOR_SHARED_BYTES,
    CX_ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR) = MULTIPROCESSOR_THREADS,
    CX_ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR) = MULTIPROCESSOR_BLOCKS,
    CX_ATTRIBUTE(MAX_REGISTERS_PER_BLOCK) = MULTIPROCESSOR_REGISTERS,
    CX_ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR) = MULTIPROCESSOR_REGISTERS,
    CX_ATTRIBUTE(TOTAL_CONSTANT_MEMORY) = MAX_CONSTANT_BYTES,
    CX_ATTRIBUTE(MAX_PITCH) = INT32_MAX,
    CX_ATTRIBUTE(CLOCK_RATE) = 1410000,
    CX_ATTRIBUTE(MEMORY_CLOCK_RATE) = 1215000,
    CX_ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH) = 5120,
    CX_ATTRIBUTE(L2_CACHE_SIZE) = 40 << 20,
    CX_ATTRIBUTE(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO) = 2,
    CX_ATTRIBUTE(TEXTURE_ALIGNMENT) = TEXTURE_ALIGNMENT,
    CX_ATTRIBUTE(TEXTURE_PITCH_ALIGNMENT) = 32,
    CX_ATTRIBUTE(SURFACE_ALIGNMENT) = 512,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE1D_WIDTH) = MAX_ARRAY_WIDTH,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE2D_WIDTH) = MAX_ARRAY_WIDTH,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE2D_HEIGHT) = MAX_ARRAY_HEIGHT,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE3D_WIDTH) = MAX_ARRAY_3D,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE3D_HEIGHT) = MAX_ARRAY_3D,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE3D_DEPTH) = MAX_ARRAY_3D,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE1D_LINEAR_WIDTH) = MAX_LINEAR_TEXELS,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE1D_LAYERED_WIDTH) = MAX_LAYER_SIDE,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE1D_LAYERED_LAYERS) = MAX_LAYERS,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE2D_LAYERED_WIDTH) = MAX_LAYER_SIDE,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE2D_LAYERED_HEIGHT) = MAX_LAYER_SIDE,
    CX_ATTRIBUTE(MAXIMUM_TEXTURE2D_LAYERED_LAYERS) = MAX_LAYERS,
    CX_ATTRIBUTE(MAXIMUM_SURFACE1D_WIDTH) = MAX_SURFACE_1D,
    CX_ATTRIBUTE(MAXIMUM_SURFACE2D_WIDTH) = MAX_ARRAY_WIDTH,
    CX_ATTRIBUTE(MAXIMUM_SURFACE2D_HEIGHT) = MAX_ARRAY_HEIGHT,
    CX_ATTRIBUTE(MAXIMUM_SURFACE3D_WIDTH) = MAX_ARRAY_3D,
    CX_ATTRIBUTE(MAXIMUM_SURFACE3D_HEIGHT) = MAX_ARRAY_3D,
    CX_ATTRIBUTE(MAXIMUM_SURFACE3D_DEPTH) = MAX_ARRAY_3D,
    CX_ATTRIBUTE(GPU_OVERLAP) = 1,
    CX_ATTRIBUTE(ASYNC_ENGINE_COUNT) = 1,
    CX_ATTRIBUTE(CAN_MAP_HOST_MEMORY) = 1,
    CX_ATTRIBUTE(HOST_REGISTER_SUPPORTED) = 1,
    CX_ATTRIBUTE(READ_ONLY_HOST_REGISTER_SUPPORTED) = 1,
    CX_ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) = 1,
    CX_ATTRIBUTE(UNIFIED_ADDRESSING) = 1,
    CX_ATTRIBUTE(MANAGED_MEMORY) = 1,
    CX_ATTRIBUTE(CONCURRENT_MANAGED_ACCESS) = 1,
    CX_ATTRIBUTE(STREAM_PRIORITIES_SUPPORTED) = 1,
    CX_ATTRIBUTE(GLOBAL_L1_CACHE_SUPPORTED) = 1,
    CX_ATTRIBUTE(LOCAL_L1_CACHE_SUPPORTED) = 1,
    CX_ATTRIBUTE(COOPERATIVE_LAUNCH) = 1,
    CX_ATTRIBUTE(MEMORY_POOLS_SUPPORTED) = 1,
};

/* Leaves `value` alone if the variable is unset or empty. */
static CUresult read_setting(const char *name, uint64_t most, uint64_t *value)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return CUDA_SUCCESS;
    char *end;
    errno = 0;
    unsigned long long number = strtoull(text, &end, 10);
    if (errno || *end || number < 1 || number > most)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "%s must be a number from 1 to %llu, not '%s'",
                         name, (unsigned long long)most, text);
    *value = number;
    return CUDA_SUCCESS;
}

CUresult devices_create(void)
{
    uint64_t count = 1;
    uint64_t capacity = physical_memory_bytes();
    CUresult result = read_setting("CUDA_EXT_CPU_DEVICES", MAX_DEVICES, &count);
    if (!result)
        result = read_setting("CUDA_EXT_CPU_MEMORY", UINT64_C(1) << 46, &capacity);
    if (!result)
        result = read_setting("CUDA_EXT_CHECK_BYTES", UINT64_C(1) << 46, &budget.limit);
    if (result)
        return result;
    device_count = (int)count;
    for (int i = 0; i < device_count; i++)
        devices[i] = (Device){.ordinal = i, .capacity = capacity};
    return CUDA_SUCCESS;
}

Device *device_find(int ordinal)
{
    if (ordinal >= 0 && ordinal < device_count)
        return &devices[ordinal];
    call_fail(CUDA_ERROR_INVALID_DEVICE, "there is no device %d among %d", ordinal, device_count);
    return NULL;
}

CUresult cpu_cuDriverGetVersion(int *version)
{
    DRIVER_CALL(NEEDS_NOTHING);
    CUresult result = call_check(&call, version);
    if (!result)
        *version = driver_status.version;
    return result;
}

CUresult cpu_cuDeviceGetCount(int *count)
{
    DRIVER_CALL(NEEDS_INIT);
    CUresult result = call_check(&call, count);
    if (!result)
        *count = device_count;
    return result;
}

static CUresult check_device_query(const Call *call, const void *answer, int ordinal)
{
    CUresult result = call_check(call, answer);
    if (result)
        return result;
    return device_find(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cpu_cuDeviceGet(CUdevice *device, int ordinal)
{
    DRIVER_CALL(NEEDS_INIT);
    CUresult result = check_device_query(&call, device, ordinal);
    if (!result)
        *device = ordinal;
    return result;
}

CUresult cpu_cuDeviceGetName(char *name, int length, CUdevice device)
{
    DRIVER_CALL(NEEDS_INIT);
    CUresult result = check_device_query(&call, length > 0 ? name : NULL, device);
    if (!result)
        snprintf(name, (size_t)length, "cuda_ext CPU device");
    return result;
}

CUresult cpu_cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    DRIVER_CALL(NEEDS_INIT);
    CUresult result = check_device_query(&call, uuid, device);
    if (!result)
        *uuid = (CUuuid){{'c', 'x', 'c', 'p', 'u', (char)device}};
    return result;
}

CUresult cpu_cuDeviceCanAccessPeer(int *can_access, CUdevice device, CUdevice peer)
{
    DRIVER_CALL(NEEDS_INIT);
    CUresult result = check_device_query(&call, can_access, device);
    if (!result)
        result = check_device_query(&call, can_access, peer);
    if (!result)
        *can_access = driver_status.has_peers && device != peer;
    return result;
}

CUresult cpu_cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    DRIVER_CALL(NEEDS_INIT);
    CUresult result = check_device_query(&call, value, device);
    if (result)
        return result;
    if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "there is no device attribute %d", attribute);
    *value = attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID ? device : device_attributes[attribute];
    return CUDA_SUCCESS;
}
