/* A set of bytes, as runs in increasing order, each with the site that accessed it. */
#ifndef CUDA_EXT_CPU_CHECKS_RUNS_H
#define CUDA_EXT_CPU_CHECKS_RUNS_H

#include "cpu/checks/sites.h"

enum { LONGEST_RUN = 1 << 30 };

typedef struct {
    uint64_t start;
    uint32_t length, site;
} Run;

typedef struct {
    Run *items;
    size_t count, capacity;
} Runs;

static inline uint64_t run_end(const Run *run)
{
    return run->start + run->length;
}

/* It lies past all the others. The run is lost if the budget is exhausted. */
void runs_add(Runs *runs, Run run);
bool runs_have(const Runs *runs, uint64_t offset);
bool runs_cover(const Runs *outer, const Runs *inner);
void runs_free(Runs *runs);

#endif
