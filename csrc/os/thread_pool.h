/* The threads that help a caller with its work. They start on first need and sleep when idle; a
 * forked child starts its own. Each shared library that links this file has one pool. */
#ifndef CX_OS_THREAD_POOL_H
#define CX_OS_THREAD_POOL_H

#include <stdatomic.h>
#include <stdbool.h>

typedef enum { WORK_DONE_SOME, WORK_NONE_YET, WORK_NONE_LEFT } WorkResult;

typedef struct SharedWork {
    /* Does a piece of the work. Called from many threads at once. */
    WorkResult (*advance)(void *argument);
    void *argument;
    int wanted;              /* helpers */
    const char *thread_name; /* static; for the threads that are started for this work */
    bool recurs;             /* more may follow at once, so helpers stay awake a little after it */

    /* The rest starts as zero. */
    atomic_int invited, helping;
    struct SharedWork *next;
} SharedWork;

/* Brings the helpers up to `wanted`, as far as threads are free: even none may come. They leave
 * when they find nothing to do for a while, or while other work wants them: so call it whenever
 * there is more. */
void thread_pool_invite(SharedWork *work);
/* Lets no more helpers come, and returns whether all have left. `advance` must by now answer
 * WORK_NONE_LEFT, and `work` must live until they have. */
bool thread_pool_withdraw(SharedWork *work);
/* Withdraws the work, and waits for its helpers to leave. */
void thread_pool_dismiss(SharedWork *work);

#endif
