#include "cpu/run/observer.h"

#define FOR_EACH_OBSERVER(observer, worker, hook)                                                  \
    for (Observer *const *observer##_at = (worker)->grid->launch->observers, *observer;            \
         (observer = *observer##_at); observer##_at++)                                             \
        if (observer->hook)

/* An observer that fails has stopped the grid. */
void observe_block(Worker *worker, Block *block)
{
    FOR_EACH_OBSERVER (observer, worker, begin_block)
        if (observer->begin_block(observer, worker, block) < 0)
            return;
}

void observe_end_of_block(Worker *worker, Block *block)
{
    FOR_EACH_OBSERVER (observer, worker, end_block)
        observer->end_block(observer, worker, block);
    if (worker->grid->launch->observer_count)
        speculation_end_block(worker, block);
}

int observe_instruction(Warp *warp, const Instruction *in, Lanes lanes)
{
    FOR_EACH_OBSERVER (observer, warp->worker, instruction)
        if (observer->instruction(observer, warp, in, lanes) < 0)
            return -1;
    return 0;
}

void observe_allocation(Warp *warp, uint64_t address, uint64_t size)
{
    const ExecHost *host = host_of(warp);
    ExecAllocation found;
    if (host->find_allocation(host->context, address, true, &found) < 0)
        return;
    FOR_EACH_OBSERVER (observer, warp->worker, allocate)
        observer->allocate(observer, warp, found.tracking, address, size);
}

static int report_access(Warp *warp, const MemoryAccess *access)
{
    FOR_EACH_OBSERVER (observer, warp->worker, access)
        if (observer->access(observer, warp, access) < 0)
            return -1;
    return 0;
}

/* Gives offsets to the lanes whose accesses lie in the mapping, and returns those. */
static Lanes place_lanes(MemoryAccess *access, Lanes lanes, const uint64_t addresses[WARP_SIZE],
                         const Mapping *mapping, uint64_t origin)
{
    uint64_t base = mapping->base, last = mapping->size - access->size, odd = access->size - 1;
    if (lanes == ALL_LANES) {
        uint64_t beyond = 0, bits = 0;
        for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
            uint64_t offset = addresses[lane] - base;
            access->offsets[lane] = origin + offset;
            beyond |= offset | (last - offset);
            bits |= addresses[lane];
        }
        if (!(beyond >> 63) && !(bits & odd))
            return lanes;
    }
    Lanes placed = 0;
    FOR_EACH_LANE (lane, lanes) {
        access->offsets[lane] = origin + addresses[lane] - base;
        placed |= (Lanes)(addresses[lane] - base <= last && !(addresses[lane] & odd)) << lane;
    }
    return placed;
}

int observe_access(Warp *warp, MemoryAccess *access, Space space,
                   const uint64_t addresses[WARP_SIZE])
{
    Lanes shared = 0;
    for (Lanes rest = access->lanes; rest;) {
        unsigned lane = first_lane(rest);
        Mapping mapping;
        if (map_access(warp, access->in, lane, (Access){space, access->kind, access->size},
                       addresses[lane], &mapping) < 0)
            return -1;
        Space found = space_of_address(space, addresses[lane]);
        const CachedAllocation *cached = cached_allocation(warp->worker, access->in);
        char *start = found == SPACE_SHARED ? warp->block->shared : cached->tracked_start;
        access->lanes = place_lanes(access, rest, addresses, &mapping,
                                    (uintptr_t)mapping.host - (uintptr_t)start);
        rest &= ~access->lanes;
        if (found == SPACE_SHARED)
            shared |= access->lanes;
        if (found >= SPACE_SHARED)
            continue;
        access->tracking = cached->tracking;
        access->start = start;
        if (report_access(warp, access) < 0)
            return -1;
        access->continues = true;
    }
    if (!shared)
        return 0;
    access->lanes = shared;
    access->is_shared = true;
    access->tracking = NULL;
    access->start = warp->block->shared;
    return report_access(warp, access);
}

static const char *stored_bytes(const Warp *warp, const Instruction *in, Lanes lanes, char *room)
{
    size_t size = type_bits(in->type) / 8;
    if (in->variant == 1 && plane_bytes(slot_kind(in->operands[1])) == size * WARP_SIZE)
        return plane_of(warp, in->operands[1]);
    FOR_EACH_LANE (lane, lanes) {
        for (size_t element = 0; element < in->variant; element++) {
            uint64_t value = read_lane(warp, in->operands[element + 1], lane);
            /* What is written past the element is overwritten by the next. */
            memcpy(room + ((size_t)lane * in->variant + element) * size, &value, sizeof value);
        }
    }
    return room;
}

/* Of a load that the compiler has widened, only the elements that are read. */
static int observe_load_again(Warp *warp, NeededLoad needed, Certainty certainty)
{
    const Instruction *load = needed.load;
    uint32_t size = type_bits(load->type) / 8, step = load->unread_outputs ? 1 : load->variant;
    uint64_t addresses[WARP_SIZE];
    addresses_from(warp, load, 0, addresses);
    for (unsigned element = 0; element < load->variant; element += step) {
        MemoryAccess access = {.in = needed.place,
                               .certainty = certainty,
                               .evidence = needed.evidence,
                               .may_be_padding = load->may_be_padding || load->unread_outputs,
                               .size = size * step,
                               .lanes = needed.lanes};
        if (!(load->unread_outputs >> element & 1) &&
            observe_access(warp, &access, load->space, addresses) < 0)
            return -1;
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            addresses[lane] += size;
    }
    return 0;
}

static void examine_load(Warp *warp, NeededLoad load)
{
    observe_load_again(warp, load, DOUBTFUL);
}

static void before_synchronising(Warp *warp)
{
    if (warp->speculates)
        speculation_synchronise(warp, examine_load);
}

/* An observer that fails has stopped the grid, which ends with this turn of the warp. */
void observe_event(Warp *warp, EventKind kind, Lanes lanes, uint32_t value)
{
    Block *block = warp->block;
    for (uint32_t i = 0; kind == EVENT_BARRIER && i < block->warp_count; i++)
        if (block->warps[i].barrier == (int)value)
            before_synchronising(&block->warps[i]);
    if (kind != EVENT_BARRIER && kind != EVENT_EXCHANGE)
        before_synchronising(warp);
    FOR_EACH_OBSERVER (observer, warp->worker, synchronise)
        observer->synchronise(observer, warp, (SyncEvent){kind, lanes, value});
}

static int observe_effect(Warp *warp, const Instruction *in, Lanes lanes)
{
    char room[WARP_SIZE * WIDEST_ACCESS + sizeof(uint64_t)];
    uint64_t addresses[WARP_SIZE];
    bool is_atomic = in->effect >= EFFECT_ATOMIC, stores = in->effect == EFFECT_STORE;
    MemoryAccess access;
    memset(&access, 0, offsetof(MemoryAccess, offsets));
    access.offsets[WARP_SIZE] = 0;
    access.in = in;
    access.kind = is_atomic ? ACCESS_UPDATE : stores ? ACCESS_WRITE : ACCESS_READ;
    access.ordering = in->ordering;
    access.size = type_bits(in->type) / 8 * (is_atomic ? 1 : in->variant);
    access.lanes = lanes;
    access.stored = stores ? stored_bytes(warp, in, lanes, room) : NULL;
    access.certainty = in->is_speculative || in->unread_outputs ? SPECULATIVE : CERTAIN;
    access.may_be_padding = in->may_be_padding;
    addresses_from(warp, in, 0, addresses);
    if (lanes != ALL_LANES)
        memset(access.offsets, 0, sizeof access.offsets);
    if (in->is_speculative)
        speculation_begin(warp, in, lanes);
    if (in->ordering & (ORDER_ACQUIRES | ORDER_RELEASES))
        before_synchronising(warp);
    if (observe_access(warp, &access, in->space, addresses) < 0)
        return -1;
    return in->unread_outputs && !in->is_speculative
               ? observe_load_again(warp, (NeededLoad){in, in, lanes, NULL}, CONFIRMED)
               : 0;
}

int observe_needed_loads(Warp *warp, const Instruction *in, Lanes lanes)
{
    NeededLoad needed[MAX_SPECULATED_LOADS];
    unsigned count = speculation_follow(warp, in, lanes, needed);
    for (unsigned i = 0; i < count; i++)
        if (observe_load_again(warp, needed[i], needed[i].evidence ? CONVICTED : CONFIRMED) < 0)
            return -1;
    return 0;
}

Step run_observed(Warp *warp, const Instruction *in, Lanes lanes)
{
    if (in->effect == EFFECT_FENCE)
        observe_event(warp, EVENT_FENCE, lanes, in->ordering);
    if (in->effect < EFFECT_LOAD)
        return in->run(warp, in, lanes);
    /* Observers must see the values that threads pass in the order in which they do. */
    Grid *grid = warp->worker->grid;
    bool is_in_turn = in->ordering & ORDER_STRONG && in->space != SPACE_SHARED &&
                      grid->kernel->reached_traits & TRAIT_OBSERVES;
    if (is_in_turn && !mutex_try_lock(&grid->observation_lock)) {
        warp->worker->waits++;
        mutex_lock(&grid->observation_lock);
    }
    Step step = observe_effect(warp, in, lanes) < 0 ? STEP_FAULT : in->run(warp, in, lanes);
    if (is_in_turn)
        mutex_unlock(&grid->observation_lock);
    return step;
}
