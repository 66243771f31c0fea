/* Allocation outside streams, and questions about pointers.
 * Freeing does not wait: queued work that still needs the memory faults. */
#include <string.h>

#include "cpu/driver/allocation.h"
#include "cpu/driver/api_call.h"
#include "cpu/driver/memory_pool.h"

static CUresult allocate(const Call *call, MemoryKind kind, size_t size, CUdeviceptr *address)
{
    CUresult result = call_check(call, address);
    if (result)
        return result;
    if (size == 0)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
    if (kind == MEMORY_DEVICE)
        pools_make_room(call->context->device, size);
    Allocation *allocation = allocation_new(kind, call->context, size, 0);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = allocation->range.base;
    return CUDA_SUCCESS;
}

CUresult cpu_cuMemAlloc(CUdeviceptr *address, size_t size)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return allocate(&call, MEMORY_DEVICE, size, address);
}

CUresult cpu_cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!call.refusal && flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "%u is not a way to attach memory", flags);
    return allocate(&call, MEMORY_MANAGED, size, address);
}

CUresult cpu_cuMemHostAlloc(void **pointer, size_t size, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUresult result = call_check(&call, pointer);
    if (result)
        return result;
    if (flags & ~(unsigned)(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
                            CU_MEMHOSTALLOC_WRITECOMBINED))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "unknown flags 0x%x", flags);
    if (driver_status.pinning_refusal)
        return call_fail(driver_status.pinning_refusal, "a test forbids pinning");
    CUdeviceptr address = 0;
    result = size ? allocate(&call, MEMORY_PINNED, size, &address) : CUDA_SUCCESS;
    if (!result)
        *pointer = (void *)(uintptr_t)address;
    return result;
}

static CUresult release(const Call *call, uint64_t address, unsigned kinds)
{
    if (call->refusal || !address)
        return call->refusal;
    Allocation *allocation = allocation_starting_at(address);
    if (!allocation)
        return CUDA_ERROR_INVALID_VALUE;
    if (!(kinds & (1U << allocation->kind)))
        return call_fail(CUDA_ERROR_INVALID_VALUE, "this call does not free %s",
                         memory_kind_name(allocation->kind));
    pool_free(allocation);
    return call->outcome;
}

CUresult cpu_cuMemFree(CUdeviceptr address)
{
    RELEASING_CALL(NEEDS_CONTEXT);
    return release(&call, address,
                   (1U << MEMORY_DEVICE) | (1U << MEMORY_MANAGED) | (1U << MEMORY_POOLED));
}

CUresult cpu_cuMemFreeHost(void *pointer)
{
    RELEASING_CALL(NEEDS_CONTEXT);
    return release(&call, (uintptr_t)pointer, 1U << MEMORY_PINNED);
}

CUresult cpu_cuMemGetInfo(size_t *available, size_t *total)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (call.refusal)
        return call.refusal;
    const Device *device = call.context->device;
    if (available)
        *available = device->capacity - device->used;
    if (total)
        *total = device->capacity;
    return CUDA_SUCCESS;
}

/* Returns the size of the attribute's type, or 0 if there is no such attribute. */
static size_t describe_pointer(const Allocation *allocation, uint64_t address,
                               CUpointer_attribute attribute, uint64_t *value)
{
    MemoryKind kind = allocation->kind;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        if (allocation->context)
            *value = allocation_is_pinned(allocation) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        return sizeof(unsigned);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *value = allocation->context ? allocation->context->device->ordinal : CU_DEVICE_INVALID;
        return sizeof(int);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *value = kind == MEMORY_MANAGED || kind == MEMORY_MANAGED_VARIABLE;
        return sizeof(unsigned);
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *value =
            allocation->context && !allocation->pool ? allocation->context->resource.handle : 0;
        return sizeof(CUcontext);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *value = allocation->range.base;
        return sizeof(CUdeviceptr);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *value = allocation->range.size;
        return sizeof(size_t);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *value = allocation->context ? address : 0;
        return sizeof(CUdeviceptr);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *value = !allocation->context || allocation_is_on_host(allocation) ? address : 0;
        return sizeof(void *);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *value = allocation->id;
        return sizeof(unsigned long long);
    default:
        return 0;
    }
}

CUresult cpu_cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers,
                                    CUdeviceptr address)
{
    DRIVER_CALL(NEEDS_INIT);
    if (call.refusal)
        return call.refusal;
    if (!attributes || !answers)
        return call_fail_null();
    static const Allocation UNKNOWN;
    const Allocation *allocation = allocation_at(address);
    bool known = allocation && !allocation->freed && allocation->kind != MEMORY_ARRAY &&
                 allocation->kind != MEMORY_HEAP &&
                 address - allocation->range.base < allocation->range.size;
    for (unsigned i = 0; i < count; i++) {
        uint64_t value = 0;
        size_t size =
            describe_pointer(known ? allocation : &UNKNOWN, address, attributes[i], &value);
        if (!size || !answers[i])
            return call_fail(CUDA_ERROR_INVALID_VALUE, "cannot give pointer attribute %d",
                             attributes[i]);
        /* libcuda leaves the range of an unknown pointer unwritten. */
        if (known || (attributes[i] != CU_POINTER_ATTRIBUTE_RANGE_START_ADDR &&
                      attributes[i] != CU_POINTER_ATTRIBUTE_RANGE_SIZE))
            memcpy(answers[i], &value, size);
    }
    return CUDA_SUCCESS;
}
