/* The threads that help with large copies. They start on first need, sleep when idle, and never
 * call the driver: a stream that is held up holds up only the thread that waits for it. */
#ifndef CX_RUNTIME_TRANSFER_COPY_THREADS_H
#define CX_RUNTIME_TRANSFER_COPY_THREADS_H

#include <stdatomic.h>

typedef enum { WORK_DONE_SOME, WORK_NONE_YET, WORK_NONE_LEFT } WorkResult;

typedef struct SharedWork {
    /* Does one short piece of the work. Called from many threads at once. */
    WorkResult (*advance)(void *argument);
    void *argument;
    int wanted; /* helpers */

    /* The rest starts as zero. */
    atomic_int invited, helping;
    struct SharedWork *next;
} SharedWork;

/* Brings the helpers up to `wanted`, as far as threads are free. They leave when they find nothing
 * to do for a while, so call it whenever there is more. */
void copy_threads_invite(SharedWork *work);
/* Returns once no helper uses `work`, whose `advance` must by now answer WORK_NONE_LEFT. */
void copy_threads_dismiss(SharedWork *work);

#endif
