/* malloc and free for kernels. Safe to call from several threads. */
#ifndef CX_CPU_SERVICES_HEAP_H
#define CX_CPU_SERVICES_HEAP_H

#include "cpu/executor.h"

typedef struct DeviceHeap DeviceHeap;

/* The caller provides a region of this size for a heap of `limit` bytes. */
size_t device_heap_region_size(size_t limit);
DeviceHeap *device_heap_create(uint64_t region, size_t limit);
void device_heap_destroy(DeviceHeap *heap);

uint64_t device_heap_allocate(DeviceHeap *heap, uint64_t size, uint64_t alignment);
int device_heap_free(DeviceHeap *heap, uint64_t address, ExecError *error);
/* The block, live or freed, that is nearest to the address; -1 if there is none. */
int device_heap_find(DeviceHeap *heap, uint64_t address, ExecAllocation *found);

#endif
