/* Follows each cp.async of a block until something waits for it, and what each mbarrier orders. */
#ifndef CUDA_EXT_CPU_CHECKS_ASYNCHRONOUS_H
#define CUDA_EXT_CPU_CHECKS_ASYNCHRONOUS_H

#include "cpu/checks/conflicts.h"

typedef struct {
    Record record;
    uint32_t offset, size, group;
} Flight;

typedef LIST(Flight) Flights;

/* Zeroed, it is ready for a block, apart from the first four. */
typedef struct {
    RecordFormat format;
    BlockOrder *order;
    History *shared;
    Shelf *shelf;
    Store store;
    struct WarpFlights *warps; /* NULL until the first copy */
    Table mbarriers;           /* by offset */
    struct Mbarrier *newest;
} Asynchronous;

/* `record` is that of lane 0. */
void asynchronous_copy(Asynchronous *state, const Warp *warp, const MemoryAccess *access,
                       Record record);
void asynchronous_event(Asynchronous *state, const Warp *warp, SyncEvent event);
/* Leaves it ready for another block. */
void asynchronous_end_block(Asynchronous *state, const Block *block);

#endif
