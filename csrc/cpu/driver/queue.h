/* Queued work. Nothing runs until something waits for it, and then only what that wait depends
 * on, so a missing dependency gives a wrong answer every time instead of once in a while. */
#ifndef CX_CPU_DRIVER_QUEUE_H
#define CX_CPU_DRIVER_QUEUE_H

#include <stdatomic.h>

#include "cpu/driver/context.h"

typedef struct Command Command;

typedef struct {
    /* Called with the lock held, which it may drop unless the command is quick.
     * A failure, with its reason, is kept for the next wait. May be NULL. */
    CUresult (*run)(Command *command);
    void (*finalise)(Command *command); /* may be NULL */
    bool is_kernel;
} CommandType;

/* What to do. A graph pushes the same one again and again. */
struct Command {
    const CommandType *type;
    uint64_t references;
    bool slow;         /* too long for a query to run on its caller's thread */
    size_t held_bytes; /* of memory that it holds while queued */
};

/* A zeroed command of `size` bytes with one reference, or NULL. */
void *command_new(const CommandType *type, size_t size);
void command_release(Command *command);

typedef struct Work Work;

/* A stream's work. Positions count what has been pushed. */
typedef struct Queue {
    struct Queue *previous, *next;
    uint64_t references;
    uint64_t id;
    Context *context;
    bool blocking; /* ordered with the legacy stream */
    Work *head, *tail, *first_unwanted;
    bool running;
    uint64_t pushed, wanted, finished;
    uint64_t wake_at;
    uint64_t last_own;       /* the last position that is not an implied wait */
    uint64_t last_free;      /* the position of the last cuMemFreeAsync */
    uint64_t seen_by_legacy; /* how far the legacy stream has waited for this one */
    uint64_t seen_of_legacy; /* and the reverse */
} Queue;

typedef struct {
    Queue *queue;
    uint64_t position;
} QueuePoint;

int queue_start(void);

Queue *queue_new(Context *context, bool blocking);
void queue_retain(Queue *queue);
void queue_release(Queue *queue);

/* These first add the waits that the legacy stream implies. None of them waits. */
CUresult queue_push(Queue *queue, Command *command);
CUresult queue_push_wait(Queue *queue, QueuePoint point);
/* Waits for all the work of the queue's context so far, and covers its unreported faults. */
CUresult queue_push_wait_for_context(Queue *queue);
CUresult queue_end(Queue *queue, QueuePoint *end);
bool queue_is_idle(Queue *queue);

/* Keeps the backlog bounded; call it after pushing. Waits. */
void queue_throttle(void);
/* Pushes, gives up the caller's reference to the command and throttles. Waits. */
CUresult queue_submit(Queue *queue, Command *command);

/* Starts the work, and waits for a moment at most: CUDA_ERROR_NOT_READY, a fault or success. */
CUresult queue_query(QueuePoint point);
/* These wait. The first returns a fault that the point covers. */
CUresult queue_wait(QueuePoint point);
void queue_wait_for_context(const Context *context);
void queue_wait_for_frees(void);
void queue_wait_until_quiet(void);

/* Nonzero while the running kernel should stop. */
extern atomic_int queue_stop_kernel;
/* Stops the running kernel; drops those behind it and those that a wait has asked for. Waits. */
void queue_interrupt(void);
/* Drops the context's kernels and finishes the rest of its work. Waits. */
void queue_abandon(const Context *context);

typedef struct Callback {
    struct Callback *next;
    void (*function)(void *argument);
    void *argument;
} Callback;

/* Calls it on a thread of the driver's, without the lock, and frees it. */
void queue_call_back(Callback *callback);

#endif
