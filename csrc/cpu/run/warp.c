#include "cpu/run/warp.h"

#include "cpu/run/frame.h"
#include "cpu/run/observer.h"
#include "cpu/run/planes.h"

enum {
    SLICE_INSTRUCTIONS = 1 << 15,
    /* A loop is taken to be waiting for another thread after this many passes that polled, or,
     * since a wait cannot always be recognised, after this many slices. */
    POLLS_IN_A_SPIN = 16,
    SLICES_IN_A_SPIN = 256,
};

Step run_evaluator(Warp *warp, const Instruction *in, Lanes lanes)
{
    uint64_t values[8] = {0};
    unsigned outputs = in->output_count, count = in->operand_count;
    FOR_EACH_LANE (lane, lanes) {
        for (unsigned i = outputs; i < count; i++)
            values[i] = read_lane(warp, in->operands[i], lane);
        in->evaluate(in, values + outputs, values);
        for (unsigned i = 0; i < outputs; i++)
            write_lane(warp, in->operands[i], lane, values[i]);
    }
    return STEP_NEXT;
}

void add_path(Warp *warp, Path path)
{
    for (unsigned i = 0; i < warp->path_count; i++) {
        Path *other = &warp->paths[i];
        if (other->next == path.next && other->frame == path.frame && other->state == path.state &&
            other->barrier == path.barrier) {
            other->lanes |= path.lanes;
            return;
        }
    }
    warp->paths[warp->path_count++] = path;
}

void remove_lanes(Warp *warp, Lanes lanes)
{
    for (unsigned i = warp->path_count; i-- > 0;)
        if (!(warp->paths[i].lanes &= ~lanes))
            warp->paths[i] = warp->paths[--warp->path_count];
}

/* Every loop has a branch back in the text, even if it closes by falling through. Returns whether
 * the warp should stop to choose again. */
static inline bool charge_loop(Warp *warp, const Instruction *in, const Instruction *target)
{
    if (target > in)
        return false;
    warp->budget -= in - target + 1;
    warp->polls += warp->polled;
    warp->polled = false;
    return warp->budget < 0 || warp->polls >= POLLS_IN_A_SPIN;
}

void jump(Warp *warp, const Instruction *in, const Instruction *target, Lanes lanes)
{
    charge_loop(warp, in, target);
    add_path(warp, (Path){.frame = warp->frame, .next = target, .lanes = lanes});
}

/* Runs a path that is in no list until its lanes part, wait or end, or another should run. */
ALWAYS_INLINE int run_path(Warp *warp, Path path, bool alone, bool observed)
{
    const Instruction *in = path.next, *code = path.frame->function->code;
    bool reports_each = observed && warp->worker->grid->reports_instructions;
    enter_frame(warp, path.frame);
    do {
        Lanes lanes = path.lanes;
        if (observed)
            warp->worker->instructions++;
        if (reports_each && observe_instruction(warp, in, lanes) < 0)
            return -1;
        if (observed && warp->speculates && observe_needed_loads(warp, in, lanes) < 0)
            return -1;
        lanes = guarded_lanes(warp, in, lanes);
        if (in->flow == FLOW_BRANCH && lanes == path.lanes) {
            const Instruction *from = in;
            in = code + in->target;
            if (charge_loop(warp, from, in))
                break;
            continue;
        }
        Handler *run = observed && in->effect ? run_observed : in->run;
        Step step = lanes ? run(warp, in, lanes) : STEP_NEXT;
        in++;
        if (step == STEP_FAULT)
            return -1;
        if (step == STEP_MOVED) {
            path.lanes &= ~lanes;
            break;
        }
    } while (alone || !in->starts_block);
    path.next = in;
    if (path.lanes)
        add_path(warp, path);
    return 0;
}

__attribute__((noinline)) static int run_observed_path(Warp *warp, Path path, bool alone)
{
    return run_path(warp, path, alone, true);
}

static bool runs_before(const Path *path, const Path *other)
{
    if (path->frame == other->frame)
        return path->next->rank < other->next->rank;
    /* A callee's frame lies above its caller's, and finishes first. */
    return path->frame->local_base > other->frame->local_base;
}

static Path *choose_path(Warp *warp, unsigned *ready_count)
{
    Path *chosen = NULL;
    *ready_count = 0;
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (path->state != PATH_READY)
            continue;
        ++*ready_count;
        if (!(path->lanes & warp->parked) && (!chosen || runs_before(path, chosen)))
            chosen = path;
    }
    return chosen;
}

static int start_warp(Warp *warp)
{
    warp->started = true;
    warp->budget = SLICE_INSTRUCTIONS;
    Frame *frame = push_frame(warp, warp->worker->grid->kernel, NULL, warp->live);
    if (!frame)
        return -1;
    add_path(warp, (Path){.frame = frame, .next = frame->function->code, .lanes = warp->live});
    return 0;
}

Turn run_warp(Warp *warp)
{
    if (!warp->started && start_warp(warp) < 0)
        return TURN_FAULT;
    Turn turn = TURN_BLOCKED;
    bool observed = is_observed(warp);
    unsigned ready_count;
    for (Path *chosen; (chosen = choose_path(warp, &ready_count));) {
        Path path = *chosen;
        *chosen = warp->paths[--warp->path_count];
        bool alone = ready_count == 1;
        if ((observed ? run_observed_path(warp, path, alone) : run_path(warp, path, alone, false)) <
            0)
            return TURN_FAULT;
        turn = TURN_RAN;
        bool slice_over = warp->budget < 0;
        if (warp->polls >= POLLS_IN_A_SPIN || (slice_over && ++warp->slices >= SLICES_IN_A_SPIN)) {
            warp->polls = warp->slices = 0;
            warp->parked |= path.lanes;
        }
        if (slice_over) {
            warp->budget = SLICE_INSTRUCTIONS;
            return TURN_RAN;
        }
    }
    warp->parked = 0;
    return ready_count ? TURN_SPUN : turn;
}
