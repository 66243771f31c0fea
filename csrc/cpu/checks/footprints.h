/* Finds hazards between streams. Each piece of work leaves a footprint on each allocation that it
 * has used, which stays until all later work is known to follow it. The caller does the locking,
 * and hands in the work in the order in which it was queued. */
#ifndef CUDA_EXT_CPU_CHECKS_FOOTPRINTS_H
#define CUDA_EXT_CPU_CHECKS_FOOTPRINTS_H

#include "cpu/checks/clock.h"
#include "cpu/checks/tracking.h"
#include "cpu/executor.h"

struct Sites;

/* Where a piece of work stands among the streams, which are the agents of its clocks. */
typedef struct {
    uint64_t stream;
    uint32_t time;
    Clock *follows;
    Clock *settled; /* what the host had waited for, which all later work follows too */
} Standing;

static inline bool clock_has_work(const Clock *clock, uint64_t stream, uint32_t time)
{
    return time < clock_times(clock, stream / CLOCK_GROUP)[stream % CLOCK_GROUP];
}

/* A piece of work, for reports. */
typedef struct Deed Deed;

/* `work` is JSON. A copy or a fill has no `sites`. NULL if the budget is exhausted. */
Deed *deed_new(const Standing *standing, const char *work, struct Sites *sites,
               const ExecProgram *program);
void deed_release(Deed *deed);

/* Each returns the report of a hazard, for free(), or NULL. */
char *footprint_of_kernel(Deed *deed, struct History *history);

/* Rows of one width, at increasing offsets. */
typedef struct Rows {
    Tracking *tracking;
    uint64_t count, width;
    uint64_t (*offset_of)(const struct Rows *self, uint64_t row);
    /* NULL for a read. Whether the write, which is yet to come, changes this byte of that row. */
    bool (*changes)(const struct Rows *self, uint64_t row, uint64_t column);
} Rows;

/* A copy or a fill. A side counts only if it is there, and has a `tracking`. */
char *footprints_of_move(const Standing *standing, const Rows *from, const Rows *to);

void footprints_forget(Tracking *tracking);
void footprints_forget_all(void);

#endif
