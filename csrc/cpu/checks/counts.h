/* The observer behind profiles and coverage: it counts instructions and traffic by source line. */
#ifndef CUDA_EXT_CPU_CHECKS_COUNTS_H
#define CUDA_EXT_CPU_CHECKS_COUNTS_H

#include "cpu/checks/sites.h"
#include "cpu/run/observer.h"

typedef struct {
    Observer observer;
    Sites sites;
    struct Tallies *tallies; /* one for each worker */
    atomic_bool lacks_memory;
} Counter;

void counter_begin(Counter *counter);
/* Adds its counts to the totals. Returns -1 if some are lost for want of memory. */
int counter_end(Counter *counter, const ExecProgram *program, uint64_t tag);

#endif
