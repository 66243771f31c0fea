/* The host threads that run blocks. */
#ifndef CUDA_EXT_CPU_WORKERS_H
#define CUDA_EXT_CPU_WORKERS_H

#include <stdbool.h>

/* One caller at a time has the workers. Returns how many threads can run at once, itself too. */
unsigned workers_acquire(void);
void workers_release(void);

/* Offers the job to up to `count` other threads. Any number of them may take it up, even none. */
void workers_offer(void (*job)(void *), void *argument, unsigned count);
/* Withdraws the offer, and pauses a moment. Returns whether all that took it are done. */
bool workers_finish(void);

#endif
