/* Blocks are handed out in a circle, so a freed one stays recognisable for as long as possible.
 * Their records are kept outside the arena, where no kernel can damage them. */
#include "cpu/services/heap.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/services/fault.h"
#include "cpu/services/ranges.h"

enum { ALIGNMENT = 16, GAP = 16, POISON = 0xCD, POISONED_BYTES = 4096 };

typedef struct {
    AddressRange range;
    bool freed;
} Block;

struct DeviceHeap {
    pthread_mutex_t mutex;
    RangeSet blocks;
    uint64_t start, end, cursor;
    uint64_t limit, used;
};

size_t device_heap_arena_size(size_t limit)
{
    return 2 * limit + GAP;
}

DeviceHeap *device_heap_create(uint64_t arena, size_t limit)
{
    DeviceHeap *heap = malloc(sizeof *heap);
    if (!heap)
        return NULL;
    *heap = (DeviceHeap){.start = arena,
                         .end = arena + device_heap_arena_size(limit),
                         .cursor = arena,
                         .limit = limit};
    pthread_mutex_init(&heap->mutex, NULL);
    return heap;
}

void device_heap_destroy(DeviceHeap *heap)
{
    if (!heap)
        return;
    range_set_clear(&heap->blocks, free);
    pthread_mutex_destroy(&heap->mutex);
    free(heap);
}

static uint64_t footprint(uint64_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT + GAP;
}

/* The first place from `at` on, or 0. Freed blocks in the way are forgotten. */
static uint64_t find_place(DeviceHeap *heap, uint64_t at, uint64_t length)
{
    while (length <= heap->end - at) {
        Block *next = (Block *)range_set_at_or_above(&heap->blocks, at);
        if (!next || next->range.base - at >= length)
            return at;
        if (next->freed) {
            range_set_remove(&heap->blocks, &next->range);
            free(next);
        } else {
            at = next->range.base + footprint(next->range.size);
        }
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
    address = (address + alignment - 1) & -alignment;
    Block *block = address ? malloc(sizeof *block) : NULL;
    if (!block)
        return 0;
    *block = (Block){.range = {address, size}};
    if (range_set_add(&heap->blocks, &block->range) < 0) {
        free(block);
        return 0;
    }
    heap->used += footprint(size);
    heap->cursor = address + footprint(size);
    return address;
}

uint64_t device_heap_allocate(DeviceHeap *heap, uint64_t size, uint64_t alignment)
{
    pthread_mutex_lock(&heap->mutex);
    uint64_t address = place_block(heap, size, alignment < ALIGNMENT ? ALIGNMENT : alignment);
    pthread_mutex_unlock(&heap->mutex);
    if (address)
        memset((void *)(uintptr_t)address, POISON, size < POISONED_BYTES ? size : POISONED_BYTES);
    return address;
}

int device_heap_free(DeviceHeap *heap, uint64_t address, ExecError *error)
{
    pthread_mutex_lock(&heap->mutex);
    Block *block = (Block *)range_set_at_or_below(&heap->blocks, address);
    int status = 0;
    if (!block || block->range.base != address) {
        status = service_fault(error, EXEC_ILLEGAL_ADDRESS,
                               "free() of 0x%" PRIx64 ", which malloc() did not return", address);
    } else if (block->freed) {
        status = service_fault(error, EXEC_ILLEGAL_ADDRESS,
                               "free() of a block of %" PRIu64 " bytes that is already freed",
                               block->range.size);
    } else {
        block->freed = true;
        heap->used -= footprint(block->range.size);
    }
    pthread_mutex_unlock(&heap->mutex);
    return status;
}

int device_heap_find(DeviceHeap *heap, uint64_t address, ExecAllocation *found)
{
    pthread_mutex_lock(&heap->mutex);
    const Block *block = (const Block *)range_set_nearest(&heap->blocks, address);
    if (block)
        *found = (ExecAllocation){
            .base = block->range.base, .size = block->range.size, .freed = block->freed};
    pthread_mutex_unlock(&heap->mutex);
    return block ? 0 : -1;
}
