/* cp.async, which here finishes at once, and mbarrier. */
#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"
#include "cpu/run/fault.h"
#include "cpu/run/observer.h"

enum { WIDEST_COPY = 16 };

/* What the lanes of a cp.async read. The bytes past a lane's count are zeros. */
typedef struct {
    uint64_t sources[WARP_SIZE], counts[WARP_SIZE];
    char bytes[WARP_SIZE * WIDEST_COPY];
} Copied;

static int fetch(Warp *warp, const Instruction *in, unsigned lane, Copied *copied)
{
    uint64_t from = read_input(warp, in, 1, lane) + read_input(warp, in, 2, lane);
    uint64_t count = read_input(warp, in, 3, lane);
    if (slot_kind(in->operands[3]) == PLANE_PREDICATE)
        count = count ? 0 : in->variant;
    if (count > in->variant)
        return fault(warp, in, lane, EXEC_ILLEGAL_INSTRUCTION,
                     "cp.async of %u bytes is asked to read %u", in->variant, (unsigned)count);
    char *bytes = memset(copied->bytes + (size_t)lane * in->variant, 0, in->variant);
    Access read = {SPACE_GLOBAL, ACCESS_READ, count == in->variant ? in->variant : 1};
    for (uint64_t done = 0; done < count; done += read.size) {
        const char *source = map_address(warp, in, lane, read, from + done);
        if (!source)
            return -1;
        memcpy(bytes + done, source, read.size);
    }
    copied->sources[lane] = from;
    copied->counts[lane] = count;
    return 0;
}

static int observe_copy(Warp *warp, const Instruction *in, Lanes lanes, const Copied *copied)
{
    uint64_t addresses[WARP_SIZE];
    MemoryAccess whole = {.in = in, .size = in->variant};
    FOR_EACH_LANE (lane, lanes)
        whole.lanes |= (Lanes)(copied->counts[lane] == in->variant) << lane;
    Lanes partial = lanes & ~whole.lanes;
    if (observe_access(warp, &whole, SPACE_GLOBAL, copied->sources) < 0)
        return -1;
    for (unsigned byte = 0; partial; byte++) {
        FOR_EACH_LANE (lane, partial) {
            addresses[lane] = copied->sources[lane] + byte;
            partial &= ~((Lanes)(byte >= copied->counts[lane]) << lane);
        }
        MemoryAccess part = {.in = in, .size = 1, .lanes = partial};
        if (observe_access(warp, &part, SPACE_GLOBAL, addresses) < 0)
            return -1;
    }
    addresses_from(warp, in, 0, addresses);
    MemoryAccess write = {.in = in,
                          .kind = ACCESS_WRITE,
                          .size = in->variant,
                          .lanes = lanes,
                          .is_asynchronous = true,
                          .stored = copied->bytes};
    return observe_access(warp, &write, SPACE_SHARED, addresses);
}

/* Inputs: target, source, the source's displacement, and how many bytes to read, or a predicate
 * that says to read none. `variant` is the size. */
static Step run_copy(Warp *warp, const Instruction *in, Lanes lanes)
{
    Copied copied = {0};
    FOR_EACH_LANE (lane, lanes)
        if (fetch(warp, in, lane, &copied) < 0)
            return STEP_FAULT;
    if (is_observed(warp) && observe_copy(warp, in, lanes, &copied) < 0)
        return STEP_FAULT;
    FOR_EACH_LANE (lane, lanes) {
        char *target =
            map_address(warp, in, lane, (Access){SPACE_SHARED, ACCESS_WRITE, in->variant},
                        address_of(warp, in, lane));
        if (!target)
            return STEP_FAULT;
        memcpy(target, copied.bytes + (size_t)lane * in->variant, in->variant);
    }
    return STEP_NEXT;
}

/* `variant` is a set of these, and `offset` the number of groups that may stay in flight. */
enum { COMMITS = 1, AWAITS = 2 };

static Step run_copy_group(Warp *warp, const Instruction *in, Lanes lanes)
{
    if (in->variant & COMMITS && is_observed(warp))
        observe_event(warp, EVENT_COPIES_COMMITTED, lanes, 0);
    if (in->variant & AWAITS && is_observed(warp))
        observe_event(warp, EVENT_COPIES_AWAITED, lanes, (uint32_t)in->offset);
    return STEP_NEXT;
}

static bool predicate_follows(Decoder *d)
{
    const Binding *binding = peek_binding(d);
    return binding && binding->type == TYPE_PRED;
}

static void decode_copy(Decoder *d, Draft *draft)
{
    Draft source = new_draft(NULL);
    draft->in.run = run_copy;
    draft->in.space = take_space(d);
    source.in.space = take_space(d);
    if (draft->in.space != SPACE_SHARED || source.in.space != SPACE_GLOBAL)
        refuse(d);
    take_cache_hints(d);
    bool has_policy = take(d, "L2::cache_hint");
    decode_address(d, draft);
    decode_address(d, &source);
    add_input(draft, source.operands[0]);
    add_input(draft, constant_slot(d, PLANE_WIDE, source.in.offset));
    uint64_t size = take_integer(d);
    if (size != 4 && size != 8 && size != 16)
        fail(d, "cp.async copies 4, 8 or 16 bytes");
    draft->in.variant = (uint8_t)size;
    Slot count = constant_slot(d, PLANE_NARROW, size);
    while (more_operands(d)) {
        Slot slot = take_input(d, predicate_follows(d) ? TYPE_PRED : TYPE_U32, has_policy);
        if (!has_policy || more_operands(d))
            count = slot;
    }
    add_input(draft, count);
}

/* In the order of their names. */
enum { INITIALISE, INVALIDATE, ARRIVE, ARRIVE_AND_DROP, TEST, PENDING_COUNT, TEST_PARITY };
/* The `operation` of cp.async.mbarrier.arrive. */
enum { OP_TRACK_COPIES = OP_FAMILY };

/* The object, and also the state that an arrival returns. */
typedef struct {
    uint64_t pending : 20, expected : 20, phase : 24;
} Mbarrier;

/* Returns whether that ends the phase. */
static bool arrive(Mbarrier *barrier, uint32_t count, bool drop)
{
    if (drop)
        barrier->expected -= count;
    barrier->pending -= count;
    if (barrier->pending || !count)
        return false;
    barrier->pending = barrier->expected;
    barrier->phase++;
    return true;
}

static void observe_each_mbarrier(Warp *warp, EventKind kind, Lanes lanes,
                                  const MemoryAccess *access)
{
    for (Lanes same; lanes && access->is_shared; lanes &= ~same) {
        same = lanes_like_first(access->offsets, lanes);
        observe_event(warp, kind, same, (uint32_t)access->offsets[first_lane(same)]);
    }
}

static int observe_mbarrier(Warp *warp, const Instruction *in, Lanes lanes, MemoryAccess *access)
{
    uint64_t addresses[WARP_SIZE], values[WARP_SIZE];
    FOR_EACH_LANE (lane, lanes) {
        uint32_t count = (uint32_t)read_input(warp, in, 1, lane);
        addresses[lane] = address_of(warp, in, lane);
        memcpy(&values[lane], &(Mbarrier){count, count, 0}, sizeof *values);
    }
    bool initialises = in->variant == INITIALISE;
    *access = (MemoryAccess){.in = in,
                             .kind = initialises ? ACCESS_WRITE : ACCESS_UPDATE,
                             .ordering = initialises ? 0 : ORDER_STRONG | ORDER_OBSERVES,
                             .size = sizeof(Mbarrier),
                             .lanes = lanes,
                             .stored = initialises ? (const char *)values : NULL};
    if (observe_access(warp, access, in->space, addresses) < 0)
        return -1;
    access->stored = NULL;
    if (initialises)
        observe_each_mbarrier(warp, EVENT_MBARRIER_INITIALISED, lanes, access);
    else if (in->operation == OP_TRACK_COPIES)
        observe_each_mbarrier(warp, EVENT_MBARRIER_TRACKS_COPIES, lanes, access);
    else if (in->variant == ARRIVE || in->variant == ARRIVE_AND_DROP)
        observe_each_mbarrier(warp, EVENT_MBARRIER_ARRIVAL, lanes, access);
    return 0;
}

static Step run_mbarrier(Warp *warp, const Instruction *in, Lanes lanes)
{
    MemoryAccess observed;
    Lanes ended = 0, passed = 0;
    bool reports = is_observed(warp);
    if (reports && observe_mbarrier(warp, in, lanes, &observed) < 0)
        return STEP_FAULT;
    FOR_EACH_LANE (lane, lanes) {
        char *place = map_address(warp, in, lane, (Access){in->space, ACCESS_UPDATE, 8},
                                  address_of(warp, in, lane));
        if (!place)
            return STEP_FAULT;
        uint64_t operand = read_input(warp, in, 1, lane), result;
        Mbarrier barrier, state;
        memcpy(&barrier, place, sizeof barrier);
        memcpy(&state, &operand, sizeof state);
        memcpy(&result, place, sizeof result);
        if (in->variant == INITIALISE) {
            barrier = (Mbarrier){(uint32_t)operand, (uint32_t)operand, 0};
        } else if (in->variant == TEST || in->variant == TEST_PARITY) {
            result = ((in->variant == TEST ? state.phase : operand) ^ barrier.phase) & 1;
            warp->polled |= !result;
            passed |= (Lanes)result << lane;
        } else if (in->variant != INVALIDATE) {
            ended |= (Lanes)arrive(&barrier, (uint32_t)operand, in->variant == ARRIVE_AND_DROP)
                     << lane;
        }
        memcpy(place, &barrier, sizeof barrier);
        if (in->output_count)
            write_lane(warp, in->operands[0], lane, result);
    }
    if (reports) {
        observe_each_mbarrier(warp, EVENT_MBARRIER_PHASE_ENDED, ended, &observed);
        observe_each_mbarrier(warp, EVENT_MBARRIER_PASSED, passed, &observed);
    }
    return STEP_NEXT;
}

static void evaluate_pending(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    (void)in;
    Mbarrier state;
    memcpy(&state, inputs, sizeof state);
    outputs[0] = state.pending;
}

static void decode_mbarrier(Decoder *d, Draft *draft)
{
    Instruction *in = &draft->in;
    in->run = run_mbarrier;
    in->variant = take(d, "try_wait") ? TEST
                                      : (uint8_t)require_one_of(d, "init inval arrive arrive_drop "
                                                                   "test_wait pending_count");
    if (in->variant == TEST && take(d, "parity"))
        in->variant = TEST_PARITY;
    in->space = take_space(d);
    take(d, "noComplete");
    take_ordering(d, 0);
    d->body.function.traits |= TRAIT_ORDERS_SOME;
    take_type(d, ONLY(B64));
    if (in->variant == PENDING_COUNT) {
        evaluate_with(draft, evaluate_pending);
        decode_output(d, draft, TYPE_U32);
        decode_input(d, draft, TYPE_B64);
        return;
    }
    if (in->variant >= ARRIVE)
        decode_output(d, draft, in->variant >= TEST ? TYPE_PRED : TYPE_B64);
    decode_address(d, draft);
    if (more_operands(d))
        decode_input(d, draft, in->variant == TEST ? TYPE_B64 : TYPE_U32);
    else
        add_input(draft, constant_slot(d, PLANE_NARROW, 1));
    if (in->variant >= TEST && more_operands(d))
        take_input(d, TYPE_U32, false); /* try_wait's time limit */
}

/* Without .noinc it raises the pending count first, so its arrival changes nothing. */
static void decode_copy_arrival(Decoder *d, Draft *draft)
{
    require_one_of(d, "arrive");
    take_type(d, ONLY(B64));
    bool counts = take(d, "noinc");
    draft->in.run = run_mbarrier;
    draft->in.operation = OP_TRACK_COPIES;
    draft->in.variant = ARRIVE;
    draft->in.space = take_space(d);
    decode_address(d, draft);
    add_input(draft, constant_slot(d, PLANE_NARROW, counts));
}

static void decode_cp(Decoder *d, Draft *draft)
{
    require_one_of(d, "async");
    /* Each name's position is one less than what it does. */
    draft->in.variant = (uint8_t)(take_one_of(d, "commit_group wait_group wait_all") + 1);
    draft->in.run = run_copy_group;
    if (take(d, "mbarrier"))
        decode_copy_arrival(d, draft);
    else if (draft->in.variant == AWAITS)
        draft->in.offset = take_integer(d);
    else if (!draft->in.variant)
        decode_copy(d, draft);
}

const Opcode async_opcodes[] = {
    {"cp", decode_cp, OP_OTHER},
    {"mbarrier", decode_mbarrier, OP_OTHER},
    {0},
};
