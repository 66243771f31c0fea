/* Stream-ordered allocation. A pool only counts the bytes that a real one would keep: addresses
 * are not reused, so that a use after free is caught. */
#ifndef CX_CPU_DRIVER_MEMORY_POOL_H
#define CX_CPU_DRIVER_MEMORY_POOL_H

#include "cpu/driver/allocation.h"

/* Frees at once; the allocation's pool, if it has one, keeps the bytes up to its threshold. */
void pool_free(Allocation *allocation);
/* If `size` bytes are not free, lets the queued frees run, as a GPU would have by now. Waits. */
void pools_make_room(const Device *device, size_t size);

#endif
