#include "cpu/driver/queue.h"

#include <signal.h>
#include <stdlib.h>

#include "cpu/driver/allocation.h"
#include "cpu/driver/faults.h"

enum {
    WORKERS = 2, /* so that copies go on beside a long kernel */
    QUERY_PATIENCE_NS = 250000,
    BACKLOG_STARTS = 2048,
    BACKLOG_BLOCKS = 16384,
    BACKLOG_BYTES = 64 << 20,
};

struct Work {
    Work *next;
    uint64_t position;
    uint64_t serial;
    uint64_t demand; /* which wait first asked for it; 0 if none has */
    bool dropped;
    Command *command; /* NULL for a wait */
    QueuePoint after;
};

atomic_int queue_stop_kernel;

static Queue *queues;
static Queue *kernel_queue; /* the one whose kernel is running */
static Callback *callbacks;
static uint64_t last_serial, last_demand;
static uint64_t backlog, unwanted, backlog_bytes;
static int watchers; /* threads to wake after any work at all */
static pthread_cond_t runnable = PTHREAD_COND_INITIALIZER;
static pthread_cond_t progress;

void *command_new(const CommandType *type, size_t size)
{
    Command *command = calloc(1, size);
    if (command)
        *command = (Command){.type = type, .references = 1};
    return command;
}

void command_release(Command *command)
{
    if (!command || --command->references)
        return;
    if (command->type->finalise)
        command->type->finalise(command);
    free(command);
}

Queue *queue_new(Context *context, bool blocking)
{
    static uint64_t last_id;
    Queue *queue = malloc(sizeof *queue);
    if (!queue)
        return NULL;
    *queue = (Queue){.next = queues,
                     .references = 1,
                     .id = ++last_id,
                     .context = context,
                     .blocking = blocking,
                     .wake_at = UINT64_MAX};
    if (queues)
        queues->previous = queue;
    queues = queue;
    return queue;
}

void queue_retain(Queue *queue)
{
    queue->references++;
}

void queue_release(Queue *queue)
{
    if (!queue || --queue->references)
        return;
    *(queue->previous ? &queue->previous->next : &queues) = queue->next;
    if (queue->next)
        queue->next->previous = queue->previous;
    free(queue);
}

static bool is_reached(QueuePoint point)
{
    return point.queue->finished >= point.position;
}

/* ---- Pushing ---- */

static CUresult append(Queue *queue, Command *command, QueuePoint after)
{
    Work *work = malloc(sizeof *work);
    if (!work)
        return call_fail_host_memory();
    *work = (Work){
        .position = ++queue->pushed, .serial = ++last_serial, .command = command, .after = after};
    if (command) {
        command->references++;
        backlog_bytes += command->held_bytes;
    }
    if (after.queue)
        queue_retain(after.queue);
    queue_retain(queue);
    *(queue->head ? &queue->tail->next : &queue->head) = work;
    queue->tail = work;
    if (!queue->first_unwanted)
        queue->first_unwanted = work;
    backlog++;
    unwanted++;
    return CUDA_SUCCESS;
}

static CUresult append_wait(Queue *queue, QueuePoint point)
{
    /* Even finished work hands on a fault. */
    if (is_reached(point) && !faults_pending())
        return CUDA_SUCCESS;
    return append(queue, NULL, point);
}

static CUresult follow(Queue *queue, Queue *other, uint64_t *seen)
{
    if (other->last_own <= *seen)
        return CUDA_SUCCESS;
    CUresult result = append_wait(queue, (QueuePoint){other, other->last_own});
    if (!result)
        *seen = other->last_own;
    return result;
}

static CUresult add_implied_waits(Queue *queue)
{
    Queue *legacy = queue->context->legacy;
    if (queue->blocking)
        return follow(queue, legacy, &queue->seen_of_legacy);
    CUresult result = CUDA_SUCCESS;
    for (Queue *each = queue == legacy ? queues : NULL; each && !result; each = each->next)
        if (each->blocking && each->context == queue->context)
            result = follow(legacy, each, &each->seen_by_legacy);
    return result;
}

CUresult queue_push(Queue *queue, Command *command)
{
    CUresult result = add_implied_waits(queue);
    if (!result)
        result = append(queue, command, (QueuePoint){0});
    queue->last_own = queue->pushed;
    return result;
}

CUresult queue_push_wait(Queue *queue, QueuePoint point)
{
    CUresult result = add_implied_waits(queue);
    if (!result)
        result = append_wait(queue, point);
    queue->last_own = queue->pushed;
    return result;
}

CUresult queue_push_wait_for_context(Queue *queue)
{
    CUresult result = CUDA_SUCCESS;
    for (Queue *each = queues; each && !result; each = each->next)
        if (each->context == queue->context && each != queue && each->head)
            result = queue_push_wait(queue, (QueuePoint){each, each->pushed});
    faults_hand_on_all(queue->context, (QueuePoint){queue, queue->pushed + 1});
    return result;
}

CUresult queue_end(Queue *queue, QueuePoint *end)
{
    CUresult result = add_implied_waits(queue);
    *end = (QueuePoint){queue, queue->pushed};
    return result;
}

bool queue_is_idle(Queue *queue)
{
    return !add_implied_waits(queue) && !queue->head;
}

/* ---- Running ---- */

static bool is_kernel(const Work *work)
{
    return work->command && work->command->type->is_kernel && !work->dropped;
}

static bool is_slow(const Work *work)
{
    return work->command && work->command->slow && !work->dropped;
}

static bool can_run(const Queue *queue)
{
    const Work *work = queue->head;
    if (!work || !work->demand || queue->running)
        return false;
    return work->command ? !(is_kernel(work) && kernel_queue) : is_reached(work->after);
}

/* Waits are served in turn. Within one, the newest work goes first: of the orders that a GPU may
 * choose, that is the likeliest to show a missing dependency. */
static bool goes_before(const Work *work, const Work *other)
{
    return work->demand != other->demand ? work->demand < other->demand
                                         : work->serial > other->serial;
}

static Queue *next_to_run(void)
{
    Queue *best = NULL;
    for (Queue *each = queues; each; each = each->next)
        if (can_run(each) && (!best || goes_before(each->head, best->head)))
            best = each;
    return best;
}

static void run_command(Queue *queue, const Work *work)
{
    Command *command = work->command;
    bool kernel = is_kernel(work);
    queue->running = true;
    if (kernel) {
        kernel_queue = queue;
        atomic_store(&queue_stop_kernel, 0);
    }
    if (command->slow && next_to_run())
        pthread_cond_signal(&runnable);
    CUresult result = command->type->run(command);
    if (result)
        faults_add((QueuePoint){queue, work->position}, result, call_last_error());
    if (kernel)
        kernel_queue = NULL;
    queue->running = false;
}

static void run_head(Queue *queue)
{
    Work *work = queue->head;
    Command *command = work->command;
    if (command) {
        if (command->type->run && !work->dropped && !driver_status.sticky_fault)
            run_command(queue, work);
        backlog_bytes -= command->held_bytes;
        command_release(command);
    } else {
        faults_hand_on(work->after, (QueuePoint){queue, work->position});
        queue_release(work->after.queue);
    }
    queue->head = work->next;
    queue->finished = work->position;
    backlog--;
    free(work);
    if (watchers || queue->finished >= queue->wake_at) {
        queue->wake_at = UINT64_MAX;
        pthread_cond_broadcast(&progress);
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
    driver_lock();
    for (;;) {
        Queue *queue = next_to_run();
        if (callbacks)
            run_callback();
        else if (queue)
            run_head(queue);
        else
            driver_wait(&runnable, NULL);
    }
    return unused;
}

int queue_start(void)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&progress, &attributes);
    pthread_condattr_destroy(&attributes);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int started = 0;
    for (pthread_t thread; started < WORKERS && pthread_create(&thread, NULL, serve, NULL) == 0;
         started++) {
        pthread_setname_np(thread, "cuda_ext queue");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started ? 0 : -1;
}

void queue_call_back(Callback *callback)
{
    callback->next = callbacks;
    callbacks = callback;
    pthread_cond_signal(&runnable);
}

/* ---- Waiting ---- */

static void want(QueuePoint point)
{
    if (point.queue->wanted < point.position)
        point.queue->wanted = point.position;
}

static bool mark_wanted_work(Queue *queue)
{
    bool marked = false;
    for (Work *work = queue->first_unwanted; work && work->position <= queue->wanted;
         work = work->next) {
        work->demand = last_demand;
        if (!work->command)
            want(work->after);
        queue->first_unwanted = work->next;
        unwanted--;
        marked = true;
    }
    return marked;
}

/* Extends what is wanted to all it depends on; runs quick work here and leaves the rest to the
 * workers. Keeps the lock. */
static void start_wanted(void)
{
    last_demand++;
    for (bool marked = true; marked;) {
        marked = false;
        for (Queue *each = queues; each; each = each->next)
            marked |= mark_wanted_work(each);
    }
    for (Queue *queue = next_to_run(); queue; queue = next_to_run()) {
        if (is_slow(queue->head)) {
            pthread_cond_signal(&runnable);
            return;
        }
        run_head(queue);
    }
}

/* The caller holds a reference to the queue. */
static void reach(QueuePoint point, const struct timespec *deadline)
{
    if (is_reached(point))
        return;
    want(point);
    start_wanted();
    while (!is_reached(point)) {
        if (point.queue->wake_at > point.position)
            point.queue->wake_at = point.position;
        if (driver_wait(&progress, deadline) < 0)
            return;
    }
}

static void wait_for_any_work(void)
{
    watchers++;
    driver_wait(&progress, NULL);
    watchers--;
}

static CUresult reach_and_report(QueuePoint point, const struct timespec *deadline)
{
    queue_retain(point.queue);
    reach(point, deadline);
    CUresult result = is_reached(point) ? faults_report(point) : CUDA_ERROR_NOT_READY;
    queue_release(point.queue);
    return result;
}

CUresult queue_wait(QueuePoint point)
{
    return reach_and_report(point, NULL);
}

CUresult queue_query(QueuePoint point)
{
    /* A test that fails the Nth call needs the number of polls not to depend on timing. */
    if (is_reached(point) || driver_status.calls_until_failure)
        return queue_wait(point);
    if (point.queue->wanted >= point.position)
        return CUDA_ERROR_NOT_READY;
    /* A short kernel ends sooner than the caller would poll again. */
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    long nanoseconds = deadline.tv_nsec + QUERY_PATIENCE_NS;
    deadline.tv_sec += nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    return reach_and_report(point, &deadline);
}

/* Waits for the wanted work that has been pushed so far, in one context or in all. */
static void finish_wanted(const Context *context)
{
    uint64_t horizon = last_serial;
    start_wanted();
    for (Queue *queue = queues; queue;) {
        const Work *work = queue->head;
        if (!work || !work->demand || work->serial > horizon ||
            (context && queue->context != context)) {
            queue = queue->next;
            continue;
        }
        queue_retain(queue);
        reach((QueuePoint){queue, queue->wanted}, NULL);
        queue_release(queue);
        queue = queues;
    }
}

void queue_wait_for_context(const Context *context)
{
    for (Queue *each = queues; each; each = each->next)
        if (each->context == context)
            want((QueuePoint){each, each->pushed});
    finish_wanted(context);
}

void queue_wait_for_frees(void)
{
    for (Queue *each = queues; each; each = each->next)
        want((QueuePoint){each, each->last_free});
    finish_wanted(NULL);
}

void queue_wait_until_quiet(void)
{
    while (memory_is_in_use())
        wait_for_any_work();
}

void queue_throttle(void)
{
    if (unwanted < BACKLOG_STARTS && backlog < BACKLOG_BLOCKS && backlog_bytes < BACKLOG_BYTES)
        return;
    for (Queue *each = queues; each; each = each->next)
        want((QueuePoint){each, each->pushed});
    start_wanted();
    while (backlog > unwanted && (backlog >= BACKLOG_BLOCKS || backlog_bytes >= BACKLOG_BYTES))
        wait_for_any_work();
}

CUresult queue_submit(Queue *queue, Command *command)
{
    CUresult result = queue_push(queue, command);
    command_release(command);
    if (!result)
        queue_throttle();
    return result;
}

/* ---- Giving up ---- */

static void drop_kernels(Queue *queue, uint64_t up_to)
{
    for (Work *work = queue->head; work && work->position <= up_to; work = work->next)
        work->dropped |= is_kernel(work);
    if (queue == kernel_queue)
        atomic_store(&queue_stop_kernel, 1);
}

void queue_interrupt(void)
{
    for (Queue *each = queues; each; each = each->next)
        drop_kernels(each, each == kernel_queue ? each->pushed : each->wanted);
    start_wanted();
    while (kernel_queue && atomic_load(&queue_stop_kernel))
        wait_for_any_work();
}

void queue_abandon(const Context *context)
{
    for (Queue *each = queues; each; each = each->next)
        if (each->context == context)
            drop_kernels(each, each->pushed);
    queue_wait_for_context(context);
}
