/* Blocks are handed out in a circle, so a freed one stays recognisable for as long as possible.
 * Their records are kept outside the region, where no kernel can damage them. */
#include "cpu/services/heap.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "cpu/services/ranges.h"
#include "cpu/services/service_error.h"
#include "os/lock.h"

enum { ALIGNMENT = 16, GAP = 16, POISON = 0xCD, POISONED_BYTES = 4096 };

typedef struct {
    AddressRange range;
    bool freed;
} Block;

struct DeviceHeap {
    Mutex mutex;
    RangeSet blocks;
    uint64_t start, end, cursor;
    uint64_t limit, used;
};

size_t device_heap_region_size(size_t limit)
{
    return 2 * limit + GAP;
}

DeviceHeap *device_heap_create(uint64_t region, size_t limit)
{
    DeviceHeap *heap = malloc(sizeof *heap);
    if (!heap)
        return NULL;
    *heap = (DeviceHeap){.start = region,
                         .end = region + device_heap_region_size(limit),
                         .cursor = region,
                         .limit = limit};
    mutex_init(&heap->mutex);
    return heap;
}

static void forget_block(DeviceHeap *heap, Block *block)
{
    range_set_remove(&heap->blocks, &block->range);
    free(block);
}

void device_heap_destroy(DeviceHeap *heap)
{
    if (!heap)
        return;
    for (AddressRange *range; (range = range_set_at_or_above(&heap->blocks, 0));)
        forget_block(heap, (Block *)range);
    free(heap);
}

static uint64_t footprint(uint64_t size)
{
    return align_to(size, ALIGNMENT) + GAP;
}

/* The first place from `at` on, or 0. Freed blocks in the way are forgotten. */
static uint64_t find_place(DeviceHeap *heap, uint64_t at, uint64_t length)
{
    while (length <= heap->end - at) {
        Block *next = (Block *)range_set_at_or_above(&heap->blocks, at);
        if (!next || next->range.base - at >= length)
            return at;
        if (next->freed)
            forget_block(heap, next);
        else
            at = next->range.base + footprint(next->range.size);
    }
    return 0;
}

static uint64_t place_block(DeviceHeap *heap, uint64_t size, uint64_t alignment)
{
    if (size > heap->limit || footprint(size) > heap->limit - heap->used)
        return 0;
    uint64_t room = footprint(size) + alignment - ALIGNMENT;
    uint64_t address = find_place(heap, heap->cursor, room);
    if (!address)
        address = find_place(heap, heap->start, room);
    address = align_to(address, alignment);
    Block *block = address ? malloc(sizeof *block) : NULL;
    if (!block)
        return 0;
    *block = (Block){.range = {.base = address, .size = size}};
    range_set_add(&heap->blocks, &block->range);
    heap->used += footprint(size);
    heap->cursor = address + footprint(size);
    return address;
}

uint64_t device_heap_allocate(DeviceHeap *heap, uint64_t size, uint64_t alignment)
{
    mutex_lock(&heap->mutex);
    uint64_t address = place_block(heap, size, alignment < ALIGNMENT ? ALIGNMENT : alignment);
    mutex_unlock(&heap->mutex);
    if (address)
        memset((void *)(uintptr_t)address, POISON, size < POISONED_BYTES ? size : POISONED_BYTES);
    return address;
}

int device_heap_free(DeviceHeap *heap, uint64_t address, ExecError *error)
{
    mutex_lock(&heap->mutex);
    Block *block = (Block *)range_set_at_or_below(&heap->blocks, address);
    int status = 0;
    if (!block || block->range.base != address) {
        status = service_fail(error, EXEC_ILLEGAL_ADDRESS,
                              "free() of 0x%" PRIx64 ", which malloc() did not return", address);
    } else if (block->freed) {
        status = service_fail(error, EXEC_ILLEGAL_ADDRESS,
                              "free() of a block of %" PRIu64 " bytes that is already freed",
                              block->range.size);
    } else {
        block->freed = true;
        heap->used -= footprint(block->range.size);
    }
    mutex_unlock(&heap->mutex);
    return status;
}

int device_heap_find(DeviceHeap *heap, uint64_t address, ExecAllocation *found)
{
    mutex_lock(&heap->mutex);
    const Block *block = (const Block *)range_set_nearest(&heap->blocks, address);
    if (block)
        *found = (ExecAllocation){
            .base = block->range.base, .size = block->range.size, .freed = block->freed};
    mutex_unlock(&heap->mutex);
    return block ? 0 : -1;
}
