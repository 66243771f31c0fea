/* Happens-before among the threads of a grid, as the PTX memory model has it.
 *
 * Each warp has a time, which moves on whenever it synchronises. A barrier for a whole block or
 * warp costs one number, `since`: all its threads know of what they did before that time. Only the
 * other ways to synchronise need clocks, whose agents are the threads. */
#ifndef CUDA_EXT_CPU_CHECKS_ORDERING_H
#define CUDA_EXT_CPU_CHECKS_ORDERING_H

#include "cpu/checks/budget.h"
#include "cpu/checks/clock.h"
#include "cpu/checks/locks.h"

/* __threadfence() is sequentially consistent, so it need not be in the thread that passes the flag:
 * a barrier hands on all the parts of a view. */
typedef enum {
    KNOWN, /* what happens before */
    SEEN,  /* by reach: what relaxed reads have met, and a fence would acquire */
    /* What a ticket has met, and the block's next barrier acquires. The model wants a fence there,
     * but NVIDIA's own pattern for the last block has none. */
    TICKETED = SEEN + SCOPES,
    FENCED, /* by reach: what a fence has covered, and a strong write releases */
    VIEW_PARTS = FENCED + SCOPES,
} ViewPart;

typedef struct {
    Clock *parts[VIEW_PARTS];
} View;

/* A thread's view is its own, joined with its warp's and its block's. */
typedef struct {
    uint32_t now, since;
    Lanes with_views;
    Lanes with_fences[SCOPES];
    View view, views[WARP_SIZE];
    uint32_t fence_times[SCOPES][WARP_SIZE]; /* a thread's own share of FENCED */
    Locks locks;
} WarpOrder;

/* What strong writes have released, by address. */
typedef struct {
    Store store;
    Table by_address;
    struct Flag *newest;
} Flags;

/* It is ready for a block when zeroed, and again after `order_end_block`. */
typedef struct {
    uint32_t since;
    bool has_views;
    View view, arrivals[BARRIER_COUNT];
    Flags flags; /* as far as they are for this block */
    WarpOrder warps[];
} BlockOrder;

/* In a clock, the group after a block's warps stands for all its threads. */
enum { WHOLE_BLOCK = MAX_BLOCK_THREADS / WARP_SIZE };

static inline uint64_t group_of(uint64_t block, unsigned warp)
{
    return block * 2 * WHOLE_BLOCK + warp;
}

void order_begin_block(BlockOrder *order, const Block *block);
void order_end_block(BlockOrder *order, const Block *block);
void flags_release(Flags *flags);

void order_fence(BlockOrder *order, const Warp *warp, Lanes lanes, uint8_t ordering);
void order_warp_barrier(BlockOrder *order, const Warp *warp, Lanes members);
/* A shuffle or a vote does not order the lanes' own accesses. It does pass on what one has
 * acquired, as cooperative groups count on: a leader waits, and tells the others. */
void order_exchange(BlockOrder *order, const Warp *warp, Lanes members);
void order_barrier(BlockOrder *order, const Block *block, unsigned number);
/* One side of a barrier that is not for the whole block. */
void order_arrive(BlockOrder *order, const Warp *warp, Lanes lanes, View *meeting);
void order_depart(BlockOrder *order, const Warp *warp, Lanes lanes, const View *meeting);
void view_join(View *view, const View *other);
void view_clear(View *view);

/* A strong access releases, and then acquires. Calls for global memory must not overlap. */
void order_strong_access(BlockOrder *order, Flags *device_flags, const Warp *warp,
                         const MemoryAccess *access);

#endif
