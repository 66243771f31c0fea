/* Branches, the ends of threads, and the stack's own instructions. */
#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/decode/scope.h"
#include "cpu/instructions/families.h"
#include "cpu/run/fault.h"
#include "cpu/run/frame.h"
#include "cpu/run/planes.h"
#include "cpu/run/warp.h"

/* Runs only when lanes part; the warp takes a branch of all of them itself. */
static Step run_branch(Warp *warp, const Instruction *in, Lanes lanes)
{
    jump(warp, in, warp->frame->function->code + in->target, lanes);
    return STEP_MOVED;
}

void make_branch(Draft *draft)
{
    draft->in.run = run_branch;
    draft->in.flow = FLOW_BRANCH;
}

static void decode_branch(Decoder *d, Draft *draft)
{
    take(d, "uni");
    make_branch(draft);
    jump_to_label(d, take_name(d));
}

static void decode_return(Decoder *d, Draft *draft)
{
    take(d, "uni");
    make_branch(draft);
    jump_to_label(d, span_of("ret:"));
}

/* `offset` is the length of the table. */
static Step run_indexed_branch(Warp *warp, const Instruction *in, Lanes lanes)
{
    const Instruction *table = warp->frame->function->code + in->target;
    FOR_EACH_LANE (lane, lanes) {
        uint64_t index = read_input(warp, in, 0, lane);
        if (index >= in->offset)
            return fault(warp, in, lane, EXEC_ILLEGAL_INSTRUCTION,
                         "brx.idx has index %u for a table of %u labels", (unsigned)index,
                         (unsigned)in->offset);
        jump(warp, in, table + index, 1U << lane);
    }
    return STEP_MOVED;
}

static void decode_indexed_branch(Decoder *d, Draft *draft)
{
    require_one_of(d, "idx");
    take(d, "uni");
    decode_input(d, draft, TYPE_U32);
    Span name = take_name(d);
    const Binding *table = find_binding(d, name);
    if (!table || table->kind != BOUND_BRANCH_TABLE) {
        fail(d, "%.*s is not a list of .branchtargets", SPAN_ARGUMENTS(name));
        return;
    }
    draft->in.run = run_indexed_branch;
    draft->in.flow = FLOW_INDEXED;
    draft->in.target = table->offset;
    draft->in.offset = table->size;
}

void end_lanes(Warp *warp, Lanes lanes)
{
    for (Frame *frame = warp->frame, *caller; frame; frame = caller) {
        caller = frame->caller;
        leave_frame(warp, frame, lanes);
    }
    warp->live &= ~lanes;
    if (warp->live) {
        settle_exchanges(warp);
    } else {
        return_piece(warp->worker, warp->local);
        warp->block->live_warps--;
        warp->block->stalls = 0;
    }
    settle_barriers(warp);
}

static Step run_exit(Warp *warp, const Instruction *in, Lanes lanes)
{
    (void)in;
    end_lanes(warp, lanes);
    return STEP_MOVED;
}

static Step run_trap(Warp *warp, const Instruction *in, Lanes lanes)
{
    return fault(warp, in, first_lane(lanes), EXEC_TRAP,
                 "the thread executed trap, as __trap(), a Rust panic, or grid.sync() without "
                 "cooperative=True does");
}

static void decode_exit(Decoder *d, Draft *draft)
{
    (void)d;
    draft->in.run = run_exit;
    draft->in.flow = FLOW_END;
}

static void decode_trap(Decoder *d, Draft *draft)
{
    (void)d;
    draft->in.run = run_trap;
    draft->in.flow = FLOW_END;
}

static Step run_sleep(Warp *warp, const Instruction *in, Lanes lanes)
{
    (void)in, (void)lanes;
    warp->polled = true;
    return STEP_NEXT;
}

static void decode_sleep(Decoder *d, Draft *draft)
{
    draft->in.run = run_sleep;
    decode_input(d, draft, take_type(d, ONLY(U32)));
}

/* A frame has one top for all its lanes, so they all get room for the largest request. `offset` is
 * the alignment. */
static Step run_alloca(Warp *warp, const Instruction *in, Lanes lanes)
{
    Frame *frame = warp->frame;
    uint64_t start = align_to(frame->local_top, in->offset), size = 0;
    FOR_EACH_LANE (lane, lanes) {
        uint64_t asked = read_input(warp, in, 0, lane);
        size = asked < size ? size : asked < UINT32_MAX ? asked : UINT32_MAX;
    }
    uint64_t stack_used = frame->stack_used + start + size - frame->local_top;
    if (grow_stack(warp, in, lanes, start + size, stack_used) < 0)
        return STEP_FAULT;
    frame->local_top = (uint32_t)(start + size);
    frame->stack_used = stack_used;
    broadcast(warp, in->operands[0], lanes, start);
    return STEP_NEXT;
}

static void decode_alloca(Decoder *d, Draft *draft)
{
    Type type = take_type(d, ONLY(U32) | ONLY(U64));
    draft->in.run = run_alloca;
    draft->in.offset = 8;
    decode_output(d, draft, type);
    decode_input(d, draft, type);
    if (more_operands(d))
        draft->in.offset = take_integer(d);
    if (draft->in.offset > MAX_ALIGNMENT)
        fail(d, "%llu is past the limit of %d", (unsigned long long)draft->in.offset,
             MAX_ALIGNMENT);
    if (__builtin_popcountll(draft->in.offset) != 1)
        fail(d, "an alignment must be a power of two");
}

static Step run_stack_save(Warp *warp, const Instruction *in, Lanes lanes)
{
    broadcast(warp, in->operands[0], lanes, warp->frame->local_top);
    return STEP_NEXT;
}

/* The space goes back only once all the frame's lanes agree to it. */
static Step run_stack_restore(Warp *warp, const Instruction *in, Lanes lanes)
{
    Frame *frame = warp->frame;
    uint64_t top = (uint64_t)frame->local_base + frame->function->local_bytes;
    FOR_EACH_LANE (lane, lanes) {
        uint64_t saved = read_input(warp, in, 0, lane);
        top = saved > top ? saved : top;
    }
    if (lanes == frame->lanes && top < frame->local_top) {
        frame->stack_used -= frame->local_top - top;
        frame->local_top = (uint32_t)top;
    }
    return STEP_NEXT;
}

static void decode_stack_save(Decoder *d, Draft *draft)
{
    draft->in.run = run_stack_save;
    decode_output(d, draft, take_type(d, ONLY(U32) | ONLY(U64)));
}

static void decode_stack_restore(Decoder *d, Draft *draft)
{
    draft->in.run = run_stack_restore;
    decode_input(d, draft, take_type(d, ONLY(U32) | ONLY(U64)));
}

const Opcode control_opcodes[] = {
    {"bra", decode_branch, OP_OTHER},
    {"brx", decode_indexed_branch, OP_OTHER},
    {"ret", decode_return, OP_OTHER},
    {"exit", decode_exit, OP_OTHER},
    {"trap", decode_trap, OP_OTHER},
    {"brkpt", decode_trap, OP_OTHER},
    {"nanosleep", decode_sleep, OP_OTHER},
    {"alloca", decode_alloca, OP_OTHER},
    {"stacksave", decode_stack_save, OP_OTHER},
    {"stackrestore", decode_stack_restore, OP_OTHER},
    {0},
};
