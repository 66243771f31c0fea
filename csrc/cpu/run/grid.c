/* Runs a grid: workers claim its blocks in order, and take turns among the warps of each. */
#include <fenv.h>

#include "cpu/run/fault.h"
#include "cpu/run/frame.h"
#include "cpu/run/observer.h"
#include "cpu/run/warp.h"
#include "cpu/run/workers.h"
#include "os/clock.h"
#include "os/thread.h"

enum {
    /* A block that keeps spinning may be waiting for a later one, so its worker starts that too,
     * up to about what the device could hold at once. */
    STALLS_BEFORE_NEXT_BLOCK = 4,
    MAX_RESIDENT_WARPS = 2048,
    THREADS_PER_CLAIM = 8192,
    POLL_NANOSECONDS = 20000000,
    /* An observed grid starts on one thread, so that a small one gives the same report each time.
     */
    INSTRUCTIONS_ALONE = 1 << 14,
    /* A helper that waits more often than this only slows the others, and takes no more blocks. */
    INSTRUCTIONS_PER_WAIT = 512,
};

typedef struct {
    Worker worker;
    Block *newest;
    uint64_t resident_warps;
    uint64_t next_block, claimed_end;
    uint64_t finished; /* blocks that the grid's count lacks */
    unsigned helpers;  /* the caller's */
    bool is_caller, has_offered;
    int64_t last_poll;
} Scheduler;

static bool should_stop(Grid *grid)
{
    const atomic_int *interrupt = grid->launch->interrupt;
    if (interrupt && atomic_load_explicit(interrupt, memory_order_relaxed) && stop_grid(grid))
        exec_fail(grid->error, EXEC_INTERRUPTED, "kernel %.900s was interrupted",
                  grid->kernel->symbol.name);
    return atomic_load_explicit(&grid->stopped, memory_order_relaxed);
}

static void poll_host(Scheduler *scheduler)
{
    Grid *grid = scheduler->worker.grid;
    const ExecLaunch *launch = grid->launch;
    if (!scheduler->is_caller || !launch->poll)
        return;
    int64_t now = coarse_monotonic_ns();
    if (!scheduler->last_poll)
        scheduler->last_poll = now;
    if (now - scheduler->last_poll < POLL_NANOSECONDS)
        return;
    scheduler->last_poll = now;
    if (launch->poll(launch->poll_context, grid->finished_blocks) && stop_grid(grid))
        exec_fail(grid->error, EXEC_INTERRUPTED, "kernel %.900s was interrupted",
                  grid->kernel->symbol.name);
}

static void initialise_block(Worker *worker, Block *block, uint64_t number)
{
    const Grid *grid = worker->grid;
    const uint32_t *extents = grid->launch->grid;
    block->number = number;
    block->index[0] = (uint32_t)(number % extents[0]);
    block->index[1] = (uint32_t)(number / extents[0] % extents[1]);
    block->index[2] = (uint32_t)(number / extents[0] / extents[1]);
    block->live_warps = block->warp_count;
    memset(block->shared, 0, RESERVED_SHARED_BYTES);
    /* The rest starts as NaN, so that reading it before writing it shows. */
    memset(block->shared + RESERVED_SHARED_BYTES, 0xFF, grid->shared_bytes - RESERVED_SHARED_BYTES);
    for (uint32_t i = 0; i < block->warp_count; i++) {
        Warp *warp = &block->warps[i];
        uint32_t threads = grid->block_threads - i * WARP_SIZE;
        memset(warp, 0, offsetof(Warp, paths));
        warp->planes[1] = grid->program->constants.items;
        warp->worker = worker;
        warp->block = block;
        warp->index = i;
        warp->live = threads < WARP_SIZE ? (1U << threads) - 1 : ALL_LANES;
        warp->barrier = NO_BARRIER;
    }
}

static void start_next_block(Scheduler *scheduler)
{
    Grid *grid = scheduler->worker.grid;
    if (scheduler->next_block == scheduler->claimed_end) {
        const Worker *worker = &scheduler->worker;
        if (!scheduler->is_caller && worker->waits * INSTRUCTIONS_PER_WAIT > worker->instructions)
            return;
        scheduler->next_block = atomic_fetch_add(&grid->next_block, grid->blocks_per_claim);
        scheduler->claimed_end = scheduler->next_block + grid->blocks_per_claim;
        atomic_fetch_add(&grid->finished_blocks, scheduler->finished);
        scheduler->finished = 0;
    }
    if (scheduler->next_block >= grid->block_count)
        return;
    uint32_t warp_count = (grid->block_threads + WARP_SIZE - 1) / WARP_SIZE;
    size_t shared_offset = align_to(sizeof(Block) + warp_count * sizeof(Warp), 64);
    Block *block = take_piece(&scheduler->worker, shared_offset + grid->shared_bytes);
    if (!block) {
        if (stop_grid(grid))
            exec_fail(grid->error, EXEC_OUT_OF_MEMORY, "the host has no room to run a block");
        return;
    }
    *block = (Block){.older = scheduler->newest,
                     .warp_count = warp_count,
                     .shared = (char *)block + shared_offset};
    initialise_block(&scheduler->worker, block, scheduler->next_block++);
    scheduler->newest = block;
    scheduler->resident_warps += warp_count;
    observe_block(&scheduler->worker, block);
}

static void stop_if_due(const Worker *worker)
{
    if (worker->last_instruction && worker->instructions > worker->last_instruction &&
        stop_grid(worker->grid))
        exec_fail(worker->grid->error, EXEC_STOPPED_BY_OBSERVER, "an observer has seen enough");
}

/* Gives each warp one turn. */
static Turn run_block(Grid *grid, Block *block)
{
    Turn outcome = TURN_BLOCKED;
    for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
        if (!warp->live)
            continue;
        Turn turn = should_stop(grid) ? TURN_FAULT : run_warp(warp);
        if (turn == TURN_FAULT)
            return TURN_FAULT;
        outcome = turn > outcome ? turn : outcome;
    }
    if (outcome == TURN_BLOCKED) {
        report_deadlock(block);
        return TURN_FAULT;
    }
    block->stalls += outcome == TURN_SPUN;
    return outcome;
}

static bool wants_another_block(const Scheduler *scheduler)
{
    if (!scheduler->newest)
        return true;
    if (scheduler->worker.grid->launch->cooperative)
        return scheduler->newest->stalls > 0;
    return scheduler->newest->stalls >= STALLS_BEFORE_NEXT_BLOCK &&
           scheduler->resident_warps < MAX_RESIDENT_WARPS;
}

static void help(void *grid);

static void offer_if_due(Scheduler *scheduler)
{
    Grid *grid = scheduler->worker.grid;
    if (!scheduler->helpers || scheduler->has_offered ||
        (grid->launch->observer_count && scheduler->worker.instructions < INSTRUCTIONS_ALONE))
        return;
    scheduler->has_offered = true;
    workers_offer(help, grid, scheduler->helpers);
}

static void run_blocks(Scheduler *scheduler)
{
    Grid *grid = scheduler->worker.grid;
    for (unsigned idle_rounds = 0; !should_stop(grid);) {
        if (wants_another_block(scheduler))
            start_next_block(scheduler);
        if (!scheduler->newest)
            break;
        offer_if_due(scheduler);
        idle_rounds++;
        for (Block **link = &scheduler->newest, *block; (block = *link);) {
            Turn turn = run_block(grid, block);
            if (turn == TURN_FAULT)
                break;
            idle_rounds = turn == TURN_SPUN ? idle_rounds : 0;
            if (block->live_warps) {
                link = &block->older;
            } else {
                *link = block->older;
                scheduler->resident_warps -= block->warp_count;
                scheduler->finished++;
                observe_end_of_block(&scheduler->worker, block);
                return_piece(&scheduler->worker, block);
            }
            stop_if_due(&scheduler->worker);
            poll_host(scheduler);
        }
        if (idle_rounds % 64 == 63) /* the worker that it waits for may need this core */
            thread_yield();
    }
    for (Block *block = scheduler->newest; block; block = block->older)
        observe_end_of_block(&scheduler->worker, block);
    free_pieces(&scheduler->worker);
}

static void help(void *grid)
{
    Scheduler scheduler = {.worker = {.grid = grid}};
    run_blocks(&scheduler);
}

static void run_grid(Grid *grid, unsigned width)
{
    uint64_t share = grid->block_count / ((uint64_t)width * 8);
    uint64_t most = THREADS_PER_CLAIM / grid->block_threads;
    grid->blocks_per_claim = share < 1 ? 1 : share < most ? share : most;
    unsigned helpers = (grid->block_count < width ? (unsigned)grid->block_count : width) - 1;
    Scheduler scheduler = {.worker = {.grid = grid}, .helpers = helpers, .is_caller = true};
    /* The first blocks are the caller's, so that a fault in all of them is reported for block 0. */
    start_next_block(&scheduler);
    run_blocks(&scheduler);
    while (scheduler.has_offered && !workers_finish())
        poll_host(&scheduler);
}

int exec_run(const ExecLaunch *launch, ExecError *error)
{
    static uint64_t grids_run;
    if (launch->kernel->unsupported)
        return exec_fail(error, EXEC_NOT_SUPPORTED, "%s", launch->kernel->unsupported);
    Function *kernel = function_of_kernel(launch->kernel);
    Grid grid = {
        .launch = launch,
        .program = kernel->program,
        .kernel = kernel,
        .block_count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
        .block_threads = launch->block[0] * launch->block[1] * launch->block[2],
        .error = error,
        .observation_lock = MUTEX_INIT,
        .vector_lock = MUTEX_INIT,
        .workspace = {sizeof grid.workspace},
    };
    for (unsigned i = 0; i < launch->observer_count; i++) {
        launch->observers[i]->index = i;
        grid.reports_instructions |= launch->observers[i]->instruction != NULL;
    }
    error->status = EXEC_OK;
    if (!grid.block_count || !grid.block_threads)
        return 0;

    fenv_t environment; /* another library may have set flush-to-zero on this thread */
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    unsigned width = workers_acquire();
    grid.number = ++grids_run;
    grid.shared_bytes = lay_out_shared_memory(kernel) + launch->dynamic_shared;
    run_grid(&grid, width);
    workers_release();
    fesetenv(&environment);
    return error->status == EXEC_OK ? 0 : -1;
}
