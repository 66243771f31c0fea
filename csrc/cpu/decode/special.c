#include "cpu/decode/special.h"

#include "cpu/decode/cursor.h"
#include "cpu/decode/scope.h"
#include "cpu/run/fault.h"
#include "cpu/run/planes.h"
#include "os/clock.h"

/* Those with an axis come first; their names follow in the same order. */
enum {
    THREAD_INDEX,
    BLOCK_EXTENT,
    BLOCK_INDEX,
    GRID_EXTENT,
    LANE,
    LANES_EQUAL,
    LANES_BELOW,
    LANES_UP_TO,
    LANES_ABOVE,
    LANES_FROM,
    WARP_INDEX,
    WARP_LIMIT,
    MULTIPROCESSOR,
    MULTIPROCESSOR_LIMIT,
    GRID_NUMBER,
    DYNAMIC_SHARED,
    TOTAL_SHARED,
    RESERVED_SHARED,
    WORKSPACE_HIGH,
    WORKSPACE_LOW,
    CLOCK,
    CLOCK_64,
    TIMER,
    TIMER_LOW,
    CLOCK_HIGH,
    TIMER_HIGH,
    OTHER_ENVIRONMENT,
};

static const char *const names[] = {"%tid",
                                    "%ntid",
                                    "%ctaid",
                                    "%nctaid",
                                    "%laneid",
                                    "%lanemask_eq",
                                    "%lanemask_lt",
                                    "%lanemask_le",
                                    "%lanemask_gt",
                                    "%lanemask_ge",
                                    "%warpid",
                                    "%nwarpid",
                                    "%smid",
                                    "%nsmid",
                                    "%gridid",
                                    "%dynamic_smem_size",
                                    "%total_smem_size",
                                    "%reserved_smem_offset_1",
                                    "%envreg1",
                                    "%envreg2",
                                    "%clock",
                                    "%clock64",
                                    "%globaltimer",
                                    "%globaltimer_lo",
                                    "%clock_hi",
                                    "%globaltimer_hi"};

/* Prefixes of those that belong to later architectures or to profilers. */
static const char *const lacking[] = {
    "%cluster",       "%ncluster",       "%is_explicit_cluster", "%pm",
    "%reserved_smem", "%aggr_smem_size", "%current_graph_exec"};

enum { MAX_WARPS_PER_MULTIPROCESSOR = 64, SHARED_ALLOCATION_UNIT = 128 };

static uint64_t nanoseconds(Warp *warp)
{
    warp->polled = true;
    return (uint64_t)monotonic_ns();
}

/* `variant` is the register, and `rounding` its axis. */
static uint64_t uniform_value(Warp *warp, const Instruction *in)
{
    const Grid *grid = warp->worker->grid;
    const ExecLaunch *launch = grid->launch;
    uint64_t workspace = launch->cooperative ? (uintptr_t)grid->workspace : 0;
    switch (in->variant) {
    case BLOCK_EXTENT:
        return launch->block[in->rounding];
    case BLOCK_INDEX:
        return warp->block->index[in->rounding];
    case GRID_EXTENT:
        return launch->grid[in->rounding];
    case WARP_INDEX:
        return warp->index;
    case WARP_LIMIT:
        return MAX_WARPS_PER_MULTIPROCESSOR;
    case MULTIPROCESSOR:
        return warp->block->number % EXEC_MULTIPROCESSORS;
    case MULTIPROCESSOR_LIMIT:
        return EXEC_MULTIPROCESSORS;
    case GRID_NUMBER:
        return grid->number;
    case DYNAMIC_SHARED:
        return launch->dynamic_shared;
    case TOTAL_SHARED:
        return align_to((uint64_t)launch->kernel->static_shared + launch->dynamic_shared,
                        SHARED_ALLOCATION_UNIT);
    case RESERVED_SHARED:
        return RESERVED_STRETCH << SHARED_STRETCH_BITS;
    case WORKSPACE_HIGH:
        return workspace >> 32;
    case WORKSPACE_LOW:
        return (uint32_t)workspace;
    case OTHER_ENVIRONMENT:
        return 0;
    default:
        return nanoseconds(warp) >> (in->variant >= CLOCK_HIGH ? 32 : 0);
    }
}

ALWAYS_INLINE Step read_uniform(Warp *warp, const Instruction *in, Lanes lanes)
{
    broadcast(warp, in->operands[0], lanes, uniform_value(warp, in));
    return STEP_NEXT;
}

static Step run_lane(Warp *warp, const Instruction *in, Lanes lanes)
{
    FOR_EACH_LANE (lane, lanes) {
        Lanes self = 1U << lane, below = self - 1;
        const uint32_t values[] = {lane, self, below, below | self, ~(below | self), ~below};
        write_lane(warp, in->operands[0], lane, values[in->variant - LANE]);
    }
    return STEP_NEXT;
}

ALWAYS_INLINE Step read_thread_index(Warp *warp, const Instruction *in, Lanes lanes)
{
    const uint32_t *extents = warp->worker->grid->launch->block;
    uint32_t index[3], values[WARP_SIZE];
    thread_index(warp, 0, index);
    if (extents[0] - index[0] >= WARP_SIZE) {
        for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
            values[lane] = index[in->rounding] + (in->rounding ? 0 : lane);
    } else {
        for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
            values[lane] = index[in->rounding];
            for (int axis = 0; axis < 3 && ++index[axis] == extents[axis]; axis++)
                index[axis] = 0;
        }
    }
    if (slot_kind(in->operands[0]) == PLANE_NARROW)
        commit_uint32_t(plane_of(warp, in->operands[0]), values, lanes);
    else
        FOR_EACH_LANE (lane, lanes)
            write_lane(warp, in->operands[0], lane, values[lane]);
    return STEP_NEXT;
}

HANDLER_PAIR(uniform, read_uniform(warp, in, lanes))
HANDLER_PAIR(thread_index, read_thread_index(warp, in, lanes))

static int find_register(Span name)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (span_is(name, names[i]))
            return (int)i;
    return span_starts_with(name, "%envreg") ? OTHER_ENVIRONMENT : -1;
}

static uint8_t take_axis(Decoder *d)
{
    int axis = span_position(peek_selector(d), "x y z");
    if (axis < 0) { /* the whole vector */
        refuse(d);
        return 0;
    }
    take_selector(d);
    return (uint8_t)axis;
}

Slot read_special_register(Decoder *d, Span name, PlaneKind kind)
{
    int which = find_register(name);
    if (which < 0) {
        for (size_t i = 0; i < COUNT_OF(lacking); i++) {
            if (span_starts_with(name, lacking[i])) {
                refuse(d);
                d->refused_name = name;
            }
        }
        return NO_SLOT;
    }
    static HandlerPair uniform = BOTH(uniform), by_thread = BOTH(thread_index);
    Draft draft = new_draft(best_handler(which == THREAD_INDEX ? by_thread : uniform));
    if (which >= LANE && which <= LANES_FROM)
        draft.in.run = run_lane;
    draft.in.variant = (uint8_t)which;
    if (which <= GRID_EXTENT)
        draft.in.rounding = take_axis(d);
    add_output(&draft, new_register(d, kind));
    emit(d, &draft);
    return draft.operands[0];
}
