/* What the executor tells the observers of a launch. A launch with none pays for none of this. */
#ifndef CUDA_EXT_CPU_RUN_OBSERVER_H
#define CUDA_EXT_CPU_RUN_OBSERVER_H

#include "cpu/run/memory.h"
#include "cpu/run/speculation.h"

enum { WIDEST_ACCESS = 32 };

typedef enum {
    CERTAIN,
    SPECULATIVE, /* made by the compiler's code, and perhaps not by the source */
    CONFIRMED,   /* a speculative one again, as far as its value is used */
    /* One that is still unused as its warp synchronises, after which it cannot be judged. An
     * observer notes what it has against each lane, and gets that back if the value is used after
     * all. */
    DOUBTFUL,
    CONVICTED,
} Certainty;

/* The lanes of one instruction that reach the block's shared memory, or one allocation. */
typedef struct {
    const Instruction *in;
    AccessKind kind;
    uint8_t ordering;
    uint8_t certainty;
    uint32_t size;
    Lanes lanes;
    bool is_shared;
    bool continues;            /* other lanes have reached another allocation */
    bool may_be_padding;       /* so a write to its neighbours is enough */
    bool is_asynchronous;      /* the write of a cp.async */
    struct Tracking *tracking; /* the allocation's; NULL for memory of the executor's own */
    char *start;               /* on the host */
    Evidence *evidence;        /* for each lane, if it is DOUBTFUL or CONVICTED */
    const char *stored;        /* of a write: `size` bytes for each lane */
    /* Those of other lanes are arbitrary. The extra one lets a loop compare each with the next. */
    uint64_t offsets[WARP_SIZE + 1];
} MemoryAccess;

typedef enum {
    EVENT_FENCE,           /* value: its ordering */
    EVENT_WARP_BARRIER,    /* lanes: its mask, with those that have exited */
    EVENT_EXCHANGE,        /* a shuffle or a vote. lanes: its mask */
    EVENT_BARRIER_ARRIVAL, /* of a warp that does not wait. value: the barrier */
    EVENT_BARRIER,         /* it is about to release its warps. value: the barrier */
    EVENT_COPIES_COMMITTED,
    EVENT_COPIES_AWAITED, /* value: how many groups may stay in flight */
    /* For these, `value` is the mbarrier's offset in shared memory. */
    EVENT_MBARRIER_INITIALISED,
    EVENT_MBARRIER_TRACKS_COPIES,
    EVENT_MBARRIER_ARRIVAL,
    EVENT_MBARRIER_PHASE_ENDED,
    EVENT_MBARRIER_PASSED,
} EventKind;

typedef struct {
    EventKind kind;
    Lanes lanes;
    uint32_t value;
} SyncEvent;

/* Any hook may be NULL. They are called from several workers at once. To stop the grid, one calls
 * stop_grid and returns -1. `index` is that of the observer's own pointer in a Worker and a Block.
 */
struct Observer {
    unsigned index;
    int (*begin_block)(Observer *self, Worker *worker, Block *block);
    void (*end_block)(Observer *self, Worker *worker, Block *block); /* after a fault too */
    /* These come before the effect. */
    int (*instruction)(Observer *self, Warp *warp, const Instruction *in, Lanes lanes);
    int (*access)(Observer *self, Warp *warp, const MemoryAccess *access);
    int (*synchronise)(Observer *self, Warp *warp, SyncEvent event);
    /* malloc has returned these bytes. */
    void (*allocate)(Observer *self, Warp *warp, struct Tracking *heap, uint64_t address,
                     uint64_t size);
};

static inline bool is_observed(const Warp *warp)
{
    return warp->worker->grid->launch->observer_count != 0;
}

void observe_block(Worker *worker, Block *block);
void observe_end_of_block(Worker *worker, Block *block);
int observe_instruction(Warp *warp, const Instruction *in, Lanes lanes);
/* Before an instruction of a warp that speculates. */
int observe_needed_loads(Warp *warp, const Instruction *in, Lanes lanes);
/* Runs an instruction, after reporting its `effect`. */
Handler run_observed;

/* For the handlers of instructions that have no `effect`. The caller sets `in`, `kind`, `ordering`,
 * `size` and `lanes`, and for a write `stored`. Returns -1 after a fault. */
int observe_access(Warp *warp, MemoryAccess *access, Space space,
                   const uint64_t addresses[WARP_SIZE]);
void observe_event(Warp *warp, EventKind kind, Lanes lanes, uint32_t value);
void observe_allocation(Warp *warp, uint64_t address, uint64_t size);

/* Of `lanes`, those with the same value as the first. */
static inline Lanes lanes_like_first(const uint64_t values[WARP_SIZE], Lanes lanes)
{
    Lanes same = 0;
    uint64_t first = values[first_lane(lanes)];
    FOR_EACH_LANE (lane, lanes)
        same |= (Lanes)(values[lane] == first) << lane;
    return same;
}

#endif
