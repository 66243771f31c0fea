/* Checks each access, and finds where its bytes are on the host. */
#ifndef CUDA_EXT_CPU_RUN_MEMORY_H
#define CUDA_EXT_CPU_RUN_MEMORY_H

#include "cpu/run/planes.h"

typedef struct {
    Space space;
    AccessKind kind;
    uint32_t size; /* a power of two, and the alignment too */
} Access;

/* A stretch of a thread's addresses, and where it is on the host. */
typedef struct {
    uint64_t base, size;
    char *host;
    size_t lane_stride;
    bool private_to_worker;
} Mapping;

/* Finds the mapping that holds the whole access. Returns -1 after reporting a fault. */
int map_access(Warp *warp, const Instruction *in, unsigned lane, Access access, uint64_t address,
               Mapping *mapping);
char *map_address(Warp *warp, const Instruction *in, unsigned lane, Access access,
                  uint64_t address); /* the same, giving the host address or NULL */

/* Shared and local addresses have 32 bits, whatever register holds them. */
static inline uint64_t address_mask(Space space)
{
    return space >= SPACE_SHARED ? UINT32_MAX : UINT64_MAX;
}

/* Where an address of that space leads. A generic one may lie in a window. */
static inline Space space_of_address(Space space, uint64_t address)
{
    if (space != SPACE_GENERIC)
        return space;
    if (address >> 32 == SHARED_WINDOW >> 32)
        return SPACE_SHARED;
    return address >> 32 == LOCAL_WINDOW >> 32 ? SPACE_LOCAL : SPACE_GLOBAL;
}

/* Of an instruction whose first input is the base of an address. */
static inline uint64_t address_of(const Warp *warp, const Instruction *in, unsigned lane)
{
    return (read_input(warp, in, 0, lane) + in->offset) & address_mask(in->space);
}

/* The same for every lane, counted from `origin`. */
ALWAYS_INLINE void addresses_from(const Warp *warp, const Instruction *in, uint64_t origin,
                                  uint64_t addresses[WARP_SIZE])
{
    Slot base = in->operands[in->output_count];
    const void *plane = plane_of(warp, base);
    uint64_t shift = in->offset - origin, mask = address_mask(in->space);
    if (slot_kind(base) == PLANE_WIDE)
        for (int lane = 0; lane < WARP_SIZE; lane++)
            addresses[lane] = (((const uint64_t *)plane)[lane] + shift) & mask;
    else
        for (int lane = 0; lane < WARP_SIZE; lane++)
            addresses[lane] = (((const uint32_t *)plane)[lane] + shift) & mask;
}

static inline char *mapped_address(const Mapping *mapping, unsigned lane, uint64_t address)
{
    return mapping->host + lane * mapping->lane_stride + (address - mapping->base);
}

#endif
