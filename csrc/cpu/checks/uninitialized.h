/* The observer that finds reads of memory that nothing wrote. */
#ifndef CUDA_EXT_CPU_CHECKS_UNINITIALIZED_H
#define CUDA_EXT_CPU_CHECKS_UNINITIALIZED_H

#include "cpu/checks/findings.h"

typedef struct {
    Observer observer;
    Inquiry *inquiry;
    /* For a move this says only that it has read some byte that is not written. */
    atomic_bool has_found;
    char *report; /* of the first such read, for free() */
} UninitializedCheck;

void uninitialized_check_begin(UninitializedCheck *check, Inquiry *inquiry);

#endif
