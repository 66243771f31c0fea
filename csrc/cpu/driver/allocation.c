#include "cpu/driver/allocation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "cpu/checks/footprints.h"
#include "os/pages.h"
#include "os/shared_memory.h"

enum {
    ALIGNMENT = TEXTURE_ALIGNMENT, /* so that any allocation can be a texture, as on a GPU */
    MAP_FROM = 128 << 10,
    MAPPED_GAP = 64 << 10, /* a multiple of every page size */
    LARGEST_SMALL_GAP = 4096,
    POISON = 0xCD,
    POISONED_EDGE = 4096,
    QUARANTINE_COUNT = 1024,
    QUARANTINE_RESIDENT = 4 << 20,
};

static const uint64_t QUARANTINE_ADDRESSES = UINT64_C(16) << 30;

static RangeSet known;
static MemoryTally tallies[MEMORY_KINDS];
static int users;
static uint64_t last_id;

static struct {
    Allocation *oldest, *newest;
    Allocation *first_unscrubbed;
    uint64_t count, resident, addresses;
} quarantine;

static const char *const KIND_NAMES[MEMORY_KINDS] = {
    [MEMORY_DEVICE] = "device memory",     [MEMORY_POOLED] = "pooled memory",
    [MEMORY_PINNED] = "pinned memory",     [MEMORY_REGISTERED] = "registered memory",
    [MEMORY_MANAGED] = "managed memory",   [MEMORY_IMPORTED] = "imported memory",
    [MEMORY_VARIABLE] = "variable memory", [MEMORY_MANAGED_VARIABLE] = "managed variable memory",
    [MEMORY_ARRAY] = "array memory",       [MEMORY_HEAP] = "heap memory",
};

const char *memory_kind_name(MemoryKind kind)
{
    return KIND_NAMES[kind];
}

MemoryTally memory_tally(MemoryKind kind)
{
    return tallies[kind];
}

static bool takes_device_memory(MemoryKind kind)
{
    return kind == MEMORY_DEVICE || kind == MEMORY_POOLED || kind == MEMORY_VARIABLE ||
           kind == MEMORY_ARRAY;
}

static bool is_managed(const Allocation *allocation)
{
    return allocation->kind == MEMORY_MANAGED || allocation->kind == MEMORY_MANAGED_VARIABLE;
}

static void release_backing(Allocation *allocation)
{
    if (allocation->mapped)
        pages_unmap(allocation_bytes(allocation), allocation->reserved);
    else
        free(allocation_bytes(allocation));
    free(allocation);
}

static void stop_tracking(Allocation *allocation)
{
    footprints_forget(&allocation->tracking);
    free(allocation->tracking.states);
    free(allocation->tracking.name);
    allocation->tracking = (Tracking){0};
}

/* Gives the pages back but keeps the addresses. */
static void scrub(Allocation *allocation)
{
    stop_tracking(allocation);
    if (allocation->mapped)
        pages_revoke(allocation_bytes(allocation), allocation->reserved);
    else
        memset(allocation_bytes(allocation), POISON, allocation->range.size);
}

static uint64_t *quarantine_total(const Allocation *allocation)
{
    return allocation->mapped ? &quarantine.addresses : &quarantine.resident;
}

static void trim_quarantine(uint64_t count)
{
    if (users)
        return;
    for (Allocation *each = quarantine.first_unscrubbed; each; each = each->next_freed)
        scrub(each);
    quarantine.first_unscrubbed = NULL;
    while (quarantine.count > count || quarantine.resident > QUARANTINE_RESIDENT ||
           quarantine.addresses > QUARANTINE_ADDRESSES) {
        Allocation *oldest = quarantine.oldest;
        quarantine.oldest = oldest->next_freed;
        quarantine.count--;
        *quarantine_total(oldest) -= oldest->reserved;
        range_set_remove(&known, &oldest->range);
        release_backing(oldest);
    }
}

static int acquire_backing(Allocation *allocation, size_t alignment)
{
    size_t size = allocation->range.size;
    void *bytes;
    /* Only whole pages can be shared with another process. */
    bool shareable = allocation->kind == MEMORY_DEVICE || allocation->kind == MEMORY_IMPORTED;
    bool is_guarded = is_managed(allocation) && managed_is_exclusive();
    allocation->mapped = (shareable || is_guarded || size >= MAP_FROM) && alignment <= page_size();
    if (allocation->mapped) {
        allocation->reserved = align_to(size, MAPPED_GAP) + MAPPED_GAP;
        bytes = pages_map_sparse(allocation->reserved);
        if (!bytes)
            return -1;
    } else {
        size_t gap = ALIGNMENT + (size < LARGEST_SMALL_GAP ? size : LARGEST_SMALL_GAP);
        allocation->reserved = align_to(size + gap, ALIGNMENT);
        if (posix_memalign(&bytes, alignment > ALIGNMENT ? alignment : ALIGNMENT,
                           allocation->reserved) != 0)
            return -1;
    }
    allocation->range.base = (uintptr_t)bytes;
    return 0;
}

/* A GPU does not promise zeros, so code that counts on them should fail here. */
static void fill_fresh(const Allocation *allocation)
{
    char *bytes = allocation_bytes(allocation);
    size_t size = allocation->range.size;
    if (allocation->kind == MEMORY_VARIABLE || allocation->kind == MEMORY_MANAGED_VARIABLE) {
        if (!allocation->mapped)
            memset(bytes, 0, size);
    } else if (size < MAP_FROM) {
        memset(bytes, POISON, size);
    } else {
        memset(bytes, POISON, POISONED_EDGE);
        memset(bytes + size - POISONED_EDGE, POISON, POISONED_EDGE);
    }
}

static uint64_t room_for(MemoryKind kind, const Device *device)
{
    if (takes_device_memory(kind))
        return device->capacity - device->used;
    if (kind == MEMORY_HEAP || kind == MEMORY_IMPORTED)
        return INT64_MAX;
    return physical_memory_bytes();
}

static Allocation *allocate_once(const Allocation *wanted, size_t alignment)
{
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return NULL;
    *allocation = *wanted;
    if (acquire_backing(allocation, alignment) < 0) {
        free(allocation);
        return NULL;
    }
    range_set_add(&known, &allocation->range);
    return allocation;
}

Allocation *allocation_new(MemoryKind kind, Context *context, size_t size, size_t alignment)
{
    uint64_t room = room_for(kind, context->device);
    if (size > room) {
        call_fail(CUDA_ERROR_OUT_OF_MEMORY, "%zu bytes do not fit in %" PRIu64, size, room);
        return NULL;
    }
    Allocation wanted = {
        .range.size = size, .id = ++last_id, .kind = kind, .context = context, .shared_file = -1};
    Allocation *allocation = allocate_once(&wanted, alignment);
    if (!allocation) {
        trim_quarantine(0);
        allocation = allocate_once(&wanted, alignment);
    }
    if (!allocation) {
        call_fail_host_memory();
        return NULL;
    }
    fill_fresh(allocation);
    bool starts_unwritten = kind == MEMORY_DEVICE || kind == MEMORY_POOLED || kind == MEMORY_HEAP;
    allocation->tracking = (Tracking){.base = allocation->range.base,
                                      .size = size,
                                      .is_heap = kind == MEMORY_HEAP,
                                      .is_always_written = !starts_unwritten};
    if (takes_device_memory(kind))
        context->device->used += size;
    tallies[kind].count++;
    tallies[kind].bytes += size;
    return allocation;
}

CUresult allocation_register(Context *context, uint64_t address, size_t size, bool is_read_only)
{
    const AddressRange *next = range_set_at_or_above(&known, address);
    if (allocation_at(address) || (next && next->base - address < size))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return call_fail_host_memory();
    uint64_t lead = address % ALIGNMENT;
    *allocation = (Allocation){
        .range = {.base = address, .size = size},
        .reserved = size,
        .id = ++last_id,
        .kind = MEMORY_REGISTERED,
        .context = context,
        .constant = is_read_only,
        .tracking = {
            .base = address - lead, .size = size + lead, .lead = lead, .is_always_written = true}};
    range_set_add(&known, &allocation->range);
    tallies[MEMORY_REGISTERED].count++;
    tallies[MEMORY_REGISTERED].bytes += size;
    return CUDA_SUCCESS;
}

static void withdraw(Allocation *allocation)
{
    if (takes_device_memory(allocation->kind))
        allocation->context->device->used -= allocation->range.size;
    tallies[allocation->kind].count--;
    tallies[allocation->kind].bytes -= allocation->range.size;
    if (allocation->kind == MEMORY_REGISTERED) {
        stop_tracking(allocation);
        range_set_remove(&known, &allocation->range);
        free(allocation);
        return;
    }
    if (allocation->shared_file >= 0)
        shared_memory_close(allocation->shared_file);
    allocation->freed = true;
    allocation->name = NULL;
    allocation->peers = NULL;

    *(quarantine.oldest ? &quarantine.newest->next_freed : &quarantine.oldest) = allocation;
    quarantine.newest = allocation;
    if (!quarantine.first_unscrubbed)
        quarantine.first_unscrubbed = allocation;
    quarantine.count++;
    *quarantine_total(allocation) += allocation->reserved;
}

void allocation_free(Allocation *allocation)
{
    withdraw(allocation);
    trim_quarantine(QUARANTINE_COUNT);
}

void allocations_free_all(const Context *context)
{
    for (AddressRange *range = range_set_at_or_above(&known, 0); range;) {
        Allocation *allocation = (Allocation *)range;
        range = range_set_at_or_above(&known, range->base + 1);
        /* Variables go with their module. */
        if (allocation->context == context && !allocation->freed &&
            allocation->kind != MEMORY_POOLED && allocation->kind != MEMORY_VARIABLE &&
            allocation->kind != MEMORY_MANAGED_VARIABLE)
            withdraw(allocation);
    }
    trim_quarantine(QUARANTINE_COUNT);
}

Allocation *allocation_at(uint64_t address)
{
    Allocation *below = (Allocation *)range_set_at_or_below(&known, address);
    return below && address - below->range.base < below->reserved ? below : NULL;
}

Allocation *allocation_nearest(uint64_t address)
{
    return (Allocation *)range_set_nearest(&known, address);
}

Allocation *allocation_starting_at(uint64_t address)
{
    Allocation *allocation = allocation_at(address);
    if (allocation && allocation->range.base == address && !allocation->freed &&
        !allocation->free_queued)
        return allocation;
    call_fail(CUDA_ERROR_INVALID_VALUE, "no live allocation starts at 0x%" PRIx64, address);
    return NULL;
}

CUresult allocation_check_range(uint64_t address, uint64_t size, Allocation **found)
{
    Allocation *allocation = allocation_at(address);
    *found = allocation;
    if (!allocation || allocation->kind == MEMORY_ARRAY || allocation->kind == MEMORY_HEAP)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "0x%" PRIx64 " is in no allocation", address);
    if (allocation->freed)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "0x%" PRIx64 " has been freed", address);
    uint64_t offset = address - allocation->range.base;
    if (offset > allocation->range.size || size > allocation->range.size - offset)
        return call_fail(CUDA_ERROR_INVALID_VALUE,
                         "%" PRIu64 " bytes at offset %" PRIu64
                         " do not fit in an allocation of %" PRIu64,
                         size, offset, allocation->range.size);
    return CUDA_SUCCESS;
}

CUresult allocation_check_usable(uint64_t address, uint64_t id, const char *user)
{
    const Allocation *allocation = allocation_at(address);
    if (!allocation || allocation->id != id || allocation->freed)
        return call_fail(CUDA_ERROR_ILLEGAL_ADDRESS,
                         "the memory at 0x%" PRIx64 " was freed before a queued %s ran", address,
                         user);
    if (allocation->premature)
        return call_fail(CUDA_ERROR_ILLEGAL_ADDRESS,
                         "a %s used 0x%" PRIx64 " without waiting for the stream that allocates it",
                         user, address);
    return CUDA_SUCCESS;
}

bool allocation_is_pinned(const Allocation *allocation)
{
    return allocation->kind == MEMORY_PINNED || allocation->kind == MEMORY_REGISTERED;
}

bool allocation_is_on_host(const Allocation *allocation)
{
    return allocation_is_pinned(allocation) || is_managed(allocation);
}

bool allocation_is_visible(const Allocation *allocation, const Context *context)
{
    if (allocation->kind == MEMORY_ARRAY)
        return false;
    return allocation_is_on_host(allocation) || allocation->context->device == context->device ||
           (allocation->peers && *allocation->peers >> context->device->ordinal & 1);
}

void allocations_open_managed(bool is_open)
{
    for (AddressRange *range = range_set_at_or_above(&known, 0); range;
         range = range_set_at_or_above(&known, range->base + 1)) {
        const Allocation *allocation = (Allocation *)range;
        if (is_managed(allocation) && allocation->mapped && !allocation->freed)
            pages_set_access(allocation_bytes(allocation), allocation->reserved, is_open);
    }
}

void memory_use_begin(void)
{
    users++;
    driver_unlock();
}

void memory_use_end(void)
{
    driver_lock();
    users--;
    trim_quarantine(QUARANTINE_COUNT);
}

bool memory_is_in_use(void)
{
    return users > 0;
}
