/* Exchanges within a warp: shfl, vote, match, redux and bar.warp.sync.
 *
 * A lane offers its value and waits for the lanes of its mask that have not exited. They may be at
 * another instruction of the same kind, even in another function. The first input is the offer, and
 * the last is the mask. */
#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/decode/scope.h"
#include "cpu/instructions/families.h"
#include "cpu/run/fault.h"
#include "cpu/run/observer.h"
#include "cpu/run/planes.h"
#include "cpu/run/warp.h"

enum { OP_SHUFFLE = OP_FAMILY, OP_VOTE, OP_MATCH, OP_REDUCE, OP_WARP_BARRIER };
/* In the order of their names. */
enum { UP, DOWN, BUTTERFLY, INDEX };
enum { ALL, ANY, UNIFORM, BALLOT };
enum { SUM, LEAST, GREATEST, AND, OR, XOR };

static void shuffle(const Warp *warp, const Instruction *in, Lanes lanes)
{
    const uint32_t *bs = plane_of(warp, in->operands[in->output_count + 1]);
    const uint32_t *cs = plane_of(warp, in->operands[in->output_count + 2]);
    uint32_t *results = plane_of(warp, in->operands[0]);
    Lanes in_range = 0, live = warp->live;
    int mode = in->variant;
    FOR_EACH_LANE (lane, lanes) {
        int self = (int)lane, b = (int)bs[lane] & 31, segment = (int)(cs[lane] >> 8) & 31;
        int bound = (self & segment) | ((int)cs[lane] & 31 & ~segment);
        int source = mode == UP          ? self - b
                     : mode == DOWN      ? self + b
                     : mode == BUTTERFLY ? self ^ b
                                         : (self & segment) | (b & ~segment);
        bool valid = mode == UP ? source >= bound : source <= bound;
        source = valid ? source : self;
        in_range |= (Lanes)valid << lane;
        /* What an absent lane gives is undefined. */
        results[lane] =
            (warp->members[lane] & live) >> source & 1 ? (uint32_t)warp->offers[source] : 0;
    }
    if (in->output_count == 2) {
        Lanes *predicate = plane_of(warp, in->operands[1]);
        *predicate = (*predicate & ~lanes) | in_range;
    }
}

static Lanes lanes_offering(const Warp *warp, Lanes members, uint64_t value)
{
    Lanes found = 0;
    FOR_EACH_LANE (lane, members)
        found |= (Lanes)(warp->offers[lane] == value) << lane;
    return found;
}

static uint64_t vote(const Warp *warp, const Instruction *in, Lanes members)
{
    Lanes ballot = lanes_offering(warp, members, 1);
    const uint32_t results[] = {ballot == members, ballot != 0, ballot == members || !ballot,
                                ballot};
    return results[in->variant];
}

static uint64_t reduce(const Warp *warp, const Instruction *in, Lanes members)
{
    int64_t total = (int64_t)extend(warp->offers[first_lane(members)], in->type);
    FOR_EACH_LANE (lane, members & (members - 1)) {
        int64_t value = (int64_t)extend(warp->offers[lane], in->type);
        const int64_t results[] = {total + value,
                                   value < total ? value : total,
                                   value > total ? value : total,
                                   total & value,
                                   total | value,
                                   total ^ value};
        total = results[in->variant];
    }
    return (uint64_t)total;
}

static void match(const Warp *warp, const Instruction *in, unsigned lane, Lanes members)
{
    Lanes same = lanes_offering(warp, members, warp->offers[lane]);
    write_lane(warp, in->operands[0], lane, in->variant == ANY || same == members ? same : 0);
    if (in->output_count == 2)
        write_lane(warp, in->operands[1], lane, same == members);
}

static void finish_exchange(const Warp *warp, const Instruction *in, Lanes lanes)
{
    if (in->operation == OP_SHUFFLE) {
        shuffle(warp, in, lanes);
        return;
    }
    Lanes previous = 0;
    uint64_t result = 0;
    FOR_EACH_LANE (lane, in->output_count ? lanes : 0) {
        Lanes members = warp->members[lane] & warp->live;
        if (in->operation == OP_MATCH) {
            match(warp, in, lane, members);
        } else {
            if (members != previous)
                result = (in->operation == OP_VOTE ? vote : reduce)(warp, in, members);
            previous = members;
            write_lane(warp, in->operands[0], lane, result);
        }
    }
}

/* The lanes that wait in the same kind of instruction as `in`, with the same mask. */
static Lanes partners(const Warp *warp, const Instruction *in, Lanes members)
{
    Lanes found = 0;
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (path->state != PATH_AT_EXCHANGE || path->next->operation != in->operation ||
            path->next->variant != in->variant)
            continue;
        FOR_EACH_LANE (lane, path->lanes)
            found |= (Lanes)(warp->members[lane] == members) << lane;
    }
    return found;
}

static void observe_exchange(Warp *warp, const Instruction *in, Lanes lanes)
{
    while (lanes && is_observed(warp)) {
        Lanes members = warp->members[first_lane(lanes)];
        observe_event(warp, in->operation == OP_WARP_BARRIER ? EVENT_WARP_BARRIER : EVENT_EXCHANGE,
                      members, 0);
        lanes &= ~members;
    }
}

void settle_exchanges(Warp *warp)
{
    Lanes ready = 0, examined = 0;
    Path waiting[WARP_SIZE];
    unsigned count = 0;
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (path->state != PATH_AT_EXCHANGE)
            continue;
        waiting[count++] = *path;
        for (Lanes rest; (rest = path->lanes & ~examined);) {
            Lanes members = warp->members[first_lane(rest)];
            Lanes present = partners(warp, path->next, members);
            examined |= present;
            ready |= present == (members & warp->live) ? present : 0;
        }
    }
    Frame *running = warp->frame;
    remove_lanes(warp, ready);
    for (const Path *path = waiting; path < waiting + count; path++) {
        Lanes lanes = path->lanes & ready;
        if (!lanes)
            continue;
        enter_frame(warp, path->frame);
        observe_exchange(warp, path->next, lanes);
        finish_exchange(warp, path->next, lanes);
        add_path(warp, (Path){.frame = path->frame, .next = path->next + 1, .lanes = lanes});
    }
    enter_frame(warp, running);
}

static Step run_exchange(Warp *warp, const Instruction *in, Lanes lanes)
{
    Slot offer = in->operands[in->output_count];
    const Lanes *masks = plane_of(warp, in->operands[in->operand_count - 1]);
    Lanes wanted = 0;
    FOR_EACH_LANE (lane, lanes) {
        if (!(masks[lane] >> lane & 1))
            return fault(warp, in, lane, EXEC_ILLEGAL_INSTRUCTION,
                         "lane %u is not in the mask 0x%08x of its own warp-level operation", lane,
                         masks[lane]);
        wanted |= warp->members[lane] = masks[lane];
        warp->offers[lane] = read_lane(warp, offer, lane);
    }
    if (!(wanted & warp->live & ~lanes)) {
        observe_exchange(warp, in, lanes);
        finish_exchange(warp, in, lanes);
        return STEP_NEXT;
    }
    add_path(warp, (Path){warp->frame, in, lanes, PATH_AT_EXCHANGE, 0});
    settle_exchanges(warp);
    return STEP_MOVED;
}

static Step run_active_mask(Warp *warp, const Instruction *in, Lanes lanes)
{
    broadcast(warp, in->operands[0], lanes, lanes);
    return STEP_NEXT;
}

/* Without .sync, as before sm_70, the mask is the lanes that happen to run together. */
static void decode_mask(Decoder *d, Draft *draft, bool synchronised)
{
    draft->in.run = run_exchange;
    if (synchronised) {
        decode_input(d, draft, TYPE_B32);
        return;
    }
    Draft active = new_draft(run_active_mask);
    active.in.guard = draft->in.guard;
    active.in.guard_negated = draft->in.guard_negated;
    add_output(&active, new_register(d, PLANE_NARROW));
    emit(d, &active);
    add_input(draft, active.operands[0]);
}

static void decode_shuffle(Decoder *d, Draft *draft)
{
    bool synchronised = take(d, "sync");
    draft->in.variant = (uint8_t)require_one_of(d, "up down bfly idx");
    decode_output(d, draft, take_type(d, ONLY(B32)));
    if (accept_second_output(d))
        decode_output(d, draft, TYPE_PRED);
    decode_inputs(d, draft, TYPE_B32, 3);
    decode_mask(d, draft, synchronised);
}

static void decode_vote(Decoder *d, Draft *draft)
{
    bool synchronised = take(d, "sync");
    draft->in.variant = (uint8_t)require_one_of(d, "all any uni ballot");
    decode_output(d, draft, take_type(d, ONLY(PRED) | ONLY(B32)));
    decode_input(d, draft, TYPE_PRED);
    decode_mask(d, draft, synchronised);
}

static void decode_match(Decoder *d, Draft *draft)
{
    require_one_of(d, "sync");
    draft->in.variant = (uint8_t)require_one_of(d, "all any");
    draft->in.type = take_type(d, ONLY(B32) | ONLY(B64));
    add_output(draft, take_output(d, TYPE_B32, true));
    if (accept_second_output(d))
        decode_output(d, draft, TYPE_PRED);
    decode_input(d, draft, draft->in.type);
    decode_mask(d, draft, true);
}

static void decode_reduce(Decoder *d, Draft *draft)
{
    require_one_of(d, "sync");
    draft->in.variant = (uint8_t)require_one_of(d, "add min max and or xor");
    draft->in.type = take_type(d, ONLY(B32) | ONLY(U32) | ONLY(S32));
    decode_output(d, draft, TYPE_B32);
    decode_input(d, draft, TYPE_B32);
    decode_mask(d, draft, true);
}

void decode_warp_barrier(Decoder *d, Draft *draft)
{
    require_one_of(d, "sync");
    draft->in.operation = OP_WARP_BARRIER;
    decode_mask(d, draft, true);
    if (draft->operands[0] != constant_slot(d, PLANE_NARROW, ALL_LANES))
        d->body.function.traits |= TRAIT_ORDERS_SOME;
}

static void decode_active_mask(Decoder *d, Draft *draft)
{
    draft->in.run = run_active_mask;
    decode_output(d, draft, take_type(d, ONLY(B32)));
}

const Opcode collective_opcodes[] = {
    {"shfl", decode_shuffle, OP_SHUFFLE},
    {"vote", decode_vote, OP_VOTE},
    {"match", decode_match, OP_MATCH},
    {"redux", decode_reduce, OP_REDUCE},
    {"activemask", decode_active_mask, OP_OTHER},
    {0},
};
