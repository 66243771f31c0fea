/* What the checks know of one allocation. The driver's lock guards it, apart from what the running
 * kernel is given. */
#ifndef CUDA_EXT_CPU_CHECKS_TRACKING_H
#define CUDA_EXT_CPU_CHECKS_TRACKING_H

#include <stdatomic.h>
#include <stdint.h>

#include "base/linked_list.h"

typedef struct Tracking {
    uint64_t base, size;
    uint64_t lead; /* bytes in front of the allocation, so that `base` is aligned as accesses are */
    char *name;    /* a variable's, for free() */
    bool is_heap;

    /* written.c */
    bool is_always_written; /* it starts as zeros, or others can write it unseen */
    uint64_t written_start, written_end;
    char *states;         /* if not NULL, nonzero for each other byte that is written */
    char *watched_states; /* for the running kernel: `states`, or NULL if all is written */

    _Atomic(struct History *) history; /* of the running kernel */

    /* footprints.c */
    struct Footprint *footprints; /* the newest first */
    unsigned footprints_left;
    ListNode with_footprints;
} Tracking;

#endif
