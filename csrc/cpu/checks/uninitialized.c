#include "cpu/checks/uninitialized.h"

#include "cpu/checks/budget.h"
#include "cpu/run/frame.h"
#include "cpu/run/planes.h"

/* A read may only have come before the write that it races with, and the race is the better
 * report. So the kernel goes on for a while, but not for ever, as it computes with garbage. */
enum { INSTRUCTIONS_AFTER_FINDING = 1 << 22 };
enum { WIDEST_ALIGNMENT = 16 };

static int begin_block(Observer *observer, Worker *worker, Block *block)
{
    uint32_t size = (uint32_t)align_to(worker->grid->shared_bytes, WIDEST_ALIGNMENT);
    char *states = block->observed[observer->index] = budget_check(take_piece(worker, size));
    if (!states)
        return conclude(((UninitializedCheck *)observer)->inquiry, worker->grid, NULL);
    memset(states, true, RESERVED_SHARED_BYTES);
    memset(states + RESERVED_SHARED_BYTES, false, size - RESERVED_SHARED_BYTES);
    return 0;
}

static void end_block(Observer *observer, Worker *worker, Block *block)
{
    return_piece(worker, block->observed[observer->index]);
}

/* CUB moves whole tiles through its own storage, and ignores the items past the valid ones. */
static bool is_in_cub(const ExecProgram *program, const Instruction *in)
{
    for (uint32_t at = in->location; at; at = program->locations.items[at - 1].inlined_at) {
        const char *path = program->locations.items[at - 1].file->path;
        if (path && strstr(path, "/cub/"))
            return true;
    }
    return false;
}

static void note_finding(UninitializedCheck *self, Warp *warp, const MemoryAccess *access,
                         unsigned lane, uint64_t offset)
{
    Inquiry *inquiry = self->inquiry;
    Worker *worker = warp->worker;
    if (worker->last_instruction || (access->is_shared && access->kind == ACCESS_READ &&
                                     is_in_cub(inquiry->program, access->in)))
        return;
    worker->last_instruction = worker->instructions + INSTRUCTIONS_AFTER_FINDING;
    if (atomic_exchange(&self->has_found, true))
        return;
    Party reader = {access->kind == ACCESS_READ ? "read" : "atomic", warp->block->number,
                    warp->index * WARP_SIZE + lane,
                    site_add(&inquiry->sites, warp->frame, access->in,
                             warp->frame->chain ^ identity_of(access->in)),
                    false};
    self->report = report_hazard(inquiry, "uninitialized", access, offset, &reader, 1);
}

/* Kernels that race also race for these states, so the accesses are atomic. */
ALWAYS_INLINE bool is_written(const char *state)
{
    return __atomic_load_n(state, __ATOMIC_RELAXED);
}

static unsigned count_written(const char *states, uint32_t size)
{
    unsigned count = 0;
    for (uint32_t i = 0; i < size; i++)
        count += is_written(states + i);
    return count;
}

static bool has_written_neighbour(const MemoryAccess *access, const char *states, uint64_t offset)
{
    uint64_t start = offset & ~(uint64_t)(WIDEST_ALIGNMENT - 1);
    /* Padding comes after a member. Other elements of a vector may come after it too. */
    uint64_t end = access->tracking && start + WIDEST_ALIGNMENT > access->tracking->size
                       ? offset
                       : start + WIDEST_ALIGNMENT;
    return count_written(states + start, (uint32_t)(end - start));
}

static void check_reads(UninitializedCheck *self, Warp *warp, const MemoryAccess *access,
                        const char *states)
{
    bool is_all_written = access->lanes == ALL_LANES;
    if (is_all_written) {
#pragma GCC unroll 32
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            is_all_written &= is_written(states + access->offsets[lane]);
    }
    FOR_EACH_LANE (lane, is_all_written ? 0 : access->lanes) {
        const char *own = states + access->offsets[lane];
        if (is_written(own) || count_written(own, access->size) ||
            (access->may_be_padding &&
             has_written_neighbour(access, states, access->offsets[lane])))
            continue;
        if (access->certainty != DOUBTFUL)
            note_finding(self, warp, access, lane, access->offsets[lane]);
        else if (!access->evidence[lane].finding)
            access->evidence[lane] = (Evidence){FOUND_UNWRITTEN, access->offsets[lane]};
    }
}

static void convict(UninitializedCheck *self, Warp *warp, const MemoryAccess *access)
{
    FOR_EACH_LANE (lane, access->lanes)
        if (access->evidence[lane].finding == FOUND_UNWRITTEN)
            note_finding(self, warp, access, lane, access->evidence[lane].offset);
}

static void check_move(UninitializedCheck *self, const MemoryAccess *access, const char *states)
{
    FOR_EACH_LANE (lane, access->is_shared || self->has_found ? 0 : access->lanes)
        if (count_written(states + access->offsets[lane], access->size) < access->size)
            self->has_found = true;
}

static void mark_written(const MemoryAccess *access, char *states)
{
    if (access->size == sizeof(uint32_t)) {
        FOR_EACH_LANE (lane, access->lanes)
            __atomic_store_n((uint32_t *)(states + access->offsets[lane]), UINT32_MAX,
                             __ATOMIC_RELAXED);
        return;
    }
    FOR_EACH_LANE (lane, access->lanes) {
        char *own = states + access->offsets[lane];
        for (uint32_t i = 0; access->size < 4 && i < access->size; i++)
            __atomic_store_n(own + i, true, __ATOMIC_RELAXED);
        for (uint32_t i = 0; i < access->size / 4; i++)
            __atomic_store_n((uint32_t *)own + i, UINT32_MAX, __ATOMIC_RELAXED);
    }
}

static int check_access(Observer *observer, Warp *warp, const MemoryAccess *access)
{
    UninitializedCheck *self = (UninitializedCheck *)observer;
    char *states = access->is_shared  ? warp->block->observed[observer->index]
                   : access->tracking ? access->tracking->watched_states
                                      : NULL;
    if (!states || access->certainty == SPECULATIVE)
        return 0;
    if (access->certainty == CONVICTED)
        convict(self, warp, access);
    else if (access->kind != ACCESS_WRITE && self->inquiry->is_move)
        check_move(self, access, states);
    else if (access->kind != ACCESS_WRITE)
        check_reads(self, warp, access, states);
    if (access->kind != ACCESS_READ)
        mark_written(access, states);
    return 0;
}

static void forget_writes(Observer *observer, Warp *warp, Tracking *heap, uint64_t address,
                          uint64_t size)
{
    (void)observer, (void)warp;
    if (heap->watched_states)
        memset(heap->watched_states + (address - heap->base), false, size);
}

void uninitialized_check_begin(UninitializedCheck *check, Inquiry *inquiry)
{
    *check = (UninitializedCheck){.observer = {.begin_block = begin_block,
                                               .end_block = end_block,
                                               .access = check_access,
                                               .allocate = forget_writes},
                                  .inquiry = inquiry};
}
