#include "cpu/checks/ordering.h"

/* A place in memory that a release has reached. */
typedef struct Flag {
    struct Flag *older;
    Clock *released;
    /* Atomics carry a release on, and so do its own thread's stores. Another thread's store starts
     * a new sequence. For global memory, the device's flag counts them. */
    uint64_t sequence, last_writer;
} Flag;

/* Some lanes of a warp. */
typedef struct {
    BlockOrder *block;
    WarpOrder *own;
    const Warp *warp;
    Lanes lanes;
} Group;

static Group group(BlockOrder *order, const Warp *warp, Lanes lanes)
{
    return (Group){order, &order->warps[warp->index], warp, lanes};
}

void view_join(View *view, const View *other)
{
    for (ViewPart part = 0; part < VIEW_PARTS; part++)
        clock_join(&view->parts[part], other->parts[part]);
}

void view_clear(View *view)
{
    for (ViewPart part = 0; part < VIEW_PARTS; part++)
        clock_clear(&view->parts[part]);
}

static void clear_lanes(WarpOrder *own)
{
    FOR_EACH_LANE (lane, own->with_views)
        view_clear(&own->views[lane]);
    own->with_views = own->with_fences[FOR_BLOCK] = own->with_fences[FOR_DEVICE] = 0;
}

void flags_release(Flags *flags)
{
    if (!flags->store.arena.blocks)
        return;
    for (Flag *flag = flags->newest; flag; flag = flag->older)
        clock_release(flag->released);
    store_release(&flags->store);
    *flags = (Flags){0};
}

void order_begin_block(BlockOrder *order, const Block *block)
{
    order->since = 1;
    for (uint32_t i = 0; i < block->warp_count; i++)
        order->warps[i].now = order->warps[i].since = 1;
}

void order_end_block(BlockOrder *order, const Block *block)
{
    for (uint32_t i = 0; i < block->warp_count; i++) {
        clear_lanes(&order->warps[i]);
        view_clear(&order->warps[i].view);
        order->warps[i].locks.holders = 0;
    }
    for (int number = 0; number < BARRIER_COUNT; number++)
        view_clear(&order->arrivals[number]);
    view_clear(&order->view);
    order->has_views = false;
    flags_release(&order->flags);
}

/* ---- Reading a group's view. Each adds one layer of a part to `clock`. ---- */

static void add_block_layer(Clock **clock, Group g, ViewPart part)
{
    clock_join(clock, g.block->view.parts[part]);
    if (part == KNOWN && g.block->since > 1)
        clock_raise(clock, group_of(g.warp->block->number, WHOLE_BLOCK), ALL_LANES, g.block->since);
}

static void add_warp_layer(Clock **clock, Group g, ViewPart part)
{
    clock_join(clock, g.own->view.parts[part]);
    if (part == KNOWN && g.own->since > g.block->since)
        clock_raise(clock, group_of(g.warp->block->number, g.warp->index), ALL_LANES, g.own->since);
}

static void add_lane_layer(Clock **clock, Group g, ViewPart part)
{
    const Clock *previous = NULL;
    FOR_EACH_LANE (lane, g.lanes & g.own->with_views) {
        Clock *each = g.own->views[lane].parts[part];
        if (each != previous)
            clock_join(clock, each);
        previous = each;
    }
}

static void add_all_layers(Clock **clock, Group g, ViewPart part)
{
    add_lane_layer(clock, g, part);
    add_warp_layer(clock, g, part);
    add_block_layer(clock, g, part);
}

/* What each lane has done itself, up to now or to its last fence. */
static void add_own_accesses(Clock **clock, Group g, ViewPart part)
{
    uint64_t agents = group_of(g.warp->block->number, g.warp->index);
    if (part == KNOWN)
        clock_raise(clock, agents, g.lanes, g.own->now);
    Lanes fenced = part >= FENCED ? g.lanes & g.own->with_fences[part - FENCED] : 0;
    if (!fenced)
        return;
    uint32_t times[WARP_SIZE] = {0};
    FOR_EACH_LANE (lane, fenced)
        times[lane] = g.own->fence_times[part - FENCED][lane];
    clock_raise_each(clock, agents, times);
}

/* Lanes that start alike end with the same clock, which keeps later joins cheap. */
static void learn(Group g, ViewPart part, Clock *clock)
{
    if (!clock)
        return;
    g.block->has_views = true;
    if (!(g.warp->live & ~g.lanes)) {
        clock_join(&g.own->view.parts[part], clock);
        return;
    }
    g.own->with_views |= g.lanes;
    Clock *before = NULL, *after = clock;
    FOR_EACH_LANE (lane, g.lanes) {
        Clock **own = &g.own->views[lane].parts[part];
        if (*own == before && after) {
            Clock *old = *own;
            *own = NULL;
            clock_join(own, after);
            clock_release(old);
            continue;
        }
        before = *own;
        clock_join(own, clock);
        after = *own;
    }
}

/* ---- Barriers ---- */

/* Moves the lanes' views, with their fences, up into `view`. */
static void fold_lanes(View *view, Group g)
{
    for (ViewPart part = 0; part < VIEW_PARTS; part++) {
        add_lane_layer(&view->parts[part], g, part);
        if (part >= FENCED)
            add_own_accesses(&view->parts[part], g, part);
    }
    clear_lanes(g.own);
}

void order_arrive(BlockOrder *order, const Warp *warp, Lanes lanes, View *meeting)
{
    Group g = group(order, warp, lanes);
    g.own->now++;
    g.own->locks.holders &= ~lanes; /* they may hold it for the others */
    for (ViewPart part = 0; part < VIEW_PARTS; part++) {
        add_own_accesses(&meeting->parts[part], g, part);
        add_lane_layer(&meeting->parts[part], g, part);
        add_warp_layer(&meeting->parts[part], g, part);
    }
}

void order_depart(BlockOrder *order, const Warp *warp, Lanes lanes, const View *meeting)
{
    for (ViewPart part = 0; part < VIEW_PARTS; part++)
        learn(group(order, warp, lanes), part, meeting->parts[part]);
}

void order_warp_barrier(BlockOrder *order, const Warp *warp, Lanes members)
{
    uint32_t threads = warp->worker->grid->block_threads - warp->index * WARP_SIZE;
    Lanes absent = threads < WARP_SIZE ? ALL_LANES << threads : 0;
    if ((members | absent) != ALL_LANES) {
        View meeting = {0};
        order_arrive(order, warp, members, &meeting);
        order_depart(order, warp, members, &meeting);
        view_clear(&meeting);
        return;
    }
    Group g = group(order, warp, ALL_LANES);
    g.own->since = ++g.own->now;
    if (order->has_views)
        fold_lanes(&g.own->view, g);
}

void order_exchange(BlockOrder *order, const Warp *warp, Lanes members)
{
    Group g = group(order, warp, members);
    for (ViewPart part = 0; part < FENCED && members & g.own->with_views; part++) {
        Clock *clock = NULL;
        add_lane_layer(&clock, g, part);
        learn(g, part, clock);
        clock_release(clock);
    }
}

static void meet_as_whole_block(BlockOrder *order, const Block *block)
{
    uint32_t latest = 0;
    for (uint32_t i = 0; i < block->warp_count; i++) {
        Group g = group(order, &block->warps[i], ALL_LANES);
        latest = g.own->now > latest ? g.own->now : latest;
        if (!order->has_views)
            continue;
        fold_lanes(&order->view, g);
        view_join(&order->view, &g.own->view);
        view_clear(&g.own->view);
    }
    clock_join(&order->view.parts[KNOWN], order->view.parts[TICKETED]);
    clock_clear(&order->view.parts[TICKETED]);
    order->since = latest + 1;
    for (uint32_t i = 0; i < block->warp_count; i++)
        order->warps[i].now = order->warps[i].since = order->since;
}

/* Threads that have exited count as having arrived at a barrier for all. */
void order_barrier(BlockOrder *order, const Block *block, unsigned number)
{
    View *meeting = &order->arrivals[number];
    uint32_t expected = block->barriers[number].expected_warps;
    const Warp *end = block->warps + block->warp_count;
    if (!meeting->parts[KNOWN] && (!expected || expected == block->warp_count)) {
        meet_as_whole_block(order, block);
        return;
    }
    for (const Warp *warp = block->warps; warp < end; warp++)
        if (warp->barrier == (int)number)
            order_arrive(order, warp, ALL_LANES, meeting);
    for (const Warp *warp = block->warps; warp < end; warp++)
        if (warp->barrier == (int)number)
            order_depart(order, warp, ALL_LANES, meeting);
    view_clear(meeting);
}

/* ---- Fences and flags ---- */

static Lanes lanes_with_first_view(Group g)
{
    const View *first = &g.own->views[first_lane(g.lanes)];
    Lanes same = 0;
    if (!(g.lanes & g.own->with_views))
        return g.lanes;
    FOR_EACH_LANE (lane, g.lanes)
        same |= (Lanes)!memcmp(first, &g.own->views[lane], sizeof *first) << lane;
    return same;
}

static void fence_alike(Group g, uint8_t ordering)
{
    Clock *clock = NULL;
    for (Reach reach = 0; ordering & ORDER_ACQUIRES && reach <= reach_of(ordering); reach++)
        add_all_layers(&clock, g, SEEN + reach);
    learn(g, KNOWN, clock);
    clock_clear(&clock);
    if (!(ordering & ORDER_RELEASES))
        return;
    add_all_layers(&clock, g, KNOWN);
    for (Reach reach = 0; reach <= reach_of(ordering); reach++) {
        learn(g, FENCED + reach, clock);
        g.own->with_fences[reach] |= g.lanes;
        FOR_EACH_LANE (lane, g.lanes)
            g.own->fence_times[reach][lane] = g.own->now;
    }
    clock_release(clock);
}

void order_fence(BlockOrder *order, const Warp *warp, Lanes lanes, uint8_t ordering)
{
    order->has_views = true;
    order->warps[warp->index].now++;
    locks_note_fence(&order->warps[warp->index].locks, lanes, ordering);
    for (Lanes same; lanes; lanes &= ~same) {
        same = lanes_with_first_view(group(order, warp, lanes));
        fence_alike(group(order, warp, same), ordering);
    }
}

static Flag *find_flag(Flags *flags, uint64_t address, bool adds)
{
    Flag *flag = (Flag *)table_get(&flags->by_address, address, span_of(""));
    if (flag || !adds || !(flag = store_allocate(&flags->store, sizeof *flag)))
        return flag;
    if (table_set(&flags->store.arena, &flags->by_address, address, span_of(""), (uintptr_t)flag) <
        0)
        return budget_check(NULL);
    flag->older = flags->newest;
    return flags->newest = flag;
}

static Clock *released_by(Group g, uint8_t ordering, Reach reach, Lanes unlocking)
{
    Clock *clock = NULL;
    ViewPart part =
        ordering & ORDER_RELEASES && reach <= reach_of(ordering) ? KNOWN : FENCED + reach;
    const Locks *locks = &g.own->locks;
    Lanes unguarded = g.lanes & unlocking & ~locks->guarded[reach];
    Lanes releasing = part == KNOWN ? ALL_LANES : g.own->with_fences[reach];
    FOR_EACH_LANE (lane, unguarded & releasing) {
        uint32_t time = part == KNOWN ? g.own->now : g.own->fence_times[reach][lane];
        clock_raise(&clock, group_of(g.warp->block->number, g.warp->index), 1U << lane,
                    time < locks->taken_at[lane] ? time : locks->taken_at[lane]);
    }
    add_own_accesses(&clock, group(g.block, g.warp, g.lanes & ~unguarded), part);
    add_all_layers(&clock, g, part);
    return clock;
}

/* `flags` is by reach, and `counter` is the one that counts sequences. */
static void continue_sequence(Flag *flags[SCOPES], Flag *counter, Group g, AccessKind kind)
{
    uint64_t writer =
        group_of(g.warp->block->number, g.warp->index) * WARP_SIZE + first_lane(g.lanes);
    if (kind == ACCESS_WRITE && counter->last_writer != writer) {
        counter->sequence++;
        clock_clear(&counter->released);
    }
    if (kind == ACCESS_WRITE || (kind == ACCESS_UPDATE && !counter->released))
        counter->last_writer = writer;
    if (flags[FOR_BLOCK] && flags[FOR_BLOCK]->sequence != counter->sequence) {
        flags[FOR_BLOCK]->sequence = counter->sequence;
        clock_clear(&flags[FOR_BLOCK]->released);
    }
}

static void access_flag(Group g, Flags *device_flags, const MemoryAccess *access, Lanes unlocking)
{
    uint64_t address = (uintptr_t)access->start + access->offsets[first_lane(g.lanes)];
    Clock *released[SCOPES] = {0};
    Reach widest = access->is_shared ? FOR_BLOCK : FOR_DEVICE;
    for (Reach reach = 0; access->kind != ACCESS_READ && reach <= widest; reach++)
        released[reach] = released_by(g, access->ordering, reach, unlocking);
    bool releases = released[FOR_BLOCK] != NULL;
    Flag *flags[SCOPES] = {find_flag(&g.block->flags, address, releases),
                           access->is_shared ? NULL : find_flag(device_flags, address, releases)};
    if (flags[widest])
        continue_sequence(flags, flags[widest], g, access->kind);
    for (Reach reach = 0; reach <= widest; reach++) {
        if (flags[reach])
            clock_join(&flags[reach]->released, released[reach]);
        clock_release(released[reach]);
        bool acquires = access->ordering & ORDER_ACQUIRES && reach <= reach_of(access->ordering);
        if (flags[reach] && access->ordering & ORDER_OBSERVES)
            learn(g, acquires ? KNOWN : SEEN + reach, flags[reach]->released);
        if (flags[reach] && access->ordering & ORDER_OBSERVES && access->ordering & ORDER_COUNTS &&
            !acquires)
            learn(g, TICKETED, flags[reach]->released);
    }
}

void order_strong_access(BlockOrder *order, Flags *device_flags, const Warp *warp,
                         const MemoryAccess *access)
{
    WarpOrder *own = &order->warps[warp->index];
    Lanes unlocking = locks_release(&own->locks, warp, access);
    bool releases = access->ordering & ORDER_RELEASES;
    own->now += releases;
    bool has_flags = releases || order->has_views || order->flags.newest ||
                     (!access->is_shared && device_flags->newest);
    for (Lanes rest = has_flags ? access->lanes : 0, same; rest; rest &= ~same) {
        same = lanes_like_first(access->offsets, rest);
        access_flag(group(order, warp, same), device_flags, access, unlocking);
    }
    if (warp->worker->grid->kernel->reached_traits & TRAIT_ORDERS_SOME)
        own->now += locks_take(&own->locks, warp, access, access->lanes & ~unlocking, own->now + 1);
}
