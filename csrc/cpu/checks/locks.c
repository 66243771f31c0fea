#include "cpu/checks/locks.h"

void locks_note_fence(Locks *locks, Lanes lanes, uint8_t ordering)
{
    for (Reach reach = 0; ordering & ORDER_ACQUIRES && reach <= reach_of(ordering); reach++)
        locks->fenced[reach] |= lanes;
}

static bool swaps(const MemoryAccess *access)
{
    return access->size == sizeof(uint32_t) && access->in->effect >= EFFECT_EXCHANGE;
}

static uint32_t new_value(const Warp *warp, const MemoryAccess *access, unsigned lane)
{
    const Instruction *in = access->in;
    return (uint32_t)read_input(warp, in, in->effect == EFFECT_COMPARE_AND_SWAP ? 2 : 1, lane);
}

Lanes locks_release(Locks *locks, const Warp *warp, const MemoryAccess *access)
{
    Lanes released = 0;
    bool sets = swaps(access) || (access->size == sizeof(uint32_t) && access->kind == ACCESS_WRITE);
    FOR_EACH_LANE (lane, sets ? locks->holders & access->lanes : 0)
        if (locks->words[lane] == access->start + access->offsets[lane] &&
            locks->open_values[lane] == new_value(warp, access, lane))
            released |= 1U << lane;
    locks->holders &= ~access->lanes;
    return released;
}

bool locks_take(Locks *locks, const Warp *warp, const MemoryAccess *access, Lanes lanes,
                uint32_t time)
{
    Lanes takers = 0;
    bool compares = access->in->effect == EFFECT_COMPARE_AND_SWAP;
    for (Lanes rest = swaps(access) && !(access->ordering & ORDER_ACQUIRES) ? lanes : 0; rest;) {
        unsigned lane = first_lane(rest); /* of those at one word, it goes first */
        const char *word = access->start + access->offsets[lane];
        uint32_t old = __atomic_load_n((const uint32_t *)word, __ATOMIC_RELAXED);
        rest &= ~lanes_like_first(access->offsets, rest);
        if (old == new_value(warp, access, lane) ||
            old != (compares ? (uint32_t)read_input(warp, access->in, 1, lane) : 0))
            continue;
        takers |= 1U << lane;
        locks->words[lane] = word;
        locks->open_values[lane] = old;
        locks->taken_at[lane] = time;
    }
    locks->holders |= takers;
    for (Reach reach = 0; reach < SCOPES; reach++) {
        locks->fenced[reach] &= ~takers;
        locks->guarded[reach] &= ~takers;
    }
    return takers != 0;
}
