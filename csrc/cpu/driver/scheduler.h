/* Runs queued work. Nothing runs until something waits for it, and then only what that wait depends
 * on, so a missing dependency gives a wrong answer every time instead of once in a while. */
#ifndef CX_CPU_DRIVER_SCHEDULER_H
#define CX_CPU_DRIVER_SCHEDULER_H

#include <stdatomic.h>

#include "cpu/driver/queue.h"

int scheduler_start(void);

/* Keeps the backlog bounded; call it after pushing. Waits. */
void scheduler_throttle(void);
/* Pushes, gives up the caller's reference to the command and throttles. Waits. */
CUresult queue_submit(Queue *queue, Command *command);

/* Starts the work, and waits for a moment at most: CUDA_ERROR_NOT_READY, a fault or success. */
CUresult queue_query(QueuePoint point, const Precedents *precedents);
/* These wait. The first returns a fault that the point covers. */
CUresult queue_wait(QueuePoint point, const Precedents *precedents);
void scheduler_wait_for_context(const Context *context);
void scheduler_wait_for_frees(void);
void scheduler_wait_until_quiet(void);

/* Nonzero while the running kernel should stop. */
extern atomic_int scheduler_stop_kernel;
/* Stops the running kernel; drops those behind it and those that a wait has asked for. Waits. */
void scheduler_interrupt(void);
/* Drops the context's kernels and finishes the rest of its work. Waits. */
void scheduler_abandon(const Context *context);

typedef struct Callback {
    struct Callback *next;
    void (*function)(void *argument);
    void *argument;
} Callback;

/* Calls it on a thread of the driver's, without the lock, and frees it. */
void scheduler_call_back(Callback *callback);

#endif
