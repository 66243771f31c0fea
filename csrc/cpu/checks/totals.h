/* What has been counted in all launches, by module and source line. */
#ifndef CUDA_EXT_CPU_CHECKS_TOTALS_H
#define CUDA_EXT_CPU_CHECKS_TOTALS_H

#include <stdint.h>

enum { INSTRUCTIONS, ACTIVE_LANES, REQUESTS, SECTORS, BANK_CONFLICTS, MEASURES };

typedef struct {
    uint64_t of[MEASURES];
} Tally;

/* `stack` is JSON. Returns -1 if there is no room. */
int totals_add(uint64_t tag, const char *stack, const Tally *tally);
/* Starts again from zero. Returns JSON for free(), or NULL: rows of a tag, a stack and the
 * measures. */
char *totals_take(void);

#endif
