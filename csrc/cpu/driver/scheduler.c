#include "cpu/driver/scheduler.h"

#include <stdlib.h>

#include "cpu/driver/allocation.h"
#include "os/clock.h"
#include "os/thread.h"

enum {
    WORKERS = 2, /* so that copies go on beside a long kernel */
    QUERY_TIMEOUT_NS = 250 * MICROSECOND,
    BACKLOG_STARTS = 2048,
    BACKLOG_BLOCKS = 16384,
    BACKLOG_BYTES = 64 << 20,
};

atomic_int scheduler_stop_kernel;

/* A queue whose first work is wanted and not running is in one of these lines, or among the
 * dependents of the queue that it waits for. */
static Tree ready_kernels, ready_others;
static LinkedList requested; /* the queues whose `wanted` has grown since `start_wanted` */
static Queue *kernel_queue;  /* the one whose kernel is running */
static Callback *callbacks;
static uint64_t last_demand;
static int watchers; /* threads to wake after any work at all */
static Condition runnable = CONDITION_INIT, progress = CONDITION_INIT;

/* ---- Choosing ---- */

static bool is_kernel(const Work *work)
{
    return work->command && work->command->type->is_kernel && !work->dropped;
}

static bool is_slow(const Work *work)
{
    return work->command && work->command->slow && !work->dropped;
}

/* Puts the queue in the line that now suits it, if any does.
 *
 * Waits are served in turn. Within one, the newest work goes first: of the orders that a GPU may
 * choose, that is the likeliest to show a missing dependency. */
static void requeue(Queue *queue)
{
    if (queue->line)
        tree_remove(queue->line, &queue->in_line);
    queue->line = NULL;
    const Work *work = queue->head;
    if (!work || !work->demand || queue->running)
        return;
    if (work->command || is_reached(work->after)) {
        queue->line = is_kernel(work) ? &ready_kernels : &ready_others;
        tree_add(queue->line, &queue->in_line, work->demand, ~work->serial);
    } else {
        queue->line = &work->after.queue->dependents;
        tree_add(queue->line, &queue->in_line, work->after.position, work->serial);
    }
}

static Queue *next_to_run(void)
{
    TreeNode *best = tree_first(&ready_others);
    TreeNode *kernel = kernel_queue ? NULL : tree_first(&ready_kernels);
    if (kernel && (!best || tree_precedes(kernel, best)))
        best = kernel;
    return best ? TREE_ITEM(best, Queue, in_line) : NULL;
}

/* ---- Running ---- */

static int running_commands;

static void guard_managed_memory(void)
{
    if (managed_is_exclusive())
        allocations_open_managed(running_commands || !backlog.kernel_count);
}

static void run_command(Queue *queue, const Work *work)
{
    Command *command = work->command;
    bool kernel = is_kernel(work);
    queue->running = true;
    requeue(queue);
    if (kernel) {
        kernel_queue = queue;
        atomic_store(&scheduler_stop_kernel, 0);
    }
    if (command->slow && next_to_run())
        condition_signal(&runnable);
    running_commands++;
    guard_managed_memory();
    CUresult result = command->type->run(command, &work->watch);
    running_commands--;
    if (result)
        faults_add(queue->context, (FaultPoint){queue->id, work->position}, result,
                   call_last_error(), call_take_report());
    if (kernel)
        kernel_queue = NULL;
    queue->running = false;
}

static void run_head(Queue *queue)
{
    const Work *work = queue->head;
    if (work->command && work->command->type->run && !work->dropped && !driver_status.sticky_fault)
        run_command(queue, work);
    queue_pop(queue);
    guard_managed_memory();
    requeue(queue);
    for (TreeNode *node; (node = tree_at_or_below(&queue->dependents, queue->finished));)
        requeue(TREE_ITEM(node, Queue, in_line));
    if (watchers || queue->finished >= queue->wake_at) {
        queue->wake_at = UINT64_MAX;
        condition_broadcast(&progress);
    }
    queue_release(queue);
}

static void run_callback(void)
{
    Callback *callback = callbacks;
    callbacks = callback->next;
    driver_unlock();
    callback->function(callback->argument);
    free(callback);
    driver_lock();
}

static void *serve(void *unused)
{
    thread_set_name("cuda_ext queue");
    driver_lock();
    for (;;) {
        Queue *queue = next_to_run();
        if (callbacks)
            run_callback();
        else if (queue)
            run_head(queue);
        else
            driver_wait(&runnable, NO_DEADLINE);
    }
    return unused;
}

int scheduler_start(void)
{
    int started = 0;
    while (started < WORKERS && thread_start(serve, NULL) == 0)
        started++;
    return started ? 0 : -1;
}

void scheduler_call_back(Callback *callback)
{
    callback->next = callbacks;
    callbacks = callback;
    condition_signal(&runnable);
}

/* ---- Waiting ---- */

/* Call `start_wanted` before dropping the lock. */
static void want(QueuePoint point)
{
    if (point.queue->wanted >= point.position)
        return;
    point.queue->wanted = point.position;
    list_put_last(&requested, &point.queue->in_requested);
}

/* In one context, or with NULL in all. */
static void want_all(const Context *context)
{
    for (ListNode *node = backlog.unwanted.first; node; node = node->next) {
        Queue *queue = LIST_ITEM(node, Queue, in_unwanted);
        if (!context || queue->context == context)
            want((QueuePoint){queue, queue->pushed});
    }
}

/* Extends what is wanted to all it depends on; runs quick work here and leaves the rest to the
 * workers. Keeps the lock. */
static void start_wanted(void)
{
    last_demand++;
    while (requested.first) {
        Queue *queue = LIST_ITEM(requested.first, Queue, in_requested);
        list_remove(&requested, &queue->in_requested);
        for (Work *work; (work = queue_take_unwanted(queue, queue->wanted));) {
            work->demand = last_demand;
            if (!work->command)
                want(work->after);
        }
        requeue(queue);
    }
    for (Queue *queue = next_to_run(); queue; queue = next_to_run()) {
        if (is_slow(queue->head)) {
            condition_signal(&runnable);
            return;
        }
        run_head(queue);
    }
}

/* The caller holds a reference to the queue. */
static void reach(QueuePoint point, int64_t deadline)
{
    if (is_reached(point))
        return;
    want(point);
    start_wanted();
    while (!is_reached(point)) {
        if (point.queue->wake_at > point.position)
            point.queue->wake_at = point.position;
        if (!driver_wait(&progress, deadline))
            return;
    }
}

static void wait_for_any_work(void)
{
    watchers++;
    driver_wait(&progress, NO_DEADLINE);
    watchers--;
}

static CUresult reach_and_report(QueuePoint point, const Precedents *precedents, int64_t deadline)
{
    Precedents awaited = {0};
    precedents_join(&awaited, precedents);
    queue_retain(point.queue);
    reach(point, deadline);
    if (is_reached(point))
        watch_note_settled(&awaited);
    precedents_clear(&awaited);
    CUresult result = is_reached(point) ? faults_report(fault_point(point)) : CUDA_ERROR_NOT_READY;
    queue_release(point.queue);
    return result;
}

CUresult queue_wait(QueuePoint point, const Precedents *precedents)
{
    return reach_and_report(point, precedents, NO_DEADLINE);
}

CUresult queue_query(QueuePoint point, const Precedents *precedents)
{
    /* A test that fails the Nth call needs the number of polls not to depend on timing. */
    if (is_reached(point) || driver_status.calls_until_failure)
        return queue_wait(point, precedents);
    if (point.queue->wanted >= point.position)
        return CUDA_ERROR_NOT_READY;
    /* A short kernel ends sooner than the caller would poll again. */
    return reach_and_report(point, precedents, monotonic_ns() + QUERY_TIMEOUT_NS);
}

/* Waits for the wanted work that has been pushed so far, in one context or in all. */
static void finish_wanted(const Context *context)
{
    uint64_t horizon = backlog.last_serial;
    start_wanted();
    for (ListNode *node = backlog.busy.first; node;) {
        Queue *queue = LIST_ITEM(node, Queue, in_busy);
        const Work *work = queue->head;
        if (!work->demand || work->serial > horizon || (context && queue->context != context)) {
            node = node->next;
            continue;
        }
        queue_retain(queue);
        reach((QueuePoint){queue, queue->wanted}, NO_DEADLINE);
        queue_release(queue);
        node = backlog.busy.first;
    }
}

void scheduler_wait_for_context(const Context *context)
{
    Precedents awaited = {0};
    precedents_join(&awaited, &context->checked_work);
    want_all(context);
    finish_wanted(context);
    watch_note_settled(&awaited);
    precedents_clear(&awaited);
}

void scheduler_wait_for_frees(void)
{
    for (ListNode *node = backlog.unwanted.first; node; node = node->next) {
        Queue *queue = LIST_ITEM(node, Queue, in_unwanted);
        want((QueuePoint){queue, queue->last_free});
    }
    finish_wanted(NULL);
}

void scheduler_wait_until_quiet(void)
{
    while (memory_is_in_use())
        wait_for_any_work();
}

static bool backlog_is_full(void)
{
    return backlog.count >= BACKLOG_BLOCKS || backlog.held_bytes >= BACKLOG_BYTES;
}

void scheduler_throttle(void)
{
    guard_managed_memory();
    if (backlog.unwanted_count < BACKLOG_STARTS && !backlog_is_full())
        return;
    want_all(NULL);
    start_wanted();
    while (backlog.count > backlog.unwanted_count && backlog_is_full())
        wait_for_any_work();
}

CUresult queue_submit(Queue *queue, Command *command)
{
    CUresult result = queue_push(queue, command);
    command_release(command);
    if (!result)
        scheduler_throttle();
    return result;
}

/* ---- Giving up ---- */

static void drop_kernels(Queue *queue, uint64_t up_to, bool spares_moves)
{
    for (Work *work = queue->head; work && work->position <= up_to; work = work->next)
        work->dropped |= is_kernel(work) && !(spares_moves && work->command->is_move);
    requeue(queue);
    if (queue == kernel_queue)
        atomic_store(&scheduler_stop_kernel, 1);
}

void scheduler_interrupt(void)
{
    for (ListNode *node = backlog.busy.first; node; node = node->next) {
        Queue *queue = LIST_ITEM(node, Queue, in_busy);
        drop_kernels(queue, queue == kernel_queue ? queue->pushed : queue->wanted, true);
    }
    start_wanted();
    while (kernel_queue && atomic_load(&scheduler_stop_kernel))
        wait_for_any_work();
}

void scheduler_abandon(const Context *context)
{
    for (ListNode *node = backlog.busy.first; node; node = node->next) {
        Queue *queue = LIST_ITEM(node, Queue, in_busy);
        if (queue->context == context)
            drop_kernels(queue, queue->pushed, false);
    }
    scheduler_wait_for_context(context);
}
