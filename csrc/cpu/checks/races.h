/* The observer that finds data races. It leaves a history of each allocation that the grid used. */
#ifndef CUDA_EXT_CPU_CHECKS_RACES_H
#define CUDA_EXT_CPU_CHECKS_RACES_H

#include "cpu/checks/conflicts.h"
#include "cpu/checks/findings.h"

typedef struct {
    Observer observer;
    Inquiry *inquiry;
    RecordFormat format;
    uint8_t traits;
    Flags flags;
    atomic_int_fast64_t crowd_allowance;
    Mutex lock; /* for the two lists */
    History *histories;
    struct WorkerState *workers;
} RaceCheck;

void race_check_begin(RaceCheck *check, Inquiry *inquiry);
void race_check_end(RaceCheck *check);

#endif
