/* The reports of the checks. They are JSON, which cuda_ext/_checks/hazards.py puts into words. */
#ifndef CUDA_EXT_CPU_CHECKS_FINDINGS_H
#define CUDA_EXT_CPU_CHECKS_FINDINGS_H

#include "cpu/checks/sites.h"
#include "cpu/checks/tracking.h"
#include "cpu/run/observer.h"

/* What the observers of one checked launch have in common. */
typedef struct {
    const ExecLaunch *launch;
    const ExecProgram *program;
    const char *work; /* from describe_launch */
    bool is_move;     /* a kernel of ours that stands for a copy or a fill, and is not judged */
    Sites sites;
    char *report; /* written by whoever stops the grid */
} Inquiry;

/* As Evidence, this is a read of what nothing wrote. Any other is the Record of a rival write. */
enum { FOUND_UNWRITTEN = 1 };

/* One thread's part in a hazard. */
typedef struct {
    const char *action;
    uint64_t block;
    uint32_t thread, site;
    bool lacks_fence; /* and nothing else, to follow the other */
} Party;

/* These return text for free(), or NULL. */
char *describe_launch(const ExecLaunch *launch, uint64_t tag);
/* `offset` is like those of the access. */
char *report_hazard(Inquiry *inquiry, const char *kind, const MemoryAccess *access, uint64_t offset,
                    const Party *parties, unsigned count);
char *report_limit(const char *limit, uint64_t value);

void describe_global_memory(Json *json, const Tracking *tracking, uint64_t offset);

/* Stops the grid with the report, which it takes over. Returns -1. */
int conclude(Inquiry *inquiry, Grid *grid, char *report);

#endif
