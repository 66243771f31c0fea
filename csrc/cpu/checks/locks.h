/* A thread that takes a lock with no acquire races with the holder before it. If it happens to be
 * the first, this run has no such holder, but another would. So its unlock is made not to release
 * what it did under the lock, and the race shows against the next holder instead.
 *
 * A lock is a word that a thread swaps, and then gives its old value back, with only plain accesses
 * and fences between. */
#ifndef CUDA_EXT_CPU_CHECKS_LOCKS_H
#define CUDA_EXT_CPU_CHECKS_LOCKS_H

#include "cpu/run/observer.h"

typedef enum { FOR_BLOCK, FOR_DEVICE, SCOPES } Reach;

static inline Reach reach_of(uint8_t ordering)
{
    return ordering & ORDER_SPANS_BLOCKS ? FOR_DEVICE : FOR_BLOCK;
}

/* Of one warp. None are held when it is zeroed. */
typedef struct {
    Lanes holders;
    Lanes fenced[SCOPES];  /* since they took the lock */
    Lanes guarded[SCOPES]; /* they have accessed something after that fence */
    const char *words[WARP_SIZE];
    uint32_t open_values[WARP_SIZE], taken_at[WARP_SIZE];
} Locks;

void locks_note_fence(Locks *locks, Lanes lanes, uint8_t ordering);

static inline void locks_note_plain_access(Locks *locks, Lanes lanes)
{
    for (Reach reach = 0; reach < SCOPES; reach++)
        locks->guarded[reach] |= locks->fenced[reach] & lanes;
}

/* Before a strong access: the lanes that it unlocks. No lane of it holds a lock afterwards. */
Lanes locks_release(Locks *locks, const Warp *warp, const MemoryAccess *access);
/* Then notes the lanes that it locks, and returns whether there are any. */
bool locks_take(Locks *locks, const Warp *warp, const MemoryAccess *access, Lanes lanes,
                uint32_t time);

#endif
