/* The pause between two tries of a polling loop: first a spin, then a yield, then naps. */
#ifndef CX_BASE_BACKOFF_H
#define CX_BASE_BACKOFF_H

#include "base/duration.h"

typedef struct {
    int64_t spin_until, yield_until; /* how long into the wait */
    int64_t longest_nap;             /* less than a second */
} Backoff;

/* For the next piece of a copy or of a pool's work. Even the shortest nap takes about 60 us. */
#define BACKOFF_PIECE ((Backoff){30 * MICROSECOND, MILLISECOND, MILLISECOND})
/* For the work of a stream. The CPU device needs the core more than its waiter does. */
#define BACKOFF_GPU ((Backoff){0, 10 * MILLISECOND, 500 * MICROSECOND})
#define BACKOFF_CPU_DEVICE ((Backoff){0, 200 * MICROSECOND, 500 * MICROSECOND})

/* Naps grow with the time `waited` so far, and so add a few percent to it at most. */
void backoff_pause(Backoff backoff, int64_t waited);

#endif
