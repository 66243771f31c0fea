/* The work of one stream, in order, with the waits that the legacy stream implies. It only holds
 * the work: the scheduler runs it. A queue with no work costs nothing to any other. */
#ifndef CX_CPU_DRIVER_QUEUE_H
#define CX_CPU_DRIVER_QUEUE_H

#include "base/tree.h"
#include "cpu/driver/command.h"
#include "cpu/driver/pending_faults.h"

typedef struct Queue Queue;

/* Positions count what has been pushed. */
typedef struct {
    Queue *queue;
    uint64_t position;
} QueuePoint;

typedef struct Work {
    struct Work *next;
    uint64_t position;
    uint64_t serial; /* counts the work of all queues */
    uint64_t demand; /* which wait first asked for it; 0 if none has */
    bool dropped;
    Command *command; /* NULL for a wait */
    QueuePoint after;
    Watch watch;
} Work;

struct Queue {
    uint64_t references; /* each piece of its work holds one */
    uint64_t id;
    Context *context;
    bool blocking; /* ordered with the legacy stream */
    Work *head, *tail, *first_unwanted;
    uint64_t pushed, finished;
    uint64_t last_own;       /* the last position that is not an implied wait */
    uint64_t last_free;      /* the position of the last cuMemFreeAsync */
    uint64_t seen_of_legacy; /* how far it has waited for the legacy stream */
    Precedents precedents;
    uint32_t checked_count;
    ListNode in_busy, in_unwanted, in_ahead_of_legacy;

    /* The scheduler's. */
    bool running;
    uint64_t wanted;
    uint64_t wake_at;
    ListNode in_requested;
    Tree *line; /* where it waits to run, if it does */
    TreeNode in_line;
    Tree dependents; /* the line of queues that wait for this one, by position */
};

/* The unfinished work of all queues. */
typedef struct {
    LinkedList busy;     /* the queues with any */
    LinkedList unwanted; /* those with some that no wait has asked for */
    uint64_t count, unwanted_count, kernel_count, held_bytes;
    uint64_t last_serial;
} Backlog;

extern Backlog backlog;

static inline bool is_reached(QueuePoint point)
{
    return point.queue->finished >= point.position;
}

static inline FaultPoint fault_point(QueuePoint point)
{
    return (FaultPoint){point.queue->id, point.position};
}

Queue *queue_new(Context *context, bool blocking);
void queue_retain(Queue *queue);
void queue_release(Queue *queue);

/* These first add the waits that the legacy stream implies. None of them waits. */
CUresult queue_push(Queue *queue, Command *command);
CUresult queue_push_wait(Queue *queue, QueuePoint point, const Precedents *precedents);
CUresult queue_end(Queue *queue, QueuePoint *end);
bool queue_is_idle(Queue *queue);
/* What is pushed next follows all the work of the context, and covers its pending faults. */
CUresult queue_push_wait_for_context(Queue *queue);

/* The first unwanted work, if it is at or before `position`, which now counts as wanted. */
Work *queue_take_unwanted(Queue *queue, uint64_t position);
/* Finishes the first work. The caller takes over its reference to the queue. */
void queue_pop(Queue *queue);

#endif
