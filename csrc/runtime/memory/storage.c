#include "runtime/memory/storage.h"

#include <string.h>

#include "runtime/devices.h"
#include "runtime/memory/aliases.h"
#include "runtime/memory/holds.h"
#include "runtime/order/wait.h"
#include "runtime/transfer/result_memory.h"
#include "runtime/transfer/staging.h"

_Static_assert(sizeof(CUipcMemHandle) == IPC_HANDLE_BYTES, "the public size is the driver's");

enum { MAX_SPARE_BYTES = 256 << 20, MAX_ORPHAN_WEIGHT = 512 << 20 };

/* Spare blocks: the last few freed allocations, reused by exact size with no driver call. Each has
 * one use, on the stream in whose order it is free. */

/* The context is current. False if the stream cannot be used now. */
static bool queue_free(const Resource *block, Stream *stream)
{
    CUstream handle;
    if ((is_sweeping && stream->shared) || stream_open_aside(stream, &handle) != CUDA_SUCCESS)
        return false;
    note_driver(block->device, cu.cuMemFreeAsync(block->address, handle));
    stream_close_aside(stream, handle);
    return true;
}

__attribute__((noinline)) static void free_block(Resource *block, Stream *stream)
{
    Device *device = block->device;
    Aside aside;
    bool queued = false;
    if (device_enter_aside(device, &aside) == CUDA_SUCCESS) {
        if ((queued = queue_free(block, stream)))
            stream_tick(stream, 1);
        device_leave_aside(device, &aside);
    }
    if (queued || device->lost)
        resource_discard(block);
    else
        resource_orphan(block);
}

static Resource *take_spare(Device *device, int index)
{
    Resource *block = device->spare_blocks[index];
    device->spare_count--;
    device->spare_bytes -= block->nbytes;
    memmove(&device->spare_blocks[index], &device->spare_blocks[index + 1],
            (size_t)(device->spare_count - index) * sizeof(Resource *));
    return block;
}

static Stream *stream_of_spare(const Resource *block)
{
    return block->use_count ? block->uses[0].stream : block->device->legacy;
}

static void free_oldest_spare(Device *device)
{
    Resource *block = take_spare(device, 0);
    free_block(block, stream_of_spare(block));
}

static bool recycle_block(Resource *block, Stream *stream)
{
    Device *device = block->device;
    if (stream->kind != STREAM_LEGACY && (stream->kind != STREAM_OWN || stream_is_captured(stream)))
        return false;
    if (!runtime.keeps_spare_blocks || block->use_count > 1 || block->nbytes > MAX_SPARE_BYTES) {
        free_block(block, stream);
        return true;
    }
    while (device->spare_count == SPARE_BLOCKS ||
           device->spare_bytes + block->nbytes > MAX_SPARE_BYTES)
        free_oldest_spare(device);
    device->spare_blocks[device->spare_count++] = block;
    device->spare_bytes += block->nbytes;
    return true;
}

static Resource *reuse_spare(Device *device, Stream *stream, size_t nbytes)
{
    for (int i = device->spare_count - 1; i >= 0; i--) {
        Resource *block = device->spare_blocks[i];
        Use *use = block->use_count ? &block->uses[0] : NULL;
        if (block->nbytes != nbytes ||
            (use && use->stream != stream && !stream_has_done(use->stream, use->tick)))
            continue;
        if (use) {
            use->creates = true;
            stream->bars_overlap |= !stream_has_done(use->stream, use->tick);
        }
        block->references = 1;
        block->is_exposed = block->has_bare_address = false;
        return take_spare(device, i);
    }
    return NULL;
}

/* It is idle, so this needs no stream, and does not wait. */
static void free_pooled(Resource *storage)
{
    note_driver(storage->device, cu.cuMemFree(storage->address));
}

/* These wait for the whole device. */
static void free_blocking(Resource *storage, CUresult (*free_memory)(CUdeviceptr))
{
    void *paused = blocking_begin();
    CUresult code = free_memory(storage->address);
    blocking_end(paused);
    note_driver(storage->device, code);
}

static CUresult free_host_memory(CUdeviceptr address)
{
    return cu.cuMemFreeHost((void *)address);
}

static void free_plain(Resource *storage)
{
    free_blocking(storage, cu.cuMemFree);
}

static void free_pinned(Resource *storage)
{
    free_blocking(storage, free_host_memory);
}

static void close_shared(Resource *storage)
{
    free_blocking(storage, cu.cuIpcCloseMemHandle);
}

static const ResourceType POOLED = {.free_handles = free_pooled, .recycle = recycle_block};
static const ResourceType PLAIN = {.free_handles = free_plain};
static const ResourceType PINNED = {.free_handles = free_pinned};
static const ResourceType OPENED = {.free_handles = close_shared};
static const ResourceType UNOWNED = {0};

/* Enabling peer access, as other libraries do, covers no pool. A peer that the driver refuses, as
 * it does past eight of them, is left out. */
static void open_pool_to_peers(const Device *device)
{
    for (int peer = 0; peer < runtime.device_count; peer++) {
        CUmemAccessDesc access = {.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = peer},
                                  .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        if (peer != device->ordinal && device_reaches(peer, device->ordinal))
            cu.cuMemPoolSetAccess(device->pool, &access, 1);
    }
}

/* A pool of our own, since the settings of the device's default pool are every library's. */
static CUresult create_pool(Device *device)
{
    CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->handle},
    };
    size_t free_bytes = 0, total_bytes = 0;
    CUmemoryPool pool = NULL;
    CUresult code = cu.cuMemGetInfo(&free_bytes, &total_bytes);
    if (code == CUDA_SUCCESS)
        code = cu.cuMemPoolCreate(&pool, &properties);
    if (code != CUDA_SUCCESS)
        return code;
    cuuint64_t kept_at_waits = total_bytes / 8;
    code = cu.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_at_waits);
    if (code != CUDA_SUCCESS) {
        cu.cuMemPoolDestroy(pool);
        return code;
    }
    device->pool = pool;
    open_pool_to_peers(device);
    return CUDA_SUCCESS;
}

static CUresult ask_driver(Resource *storage, Stream *stream, Memory memory)
{
    Device *device = storage->device;
    CUdeviceptr address = 0;
    CUresult code;
    if (storage->type == &POOLED) {
        code = device->pool ? CUDA_SUCCESS : create_pool(device);
        if (code == CUDA_SUCCESS)
            code = cu.cuMemAllocFromPoolAsync(&address, storage->nbytes, device->pool,
                                              stream->bare_handle);
    } else {
        void *paused = blocking_begin(), *pinned = NULL;
        if (memory == MEMORY_PINNED) {
            code = cu.cuMemHostAlloc(&pinned, storage->nbytes,
                                     CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
            address = (uintptr_t)pinned;
        } else if (memory == MEMORY_MANAGED)
            code = cu.cuMemAllocManaged(&address, storage->nbytes, CU_MEM_ATTACH_GLOBAL);
        else
            code = cu.cuMemAlloc(&address, storage->nbytes);
        blocking_end(paused);
    }
    storage->address = address;
    return code;
}

static int fail_out_of_memory(const Resource *storage, Memory memory)
{
    Device *device = storage->device;
    size_t free_bytes = 0, total_bytes = 0;
    if (memory == MEMORY_PINNED)
        return fail_with_code(FAIL_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY,
                              "out of memory: the host cannot pin %zu bytes; free other pinned "
                              "buffers, or copy from an ordinary array",
                              storage->nbytes);
    if (DRIVER(device, cuMemGetInfo, &free_bytes, &total_bytes) < 0)
        return -1;
    return fail_with_code(
        FAIL_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY,
        "out of memory on device %d: %zu bytes were asked for, and %zu of %zu are "
        "free; live buffers hold %zu",
        device->ordinal, storage->nbytes, free_bytes, total_bytes, device->bytes_in_use);
}

/* `lacking` is NULL, or else is set in place of an error or a wait where there is no memory. */
static int allocate_entered(Resource *storage, Stream *stream, Memory memory, bool *lacking)
{
    bool is_captured = stream_is_captured(stream);
    if (is_captured && !lacking)
        return fail_call(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "allocation");
    CUresult code = is_captured ? CUDA_ERROR_OUT_OF_MEMORY : ask_driver(storage, stream, memory);
    if (lacking && is_lack_of_memory(code)) {
        *lacking = true;
        return -1;
    }
    if (code == CUDA_ERROR_OUT_OF_MEMORY) {
        if (storage_trim(storage->device) < 0)
            return -1;
        code = ask_driver(storage, stream, memory);
    }
    if (code == CUDA_ERROR_OUT_OF_MEMORY)
        return fail_out_of_memory(storage, memory);
    if (code == CUDA_SUCCESS && storage->type == &POOLED) {
        resource_created_on(storage, stream);
        stream->bars_overlap = true;
    }
    return check_driver(storage->device, code, "allocating memory");
}

static Resource *allocate_fresh(Device *device, Stream *stream, Memory memory, size_t nbytes,
                                bool *lacking)
{
    if (!lacking && device->orphan_weight > MAX_ORPHAN_WEIGHT && wait_for_device(device) < 0)
        return NULL;
    /* A loop that allocates will reuse them, and need not stall for a sweep. */
    device->orphans_noticed = false;
    resources_poll(device, STREAMS_POLLED_IN_PASSING);
    const ResourceType *type = memory == MEMORY_PINNED ? &PINNED : &PLAIN;
    if (memory == MEMORY_DEVICE && device->limits.has_pools)
        type = &POOLED;
    Resource *storage = resource_new(sizeof *storage, nbytes ? type : &UNOWNED, device);
    if (!storage)
        return NULL;
    storage->nbytes = nbytes;
    CUcontext previous;
    int status = device_enter(device, &previous);
    if (status == 0) {
        status = nbytes ? allocate_entered(storage, stream, memory, lacking) : 0;
        device_leave(device, previous);
    }
    if (status < 0) {
        resource_discard(storage);
        return NULL;
    }
    range_add(&allocated_ranges, &storage->range, storage, storage->address, nbytes);
    return storage;
}

static Resource *allocate_counted(Device *device, Stream *stream, Memory memory, size_t nbytes,
                                  bool *lacking)
{
    bool healthy = !runtime.forked && !device->pending.code;
    Resource *storage =
        memory == MEMORY_DEVICE && healthy ? reuse_spare(device, stream, nbytes) : NULL;
    if (!storage)
        storage = allocate_fresh(device, stream, memory, nbytes, lacking);
    if (storage) {
        storage->counted = true;
        device->bytes_in_use += nbytes;
    }
    return storage;
}

Resource *storage_allocate(Device *device, Stream *stream, Memory memory, size_t nbytes)
{
    return allocate_counted(device, stream, memory, nbytes, NULL);
}

int storage_allocate_if_free(Resource **storage, Stream *stream, size_t nbytes)
{
    /* Freeing memory that is not from a pool waits for the device. */
    bool lacking = !stream->device->limits.has_pools;
    *storage =
        lacking ? NULL : allocate_counted(stream->device, stream, MEMORY_DEVICE, nbytes, &lacking);
    return *storage || lacking ? 0 : -1;
}

int storage_pin_if_possible(Resource **storage, Device *device, size_t nbytes)
{
    bool lacking = device->cannot_pin;
    *storage =
        lacking ? NULL : allocate_fresh(device, device->legacy, MEMORY_PINNED, nbytes, &lacking);
    device->cannot_pin = lacking;
    return *storage || lacking ? 0 : -1;
}

Resource *storage_wrap(const ForeignMemory *foreign)
{
    Resource *storage = resource_new(sizeof *storage, &UNOWNED, foreign->device);
    if (!storage)
        return NULL;
    storage->address = foreign->address;
    storage->nbytes = foreign->nbytes;
    storage->watch = foreign->watch;
    storage->producer = stream_adopt(foreign->device, foreign->stream);
    if (storage->producer && foreign->owner && !(storage->owner = owner_new(foreign->owner)))
        fail_without_words(FAIL_HOST_MEMORY);
    else if (storage->producer && aliases_join(storage) == 0)
        return storage;
    resource_discard(storage);
    return NULL;
}

int storage_locate(Device *current, uintptr_t address, Whereabouts *whereabouts)
{
    AddressFacts facts;
    if (device_query_address(current, address, &facts) < 0)
        return -1;
    *whereabouts = (Whereabouts){.start = facts.start, .nbytes = facts.nbytes};
    if (facts.type == 0)
        return 0;
    whereabouts->memory = facts.managed                      ? MEMORY_MANAGED
                          : facts.type == CU_MEMORYTYPE_HOST ? MEMORY_PINNED
                                                             : MEMORY_DEVICE;
    bool is_visible = facts.ordinal >= 0 && facts.ordinal < runtime.device_count;
    whereabouts->device = is_visible ? device_get(facts.ordinal) : current;
    return whereabouts->device ? 0 : -1;
}

int storage_share(Resource *storage, char handle[IPC_HANDLE_BYTES])
{
    Device *device = storage->device;
    CUipcMemHandle shared = {0};
    memset(handle, 0, IPC_HANDLE_BYTES);
    if (storage->nbytes == 0)
        return 0;
    if (storage->type != &PLAIN)
        return fail(FAIL_VALUE, "only the process that allocated a buffer can share it");
    CUcontext previous;
    resource_expose(storage);
    if (wait_for_resource(storage) < 0 || device_enter(device, &previous) < 0)
        return -1;
    int status = DRIVER(device, cuIpcGetMemHandle, &shared, storage->address);
    memcpy(handle, &shared, sizeof shared);
    device_leave(device, previous);
    return status;
}

Resource *storage_open_shared(Device *device, const char handle[IPC_HANDLE_BYTES], size_t nbytes)
{
    Resource *storage = resource_new(sizeof *storage, nbytes ? &OPENED : &UNOWNED, device);
    if (!storage || nbytes == 0)
        return storage;
    CUipcMemHandle shared;
    memcpy(&shared, handle, sizeof shared);
    CUcontext previous;
    CUdeviceptr address = 0;
    int status = device_enter(device, &previous);
    if (status == 0) {
        CUresult code = cu.cuIpcOpenMemHandle(&address, shared, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
        status =
            check_driver(device, code,
                         code == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED
                             ? "opening a shared buffer, whose device this process must see "
                               "(CUDA_VISIBLE_DEVICES),"
                             : "opening a shared buffer, which another process must keep alive,");
        device_leave(device, previous);
    }
    if (status < 0) {
        resource_discard(storage);
        return NULL;
    }
    storage->address = address;
    storage->nbytes = nbytes;
    storage->is_exposed = true;
    range_add(&allocated_ranges, &storage->range, storage, address, nbytes);
    return storage;
}

static bool is_used_elsewhere(const Resource *storage)
{
    for (int i = 0; i < storage->use_count; i++)
        if (storage->uses[i].stream->device != storage->device)
            return true;
    return false;
}

void storage_return_orphans_to_driver(Device *device)
{
    Resource *others = NULL;
    for (Resource *orphan = resources_take_orphans(device), *next; orphan; orphan = next) {
        next = orphan->next;
        if (orphan->type == &POOLED && !is_used_elsewhere(orphan)) {
            free_pooled(orphan);
            resource_discard(orphan);
        } else {
            orphan->next = others;
            others = orphan;
        }
    }
    if (device->pool)
        note_driver(device, cu.cuMemPoolTrimTo(device->pool, 0));
    resources_free_orphans(others);
}

int storage_trim(Device *device)
{
    holds_collect_cycles();
    /* The first wait frees what work was using; the second one completes those frees. */
    if (wait_for_device(device) < 0)
        return -1;
    groups_destroy_chains(device);
    device->cannot_pin = false;
    while (device->spare_count)
        free_oldest_spare(device);
    CUcontext previous;
    if (wait_for_device(device) < 0 || device_enter(device, &previous) < 0)
        return -1;
    int status = device->pool ? DRIVER(device, cuMemPoolTrimTo, device->pool, 0) : 0;
    while (device->read_slot_count)
        resource_release(device->read_slots[--device->read_slot_count]);
    void *paused = blocking_begin();
    staging_release(device->context);
    result_memory_trim();
    blocking_end(paused);
    device_leave(device, previous);
    return status;
}
