/* Every piece of memory that the device knows, found by address.
 *
 * Each is followed by a gap that belongs to nobody. A freed one keeps its addresses for a while, so
 * that a late access is named and does not land in a newer allocation. */
#ifndef CX_CPU_DRIVER_ALLOCATION_H
#define CX_CPU_DRIVER_ALLOCATION_H

#include "cpu/checks/tracking.h"
#include "cpu/driver/device.h"
#include "cpu/services/ranges.h"

typedef enum {
    MEMORY_DEVICE,
    MEMORY_POOLED,
    MEMORY_PINNED,
    MEMORY_REGISTERED, /* the caller's own, so it has no gap and no quarantine */
    MEMORY_MANAGED,
    MEMORY_IMPORTED, /* from another process */
    MEMORY_VARIABLE,
    MEMORY_MANAGED_VARIABLE,
    MEMORY_ARRAY,
    MEMORY_HEAP,
    MEMORY_KINDS,
} MemoryKind;

typedef struct Allocation {
    AddressRange range; /* the size is as asked for */
    size_t reserved;    /* with the gap */
    uint64_t id;
    MemoryKind kind;
    Context *context;
    bool mapped; /* as whole pages, not from malloc */
    bool freed;
    bool free_queued;
    bool premature; /* its stream has not reached the point at which it is allocated */
    bool constant;
    const char *name;
    struct Pool *pool;
    const unsigned *peers; /* its pool's, or NULL: a bit for each other device that can use it */
    int shared_file;       /* -1 unless other processes can map it */
    struct Allocation *next_freed;
    Tracking tracking;
} Allocation;

static inline void *allocation_bytes(const Allocation *allocation)
{
    return (void *)(uintptr_t)allocation->range.base;
}

/* On failure, sets the reason that goes with CUDA_ERROR_OUT_OF_MEMORY. `alignment` may be 0. */
Allocation *allocation_new(MemoryKind kind, Context *context, size_t size, size_t alignment);
CUresult allocation_register(Context *context, uint64_t address, size_t size, bool is_read_only);
/* Registered memory must not be in use. */
void allocation_free(Allocation *allocation);
/* Pooled memory belongs to the device and stays. */
void allocations_free_all(const Context *context);

/* The one, live or freed, whose bytes or gap hold the address; NULL for ordinary host memory. */
Allocation *allocation_at(uint64_t address);
Allocation *allocation_nearest(uint64_t address);
/* The live one that starts there; else sets the reason that goes with CUDA_ERROR_INVALID_VALUE. */
Allocation *allocation_starting_at(uint64_t address);
/* Checks that the bytes lie in one live allocation, which copies may use. */
CUresult allocation_check_range(uint64_t address, uint64_t size, Allocation **found);
/* For queued work that is about to run: checks that the allocation with this id is still there. */
CUresult allocation_check_usable(uint64_t address, uint64_t id, const char *user);
bool allocation_is_pinned(const Allocation *allocation);
bool allocation_is_on_host(const Allocation *allocation);
bool allocation_is_visible(const Allocation *allocation, const Context *context);

static inline bool managed_is_exclusive(void)
{
    return !device_attributes[CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS];
}

/* Where that is so: whether managed memory can be touched from now on. */
void allocations_open_managed(bool is_open);

/* Between these, the caller does not hold the lock, and no memory is unmapped. */
void memory_use_begin(void);
void memory_use_end(void);
bool memory_is_in_use(void);

typedef struct {
    uint64_t count;
    uint64_t bytes;
} MemoryTally;

MemoryTally memory_tally(MemoryKind kind);
const char *memory_kind_name(MemoryKind kind);

#endif
