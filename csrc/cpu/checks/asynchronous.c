#include "cpu/checks/asynchronous.h"

typedef struct WarpFlights {
    Flights flights;
    uint32_t committed[WARP_SIZE]; /* groups */
} WarpFlights;

typedef struct Mbarrier {
    struct Mbarrier *older;
    View arrived, completed; /* in any phase so far, and in those that have ended */
    Flights flights;
    size_t due; /* the flights of the phases that have ended */
} Mbarrier;

static void add_flight(Asynchronous *state, Flights *flights, Flight flight)
{
    Flight *added = budget_check(LIST_APPEND(&state->store.arena, *flights));
    if (added)
        *added = flight;
}

static WarpFlights *flights_of(Asynchronous *state, const Warp *warp)
{
    if (!state->warps)
        state->warps = store_allocate(&state->store, warp->block->warp_count * sizeof(WarpFlights));
    return state->warps ? &state->warps[warp->index] : NULL;
}

static unsigned lane_of(const Asynchronous *state, const Flight *flight)
{
    return record_thread(state->format, flight->record) % WARP_SIZE;
}

static bool is_in_flight(const Asynchronous *state, const Flight *flight, uint32_t offset)
{
    const Chunk *chunk = history_chunk(state->shared, offset / CHUNK_BYTES);
    const Track *track = chunk ? chunk->tracks[IN_FLIGHT] : NULL;
    return track && track->low[offset % CHUNK_BYTES >> chunk->granule_bits] == flight->record;
}

/* It becomes a plain write. `record` says by whom and when. */
static void land(Asynchronous *state, const Flight *flight, Record record)
{
    Chunk *chunk = history_chunk(state->shared, flight->offset / CHUNK_BYTES);
    for (uint32_t at = flight->offset; chunk && at < flight->offset + flight->size;
         at += 1U << chunk->granule_bits) {
        size_t granule = at % CHUNK_BYTES >> chunk->granule_bits;
        if (!is_in_flight(state, flight, at))
            continue;
        chunk_forget(chunk, state->shelf, IN_FLIGHT, granule);
        Track *writes = chunk->tracks[PLAIN_WRITE];
        if (writes && (writes->low[granule] & ~(Record)RECORD_CHANGES) == flight->record)
            writes->low[granule] = record;
    }
}

void asynchronous_copy(Asynchronous *state, const Warp *warp, const MemoryAccess *access,
                       Record record)
{
    WarpFlights *own = flights_of(state, warp);
    FOR_EACH_LANE (lane, own ? access->lanes : 0)
        add_flight(state, &own->flights,
                   (Flight){with_lane(record, lane), (uint32_t)access->offsets[lane], access->size,
                            own->committed[lane]});
}

static void await_groups(Asynchronous *state, const Warp *warp, WarpFlights *own, SyncEvent event)
{
    size_t kept = 0;
    for (size_t i = 0; i < own->flights.count; i++) {
        Flight flight = own->flights.items[i];
        unsigned lane = lane_of(state, &flight);
        if (event.lanes >> lane & 1 && own->committed[lane] - flight.group > event.value)
            land(state, &flight,
                 make_record(state->format, warp->block->number,
                             state->order->warps[warp->index].now, warp->index * WARP_SIZE + lane,
                             record_site(flight.record)));
        else
            own->flights.items[kept++] = flight;
    }
    own->flights.count = kept;
}

/* The copies stay the warp's too, since it may wait for their group instead. */
static void hand_over(Asynchronous *state, WarpFlights *own, Lanes lanes, Mbarrier *mbarrier)
{
    size_t kept = 0;
    for (size_t i = 0; i < own->flights.count; i++) {
        Flight flight = own->flights.items[i];
        if (!is_in_flight(state, &flight, flight.offset))
            continue;
        own->flights.items[kept++] = flight;
        if (lanes >> lane_of(state, &flight) & 1)
            add_flight(state, &mbarrier->flights, flight);
    }
    own->flights.count = kept;
}

static void land_due_flights(Asynchronous *state, Mbarrier *mbarrier)
{
    Flights *flights = &mbarrier->flights;
    if (!mbarrier->due)
        return;
    for (size_t i = 0; i < mbarrier->due; i++)
        land(state, &flights->items[i], flights->items[i].record);
    flights->count -= mbarrier->due;
    memmove(flights->items, flights->items + mbarrier->due, flights->count * sizeof(Flight));
    mbarrier->due = 0;
}

static Mbarrier *mbarrier_at(Asynchronous *state, uint32_t offset)
{
    Mbarrier *mbarrier = (Mbarrier *)table_get(&state->mbarriers, offset, span_of(""));
    if (mbarrier || !(mbarrier = store_allocate(&state->store, sizeof *mbarrier)))
        return mbarrier;
    if (table_set(&state->store.arena, &state->mbarriers, offset, span_of(""),
                  (uintptr_t)mbarrier) < 0)
        return budget_check(NULL);
    mbarrier->older = state->newest;
    return state->newest = mbarrier;
}

static void mbarrier_event(Asynchronous *state, const Warp *warp, SyncEvent event)
{
    Mbarrier *mbarrier = mbarrier_at(state, event.value);
    if (!mbarrier)
        return;
    if (event.kind == EVENT_MBARRIER_INITIALISED) {
        view_clear(&mbarrier->arrived);
        view_clear(&mbarrier->completed);
        mbarrier->flights.count = mbarrier->due = 0;
    } else if (event.kind == EVENT_MBARRIER_PHASE_ENDED) {
        view_join(&mbarrier->completed, &mbarrier->arrived);
        mbarrier->due = mbarrier->flights.count;
    } else if (event.kind == EVENT_MBARRIER_PASSED) {
        land_due_flights(state, mbarrier);
        order_depart(state->order, warp, event.lanes, &mbarrier->completed);
    } else {
        if (event.kind == EVENT_MBARRIER_TRACKS_COPIES && state->warps)
            hand_over(state, &state->warps[warp->index], event.lanes, mbarrier);
        order_arrive(state->order, warp, event.lanes, &mbarrier->arrived);
    }
}

void asynchronous_event(Asynchronous *state, const Warp *warp, SyncEvent event)
{
    if (event.kind >= EVENT_MBARRIER_INITIALISED) {
        mbarrier_event(state, warp, event);
        return;
    }
    WarpFlights *own = flights_of(state, warp);
    if (own && event.kind == EVENT_COPIES_AWAITED)
        await_groups(state, warp, own, event);
    else if (own)
        FOR_EACH_LANE (lane, event.lanes)
            own->committed[lane]++;
}

void asynchronous_end_block(Asynchronous *state, const Block *block)
{
    if (!state->store.arena.blocks)
        return;
    for (uint32_t i = 0; state->warps && i < block->warp_count; i++) {
        const Flights *flights = &state->warps[i].flights;
        for (size_t k = 0; k < flights->count; k++)
            land(state, &flights->items[k], flights->items[k].record);
    }
    for (Mbarrier *each = state->newest; each; each = each->older) {
        view_clear(&each->arrived);
        view_clear(&each->completed);
    }
    store_release(&state->store);
    state->warps = NULL;
    state->mbarriers = (Table){0};
    state->newest = NULL;
}
