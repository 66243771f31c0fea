/* Clocks that never go back. */
#ifndef CX_OS_CLOCK_H
#define CX_OS_CLOCK_H

#include <time.h>

#include "base/duration.h"

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* Cheaper to read, and right to a few milliseconds. */
static inline int64_t coarse_monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE);
}

#endif
