#include "cpu/driver/memory_pool.h"

#include <stdlib.h>

#include "cpu/driver/stream.h"

typedef struct Pool {
    Resource resource;
    Device *device;
    uint64_t threshold;
    uint64_t cached; /* counted in device->used */
    uint64_t allocations;
    unsigned peers;
} Pool;

typedef struct {
    Command command;
    uint64_t address;
    uint64_t id;
} PoolCommand;

static void trim(Pool *pool, uint64_t keep)
{
    if (pool->cached <= keep)
        return;
    pool->device->used -= pool->cached - keep;
    pool->cached = keep;
}

/* A destroyed pool lasts until its last allocation is freed. */
static void destroy_pool(Resource *resource)
{
    Pool *pool = (Pool *)resource;
    trim(pool, 0);
    if (!pool->allocations)
        free(pool);
}

void pool_free(Allocation *allocation)
{
    Pool *pool = allocation->pool;
    uint64_t size = allocation->range.size;
    allocation_free(allocation);
    if (!pool)
        return;
    pool->allocations--;
    pool->cached += size;
    pool->device->used += size;
    trim(pool, pool->threshold);
    if (!pool->resource.handle)
        destroy_pool(&pool->resource);
}

void pools_make_room(const Device *device, size_t size)
{
    if (size > device->capacity - device->used && size <= device->capacity)
        scheduler_wait_for_frees();
}

static Allocation *find_subject(const Command *command)
{
    const PoolCommand *self = (const PoolCommand *)command;
    Allocation *allocation = allocation_at(self->address);
    return allocation && allocation->id == self->id && !allocation->freed ? allocation : NULL;
}

static CUresult run_allocate(Command *command, const Watch *watch)
{
    (void)watch;
    Allocation *allocation = find_subject(command);
    if (allocation)
        allocation->premature = false;
    return CUDA_SUCCESS;
}

static CUresult run_free(Command *command, const Watch *watch)
{
    (void)watch;
    Allocation *allocation = find_subject(command);
    if (allocation)
        pool_free(allocation);
    return CUDA_SUCCESS;
}

static CUresult push(Queue *queue, const CommandType *type, const Allocation *allocation)
{
    PoolCommand *command = command_new(type, sizeof *command);
    if (!command)
        return call_fail_host_memory();
    command->address = allocation->range.base;
    command->id = allocation->id;
    CUresult result = queue_push(queue, &command->command);
    command_release(&command->command);
    return result;
}

CUresult cpu_cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties)
{
    DRIVER_CALL(NEEDS_HEALTH);
    if (call.refusal)
        return call.refusal;
    if (!handle || !properties)
        return call_fail_null();
    if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
        properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a pool holds pinned memory of one device");
    if (properties->handleTypes != CU_MEM_HANDLE_TYPE_NONE)
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device cannot export a pool");
    Device *device = device_find(properties->location.id);
    if (!device)
        return CUDA_ERROR_INVALID_DEVICE;
    Pool *pool = resource_new(sizeof *pool, HANDLE_POOL, NULL, destroy_pool);
    if (!pool)
        return call_fail_host_memory();
    pool->device = device;
    *handle = resource_pointer(pool);
    return CUDA_SUCCESS;
}

CUresult cpu_cuMemPoolDestroy(CUmemoryPool handle)
{
    RELEASING_CALL(NEEDS_HEALTH);
    return resource_destroy(&call, (uintptr_t)handle, HANDLE_POOL);
}

static CUresult find_pool(const Call *call, CUmemoryPool handle, Pool **pool)
{
    if (call->refusal)
        return call->refusal;
    *pool = resource_find(handle, HANDLE_POOL);
    return *pool ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cpu_cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Pool *pool;
    CUresult result = find_pool(&call, handle, &pool);
    if (result)
        return result;
    if (!value)
        return call_fail_null();
    switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        pool->threshold = *(const cuuint64_t *)value;
        return CUDA_SUCCESS;
    case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES:
        return CUDA_SUCCESS;
    default:
        return call_fail(CUDA_ERROR_INVALID_VALUE, "cannot set pool attribute %d", attribute);
    }
}

CUresult cpu_cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc *accesses, size_t count)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Pool *pool;
    CUresult result = find_pool(&call, handle, &pool);
    if (result)
        return result;
    if (count != 1 || !accesses || accesses->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device gives one device full access");
    const Device *peer = device_find(accesses->location.id);
    if (!peer || (peer != pool->device && !driver_status.has_peers))
        return call_fail(CUDA_ERROR_INVALID_DEVICE, "the device is no peer of the pool's");
    pool->peers |= 1U << peer->ordinal;
    return CUDA_SUCCESS;
}

CUresult cpu_cuMemPoolTrimTo(CUmemoryPool handle, size_t keep)
{
    DRIVER_CALL(NEEDS_HEALTH);
    Pool *pool;
    CUresult result = find_pool(&call, handle, &pool);
    if (!result)
        trim(pool, keep);
    return result;
}

static CUresult allocate_from(Pool *pool, Queue *queue, size_t size, CUdeviceptr *address)
{
    static const CommandType ALLOCATE = {.run = run_allocate};
    if (size <= pool->device->capacity)
        trim(pool, pool->cached > size ? pool->cached - size : 0);
    Allocation *allocation = allocation_new(MEMORY_POOLED, queue->context, size, 0);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    allocation->pool = pool;
    allocation->peers = &pool->peers;
    pool->allocations++;
    /* A real pool may hand out memory that work ahead in this stream is still using. */
    allocation->premature = queue->last_free > queue->finished;
    CUresult result = allocation->premature ? push(queue, &ALLOCATE, allocation) : CUDA_SUCCESS;
    if (result)
        pool_free(allocation);
    else
        *address = allocation->range.base;
    return result;
}

CUresult cpu_cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool handle,
                                     CUstream stream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUresult result = call_check(&call, address);
    if (result)
        return result;
    Pool *pool = resource_find(handle, HANDLE_POOL);
    if (pool && size > pool->cached) {
        pools_make_room(pool->device, size - pool->cached);
        pool = resource_find(handle, HANDLE_POOL);
    }
    if (!pool)
        return CUDA_ERROR_INVALID_HANDLE;
    if (pool->device != call.context->device)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "the pool belongs to another device");
    Queue *queue;
    result = stream_for_work(&call, stream, &queue);
    if (result)
        return result;
    *address = 0;
    return size ? allocate_from(pool, queue, size, address) : CUDA_SUCCESS;
}

CUresult cpu_cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    static const CommandType FREE = {.run = run_free};
    RELEASING_CALL(NEEDS_CONTEXT);
    Queue *queue;
    CUresult result = stream_for_work(&call, stream, &queue);
    if (result || !address)
        return result;
    Allocation *allocation = allocation_starting_at(address);
    if (!allocation)
        return CUDA_ERROR_INVALID_VALUE;
    if (allocation->kind != MEMORY_POOLED && allocation->kind != MEMORY_DEVICE)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a stream cannot free %s",
                         memory_kind_name(allocation->kind));
    if (queue_is_idle(queue)) {
        pool_free(allocation);
        return call.outcome;
    }
    result = push(queue, &FREE, allocation);
    if (result)
        return result;
    allocation->free_queued = true;
    queue->last_free = queue->pushed;
    scheduler_throttle();
    return call.outcome;
}
