#include "cpu/checks/races.h"

#include <stdlib.h>

#include "cpu/checks/asynchronous.h"

enum { CROWD_BYTES = 16 << 20 };

/* A worker's blocks use one after the other. */
typedef struct BlockState {
    struct BlockState *next, *next_spare;
    History *shared;
    BlockOrder *order;
    Asynchronous asynchronous;
} BlockState;

typedef struct WorkerState {
    struct WorkerState *next;
    Shelf shelf;
    SiteCache sites;
    BlockState *blocks, *spare_blocks;
} WorkerState;

static int check_limits(RaceCheck *self, Grid *grid, uint32_t time)
{
    if (budget_is_exhausted())
        return conclude(self->inquiry, grid, report_limit("memory", budget.limit));
    if (time >= self->format.last_time)
        return conclude(self->inquiry, grid, report_limit("time", self->format.last_time));
    return 0;
}

static WorkerState *add_worker(RaceCheck *self)
{
    WorkerState *worker = budget_check(calloc(1, sizeof *worker));
    if (!worker)
        return NULL;
    worker->shelf.crowd_allowance = &self->crowd_allowance;
    mutex_lock(&self->lock);
    worker->next = self->workers;
    self->workers = worker;
    mutex_unlock(&self->lock);
    return worker;
}

static BlockState *take_block_state(RaceCheck *self, WorkerState *worker, const Grid *grid,
                                    const Block *block)
{
    BlockState *state = worker->spare_blocks;
    if (state) {
        worker->spare_blocks = state->next_spare;
        return state;
    }
    Store *store = &worker->shelf.store;
    state = store_allocate(store, sizeof *state);
    BlockOrder *order =
        store_allocate(store, sizeof *order + block->warp_count * sizeof(WarpOrder));
    History *shared = state && order ? history_new(grid->shared_bytes) : NULL;
    if (!shared)
        return NULL;
    *state = (BlockState){
        .next = worker->blocks,
        .shared = shared,
        .order = order,
        .asynchronous = {
            .format = self->format, .order = order, .shared = shared, .shelf = &worker->shelf}};
    return worker->blocks = state;
}

static int begin_block(Observer *observer, Worker *worker, Block *block)
{
    RaceCheck *self = (RaceCheck *)observer;
    void **own = &worker->observed[observer->index];
    if (!*own)
        *own = add_worker(self);
    BlockState *state = *own ? take_block_state(self, *own, worker->grid, block) : NULL;
    block->observed[observer->index] = state;
    if (state)
        order_begin_block(state->order, block);
    return check_limits(self, worker->grid, 0);
}

static void end_block(Observer *observer, Worker *worker, Block *block)
{
    WorkerState *own = worker->observed[observer->index];
    BlockState *state = block->observed[observer->index];
    if (!state)
        return;
    asynchronous_end_block(&state->asynchronous, block);
    order_end_block(state->order, block);
    state->next_spare = own->spare_blocks;
    own->spare_blocks = state;
}

static History *history_of(RaceCheck *self, Tracking *tracking)
{
    History *history = atomic_load_explicit(&tracking->history, memory_order_acquire);
    if (history)
        return history;
    mutex_lock(&self->lock);
    if (!(history = tracking->history) && (history = history_new(tracking->size))) {
        history->tracking = tracking;
        history->next = self->histories;
        tracking->history = self->histories = history;
    }
    mutex_unlock(&self->lock);
    return history;
}

/* Only cooperative groups use the reserved shared memory, and they order it by shuffles. */
static History *history_for(RaceCheck *self, const BlockState *block, const MemoryAccess *access)
{
    if (!access->is_shared)
        return access->tracking ? history_of(self, access->tracking) : NULL;
    bool is_reserved = access->offsets[first_lane(access->lanes)] < RESERVED_SHARED_BYTES;
    return is_reserved || self->inquiry->is_move ? NULL : block->shared;
}

static Party party_of(RaceCheck *self, Record record, AccessClass class, bool is_shared)
{
    const Instruction *in = site_instruction(&self->inquiry->sites, record_site(record));
    const char *action = class >= PLAIN_READ ? "read" : "write";
    if (class == IN_FLIGHT)
        action = "copy";
    else if (!is_shared && (class == BLOCK_WRITE || class == BLOCK_READ))
        action = class == BLOCK_WRITE ? "block atomic" : "block read";
    else if (class == DEVICE_WRITE && in && in->effect != EFFECT_STORE)
        action = "atomic";
    return (Party){action, record_block(self->format, record), record_thread(self->format, record),
                   record_site(record), false};
}

static int report_race(RaceCheck *self, Warp *warp, const MemoryAccess *access, const Race *race)
{
    Party parties[] = {party_of(self, race->earlier, race->earlier_class, access->is_shared),
                       party_of(self, race->later,
                                access->is_asynchronous ? IN_FLIGHT : race->later_class,
                                access->is_shared)};
    parties[1].lacks_fence = race->lacks_fence;
    return conclude(self->inquiry, warp->worker->grid,
                    report_hazard(self->inquiry, "race", access, race->offset, parties, 2));
}

/* `record` is that of lane 0. */
static int convict(RaceCheck *self, Warp *warp, const MemoryAccess *access, Record record)
{
    FOR_EACH_LANE (lane, access->lanes) {
        Evidence evidence = access->evidence[lane];
        if (evidence.finding == FOUND_UNWRITTEN)
            continue;
        const Instruction *in =
            site_instruction(&self->inquiry->sites, record_site(evidence.finding));
        Race race = {.earlier = evidence.finding,
                     .later = with_lane(record, lane),
                     .earlier_class =
                         in && in->effect >= EFFECT_ATOMIC ? DEVICE_WRITE : PLAIN_WRITE,
                     .later_class = PLAIN_READ,
                     .offset = evidence.offset};
        return report_race(self, warp, access, &race);
    }
    return 0;
}

static int check_access(Observer *observer, Warp *warp, const MemoryAccess *access)
{
    if (access->certainty == SPECULATIVE)
        return 0;
    RaceCheck *self = (RaceCheck *)observer;
    WorkerState *worker = warp->worker->observed[observer->index];
    BlockState *block = warp->block->observed[observer->index];
    WarpOrder *own = &block->order->warps[warp->index];
    History *history = history_for(self, block, access);
    uint32_t site = site_number(&self->inquiry->sites, &worker->sites, warp, access->in,
                                identity_of(access->in));
    Visit visit = {
        .access = access,
        .format = self->format,
        .record =
            make_record(self->format, warp->block->number, own->now, warp->index * WARP_SIZE, site),
        .order = block->order,
        .own = own,
        .history = history,
        .shelf = &worker->shelf,
        .sites = &self->inquiry->sites,
        .keeps_crowds = self->traits & TRAIT_ORDERS_SOME,
        .polls = self->traits & TRAIT_POLLS,
        .is_judged = !self->inquiry->is_move,
    };
    if (access->certainty == CONVICTED)
        return convict(self, warp, access, visit.record);
    if (access->certainty == DOUBTFUL) {
        if (history)
            examine_read(&visit);
        return 0;
    }
    /* A release follows the write that makes it, and an acquire the read. */
    Race race;
    if (history && !record_access(&visit, &race))
        return report_race(self, warp, access, &race);
    if (own->locks.holders && !access->ordering)
        locks_note_plain_access(&own->locks, access->lanes);
    if (access->is_asynchronous)
        asynchronous_copy(&block->asynchronous, warp, access, visit.record);
    if (access->in->effect && access->ordering & ORDER_STRONG && self->traits & TRAIT_OBSERVES)
        order_strong_access(block->order, &self->flags, warp, access);
    return check_limits(self, warp->worker->grid, own->now);
}

static int synchronise(Observer *observer, Warp *warp, SyncEvent event)
{
    BlockState *block = warp->block->observed[observer->index];
    BlockOrder *order = block->order;
    if (event.kind == EVENT_FENCE)
        order_fence(order, warp, event.lanes, (uint8_t)event.value);
    else if (event.kind == EVENT_WARP_BARRIER)
        order_warp_barrier(order, warp, event.lanes);
    else if (event.kind == EVENT_EXCHANGE)
        order_exchange(order, warp, event.lanes);
    else if (event.kind == EVENT_BARRIER_ARRIVAL)
        order_arrive(order, warp, ALL_LANES, &order->arrivals[event.value]);
    else if (event.kind == EVENT_BARRIER)
        order_barrier(order, warp->block, event.value);
    else
        asynchronous_event(&block->asynchronous, warp, event);
    return check_limits((RaceCheck *)observer, warp->worker->grid, order->warps[warp->index].now);
}

/* The heap orders a free before the malloc that gets the same bytes. */
static void forget_accesses(Observer *observer, Warp *warp, Tracking *heap, uint64_t address,
                            uint64_t size)
{
    WorkerState *worker = warp->worker->observed[observer->index];
    History *history = heap->history;
    if (history)
        history_erase(history, &worker->shelf, address - heap->base, size);
}

void race_check_begin(RaceCheck *check, Inquiry *inquiry)
{
    const uint32_t *grid = inquiry->launch->grid, *block = inquiry->launch->block;
    *check = (RaceCheck){
        .observer = {.begin_block = begin_block,
                     .end_block = end_block,
                     .access = check_access,
                     .synchronise = synchronise,
                     .allocate = forget_accesses},
        .inquiry = inquiry,
        .format =
            record_format((uint64_t)grid[0] * grid[1] * grid[2], block[0] * block[1] * block[2]),
        .traits = function_of_kernel(inquiry->launch->kernel)->reached_traits,
        .crowd_allowance = CROWD_BYTES,
        .lock = MUTEX_INIT,
    };
}

void race_check_end(RaceCheck *check)
{
    for (History *history = check->histories, *next; history; history = next) {
        next = history->next;
        history->tracking->history = NULL;
        history_free(history);
    }
    for (WorkerState *worker = check->workers, *next; worker; worker = next) {
        next = worker->next;
        for (BlockState *block = worker->blocks; block; block = block->next)
            history_free(block->shared);
        store_release(&worker->shelf.store);
        free(worker);
    }
    flags_release(&check->flags);
}
