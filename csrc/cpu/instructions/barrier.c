/* A block's barriers. A warp arrives once all its lanes that have not exited are waiting. */
#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"
#include "cpu/run/fault.h"
#include "cpu/run/observer.h"
#include "cpu/run/planes.h"
#include "cpu/run/warp.h"

/* In the order of their names. */
enum { SYNC, ARRIVE, COUNT_TRUE, ALL_TRUE, ANY_TRUE };

static void release_warp(Warp *warp, const Barrier *barrier)
{
    Path waiting[WARP_SIZE];
    unsigned count = warp->path_count;
    Frame *running = warp->frame;
    memcpy(waiting, warp->paths, count * sizeof *waiting);
    warp->path_count = 0;
    warp->barrier = NO_BARRIER;
    for (const Path *path = waiting; path < waiting + count; path++) {
        const Instruction *in = path->next;
        if (in->output_count) {
            const uint32_t results[] = {barrier->true_threads,
                                        barrier->true_threads == barrier->threads,
                                        barrier->true_threads != 0};
            enter_frame(warp, path->frame);
            broadcast(warp, in->operands[0], path->lanes, results[in->variant - COUNT_TRUE]);
        }
        add_path(warp, (Path){.frame = path->frame, .next = in + 1, .lanes = path->lanes});
    }
    enter_frame(warp, running);
}

static void release_if_complete(Block *block, int number)
{
    Barrier *barrier = &block->barriers[number];
    uint32_t expected = barrier->expected_warps ? barrier->expected_warps : block->live_warps;
    if (!barrier->arrived_warps || barrier->arrived_warps < expected)
        return;
    if (is_observed(block->warps))
        observe_event(block->warps, EVENT_BARRIER, 0, (uint32_t)number);
    for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
        if (warp->barrier == number)
            release_warp(warp, barrier);
    *barrier = (Barrier){0};
}

static void arrive_if_whole(Warp *warp)
{
    Lanes waiting = 0;
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->state == PATH_AT_BARRIER && path->barrier == warp->paths[0].barrier)
            waiting |= path->lanes;
    if (waiting != warp->live)
        return;
    int number = warp->paths[0].barrier;
    Barrier *barrier = &warp->block->barriers[number];
    barrier->arrived_warps++;
    barrier->expected_warps = warp->expected_warps;
    barrier->threads += (uint32_t)__builtin_popcount(waiting);
    barrier->true_threads += (uint32_t)__builtin_popcount(warp->votes & waiting);
    if (warp->paths[0].next->variant != ARRIVE) {
        warp->barrier = number;
    } else {
        if (is_observed(warp))
            observe_event(warp, EVENT_BARRIER_ARRIVAL, waiting, (uint32_t)number);
        release_warp(warp, barrier);
    }
    release_if_complete(warp->block, number);
}

void settle_barriers(Warp *warp)
{
    if (warp->live)
        arrive_if_whole(warp);
    else
        for (int number = 0; number < BARRIER_COUNT; number++)
            if (warp->block->barriers[number].arrived_warps)
                release_if_complete(warp->block, number);
}

/* Inputs: the barrier, the number of threads or 0, and the predicate of a reduction. */
static Step run_barrier(Warp *warp, const Instruction *in, Lanes lanes)
{
    unsigned lane = first_lane(lanes);
    uint32_t number = (uint32_t)read_input(warp, in, 0, lane);
    uint32_t threads = (uint32_t)read_input(warp, in, 1, lane);
    if (number >= BARRIER_COUNT || threads % WARP_SIZE)
        return fault(warp, in, lane, EXEC_ILLEGAL_INSTRUCTION,
                     "barrier %u for %u threads: a block has barriers 0 to 15, each for a multiple "
                     "of 32 threads",
                     number, threads);
    warp->expected_warps = threads / WARP_SIZE;
    if (in->output_count)
        warp->votes =
            (warp->votes & ~lanes) | (*(const Lanes *)plane_of(warp, in->operands[3]) & lanes);
    add_path(warp, (Path){warp->frame, in, lanes, PATH_AT_BARRIER, (uint8_t)number});
    arrive_if_whole(warp);
    return STEP_MOVED;
}

static void decode_barrier(Decoder *d, Draft *draft)
{
    if (take(d, "warp")) {
        decode_warp_barrier(d, draft);
        return;
    }
    take(d, "cta");
    take(d, "aligned");
    bool reduces = take(d, "red");
    draft->in.run = run_barrier;
    draft->in.variant = (uint8_t)(reduces ? COUNT_TRUE + require_one_of(d, "popc and or")
                                          : require_one_of(d, "sync arrive"));
    if (reduces)
        decode_output(d, draft, take_type(d, ONLY(U32) | ONLY(PRED)));
    decode_input(d, draft, TYPE_U32);
    if (commas_ahead(d) > reduces) {
        decode_input(d, draft, TYPE_U32);
        d->body.function.traits |= TRAIT_ORDERS_SOME;
    } else {
        add_input(draft, constant_slot(d, PLANE_NARROW, 0));
    }
    if (reduces)
        decode_input(d, draft, TYPE_PRED);
}

const Opcode barrier_opcodes[] = {
    {"bar", decode_barrier, OP_OTHER},
    {"barrier", decode_barrier, OP_OTHER},
    {0},
};
