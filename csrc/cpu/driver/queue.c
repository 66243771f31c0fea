#include "cpu/driver/queue.h"

#include <stdlib.h>

Backlog backlog;

static QueuePoint last_checked; /* until it has finished */

Queue *queue_new(Context *context, bool blocking)
{
    static uint64_t last_id;
    Queue *queue = malloc(sizeof *queue);
    if (queue)
        *queue = (Queue){.references = 1,
                         .id = ++last_id,
                         .context = context,
                         .blocking = blocking,
                         .wake_at = UINT64_MAX};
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
    list_remove(&queue->context->ahead_of_legacy, &queue->in_ahead_of_legacy);
    precedents_clear(&queue->precedents);
    free(queue);
}

static CUresult append(Queue *queue, Command *command, QueuePoint after)
{
    Work *work = malloc(sizeof *work);
    if (!work)
        return call_fail_host_memory();
    *work = (Work){.position = ++queue->pushed,
                   .serial = ++backlog.last_serial,
                   .command = command,
                   .after = after};
    if (command) {
        command->references++;
        backlog.held_bytes += command->held_bytes;
        if (watch_modes && command->type->uses_memory) {
            work->watch = watch_begin(&queue->precedents, queue->id, &queue->checked_count);
            precedents_join(&queue->context->checked_work, &queue->precedents);
        }
    }
    if (after.queue)
        queue_retain(after.queue);
    queue_retain(queue);
    if (!queue->head)
        list_put_last(&backlog.busy, &queue->in_busy);
    *(queue->head ? &queue->tail->next : &queue->head) = work;
    queue->tail = work;
    if (!queue->first_unwanted) {
        queue->first_unwanted = work;
        list_put_last(&backlog.unwanted, &queue->in_unwanted);
    }
    backlog.count++;
    backlog.unwanted_count++;
    backlog.kernel_count += command && command->type->is_kernel;
    return CUDA_SUCCESS;
}

static CUresult append_wait(Queue *queue, QueuePoint point)
{
    /* Even finished work hands on a fault. */
    if (is_reached(point) && !faults_pending())
        return CUDA_SUCCESS;
    return append(queue, NULL, point);
}

static CUresult follow(Queue *queue, Queue *leader)
{
    precedents_join(&queue->precedents, &leader->precedents);
    return append_wait(queue, (QueuePoint){leader, leader->last_own});
}

/* Checked work runs in the order in which it was queued, so that a missing wait is reported as
 * that, and not as the garbage that it leads to. The checks do not count this as an order. */
static CUresult append_command(Queue *queue, Command *command)
{
    bool is_checked = watch_modes & CX_WATCH_HAZARDS && command->type->uses_memory;
    CUresult result = is_checked && last_checked.queue && last_checked.queue != queue
                          ? append_wait(queue, last_checked)
                          : CUDA_SUCCESS;
    if (!result)
        result = append(queue, command, (QueuePoint){0});
    if (!result && is_checked)
        last_checked = (QueuePoint){queue, queue->pushed};
    return result;
}

static CUresult follow_legacy(Queue *queue)
{
    Queue *legacy = queue->context->legacy;
    if (legacy->last_own <= queue->seen_of_legacy)
        return CUDA_SUCCESS;
    CUresult result = follow(queue, legacy);
    if (!result)
        queue->seen_of_legacy = legacy->last_own;
    return result;
}

static CUresult follow_blocking_queues(Context *context)
{
    for (ListNode *node; (node = context->ahead_of_legacy.first);) {
        Queue *other = LIST_ITEM(node, Queue, in_ahead_of_legacy);
        CUresult result = follow(context->legacy, other);
        if (result)
            return result;
        list_remove(&context->ahead_of_legacy, node);
    }
    return CUDA_SUCCESS;
}

static CUresult add_implied_waits(Queue *queue)
{
    if (queue->blocking)
        return follow_legacy(queue);
    return queue == queue->context->legacy ? follow_blocking_queues(queue->context) : CUDA_SUCCESS;
}

static CUresult push(Queue *queue, Command *command, QueuePoint after)
{
    CUresult result = add_implied_waits(queue);
    if (!result)
        result = after.queue ? append_wait(queue, after) : append_command(queue, command);
    if (queue->blocking && queue->last_own < queue->pushed)
        list_put_first(&queue->context->ahead_of_legacy, &queue->in_ahead_of_legacy);
    queue->last_own = queue->pushed;
    return result;
}

CUresult queue_push(Queue *queue, Command *command)
{
    return push(queue, command, (QueuePoint){0});
}

CUresult queue_push_wait(Queue *queue, QueuePoint point, const Precedents *precedents)
{
    precedents_join(&queue->precedents, precedents);
    return push(queue, NULL, point);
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

CUresult queue_push_wait_for_context(Queue *queue)
{
    CUresult result = CUDA_SUCCESS;
    for (ListNode *node = backlog.busy.first; node && !result; node = node->next) {
        Queue *other = LIST_ITEM(node, Queue, in_busy);
        if (other->context == queue->context && other != queue)
            result = queue_push_wait(queue, (QueuePoint){other, other->pushed}, &other->precedents);
    }
    faults_hand_on_all(queue->context, (FaultPoint){queue->id, queue->pushed + 1});
    return result;
}

Work *queue_take_unwanted(Queue *queue, uint64_t position)
{
    Work *work = queue->first_unwanted;
    if (!work || work->position > position)
        return NULL;
    queue->first_unwanted = work->next;
    if (!work->next)
        list_remove(&backlog.unwanted, &queue->in_unwanted);
    backlog.unwanted_count--;
    return work;
}

void queue_pop(Queue *queue)
{
    Work *work = queue->head;
    queue->head = work->next;
    queue->finished = work->position;
    if (!queue->head)
        list_remove(&backlog.busy, &queue->in_busy);
    backlog.count--;
    watch_end(&work->watch);
    if (last_checked.queue == queue && is_reached(last_checked))
        last_checked.queue = NULL;
    if (work->command) {
        backlog.held_bytes -= work->command->held_bytes;
        backlog.kernel_count -= work->command->type->is_kernel;
        command_release(work->command);
    } else {
        faults_hand_on(fault_point(work->after), (FaultPoint){queue->id, work->position});
        queue_release(work->after.queue);
    }
    free(work);
}
