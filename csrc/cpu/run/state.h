/* A running grid, from its workers down to its warps: all that an instruction's handler sees.
 *
 * A worker is a host thread. It takes turns among its blocks (nearly always one), and a block among
 * its warps. A warp's lanes run together until they diverge; then each group is a path, and paths
 * that reach the same instruction of the same frame merge again. */
#ifndef CUDA_EXT_CPU_RUN_STATE_H
#define CUDA_EXT_CPU_RUN_STATE_H

#include "cpu/program/program.h"
#include "os/lock.h"

enum { BARRIER_COUNT = 16, NO_BARRIER = -1, CACHED_ALLOCATIONS = 64, SIZE_CLASSES = 48 };

/* One call, made by some lanes of a warp together. */
typedef struct Frame {
    const Function *function;
    struct Frame *caller;
    const Instruction *call;
    Lanes lanes;                    /* those that have not left it */
    uint32_t local_base, local_top; /* the same addresses in each lane's local memory */
    uint64_t stack_used;            /* what counts against the stack limit, with the callers' */
    uint64_t chain;                 /* a hash of the calls that led here, without recursion */
    _Alignas(64) char registers[];
} Frame;

typedef enum {
    PATH_READY,
    PATH_AT_BARRIER,
    PATH_AT_EXCHANGE,    /* in a *.sync, for the other lanes of its mask */
    PATH_AT_CONVERGENCE, /* in a matrix instruction, for the whole warp */
} PathState;

typedef struct {
    Frame *frame;
    const Instruction *next; /* or the one that it waits in */
    Lanes lanes;
    uint8_t state;
    uint8_t barrier;
} Path;

typedef struct {
    const ExecLaunch *launch;
    const ExecProgram *program;
    const Function *kernel;
    uint64_t block_count, blocks_per_claim;
    uint32_t block_threads, shared_bytes;
    uint64_t number;
    bool reports_instructions; /* to an observer */
    ExecError *error;
    atomic_bool stopped; /* whoever sets it writes `error` */
    atomic_uint frees;   /* of heap blocks: each makes cached allocations stale */
    _Alignas(64) atomic_uint_fast64_t next_block;
    atomic_uint_fast64_t finished_blocks;
    Mutex observation_lock;
    Mutex vector_lock;                  /* around ordered loads and stores of vectors */
    _Alignas(64) uint32_t workspace[2]; /* of grid.sync: its size, then its counter */
} Grid;

typedef struct {
    uint64_t base, size;
    char *host, *tracked_start;
    struct Tracking *tracking;
    bool writable;
} CachedAllocation;

typedef struct {
    Grid *grid;
    struct Piece *pieces, *free_pieces[SIZE_CLASSES];
    unsigned frees_seen;
    CachedAllocation allocations[CACHED_ALLOCATIONS]; /* by instruction */
    void *observed[EXEC_MAX_OBSERVERS];
    /* Counted only under observers, one of which may have the grid stop after the last. */
    uint64_t instructions, last_instruction;
    uint64_t waits; /* for the grid's observation_lock */
} Worker;

typedef struct {
    uint32_t arrived_warps;
    uint32_t expected_warps; /* 0 for all that have not exited */
    uint32_t threads, true_threads;
} Barrier;

typedef struct Block Block;

struct Warp {
    char *planes[2]; /* the running frame's registers, and the program's constants */
    Frame *frame;
    Worker *worker;
    Block *block;
    int64_t budget; /* instructions until it lets others run */
    uint32_t index;
    Lanes live;
    Lanes parked; /* seen spinning: they wait until nothing else in the warp can run */
    bool started;
    bool speculates; /* it has loads that observers have yet to hear of */
    struct Speculation *speculation;
    bool polled; /* this pass of a loop has looked for another thread's write */
    uint32_t polls, slices;
    int barrier; /* the one that all its lanes have reached, or NO_BARRIER */
    uint32_t expected_warps;
    Lanes votes;
    char *local;
    uint32_t local_stride; /* bytes for each lane */
    unsigned path_count;
    Path paths[WARP_SIZE];
    Lanes members[WARP_SIZE]; /* of lanes in an exchange: their masks, and what they offer */
    uint64_t offers[WARP_SIZE];
};

struct Block {
    Block *older; /* on the same worker */
    uint64_t number;
    uint32_t index[3];
    uint32_t warp_count, live_warps;
    uint32_t stalls; /* turns spent spinning since a warp last ended */
    char *shared;
    void *observed[EXEC_MAX_OBSERVERS];
    Barrier barriers[BARRIER_COUNT];
    Warp warps[];
};

static inline unsigned first_lane(Lanes lanes)
{
    return (unsigned)__builtin_ctz(lanes);
}

#define FOR_EACH_LANE(lane, lanes)                                                                 \
    for (Lanes lane##_rest = (lanes), lane; lane##_rest && (lane = first_lane(lane##_rest), true); \
         lane##_rest &= lane##_rest - 1)

static inline void *plane_of(const Warp *warp, Slot slot)
{
    return warp->planes[slot & 1] + slot_offset(slot);
}

static inline uint64_t read_lane(const Warp *warp, Slot slot, unsigned lane)
{
    const void *plane = plane_of(warp, slot);
    if (slot_kind(slot) == PLANE_NARROW)
        return ((const uint32_t *)plane)[lane];
    if (slot_kind(slot) == PLANE_WIDE)
        return ((const uint64_t *)plane)[lane];
    return *(const Lanes *)plane >> lane & 1;
}

static inline void write_lane(const Warp *warp, Slot slot, unsigned lane, uint64_t value)
{
    void *plane = plane_of(warp, slot);
    if (slot_kind(slot) == PLANE_NARROW)
        ((uint32_t *)plane)[lane] = (uint32_t)value;
    else if (slot_kind(slot) == PLANE_WIDE)
        ((uint64_t *)plane)[lane] = value;
    else
        *(Lanes *)plane = (*(Lanes *)plane & ~(1U << lane)) | (Lanes)(value & 1) << lane;
}

static inline uint64_t read_input(const Warp *warp, const Instruction *in, unsigned index,
                                  unsigned lane)
{
    return read_lane(warp, in->operands[in->output_count + index], lane);
}

/* Those of `lanes` that the instruction's predicate lets through. */
static inline Lanes guarded_lanes(const Warp *warp, const Instruction *in, Lanes lanes)
{
    if (in->guard != NO_SLOT)
        lanes &= *(const Lanes *)plane_of(warp, in->guard) ^ -(Lanes)in->guard_negated;
    return lanes;
}

static inline void enter_frame(Warp *warp, Frame *frame)
{
    warp->frame = frame;
    warp->planes[0] = frame->registers;
}

static inline char *local_memory(const Warp *warp, unsigned lane, uint32_t address)
{
    return warp->local + (size_t)lane * warp->local_stride + address;
}

static inline CachedAllocation *cached_allocation(Worker *worker, const Instruction *in)
{
    return &worker->allocations[(uintptr_t)in / sizeof(Instruction) % CACHED_ALLOCATIONS];
}

static inline const ExecHost *host_of(const Warp *warp)
{
    return &warp->worker->grid->program->host;
}

#endif
