/* Vector clocks: for each agent, the time before which all that it did is known to have happened.
 *
 * Agents come in numbered groups of 32. A clock is a trie that shares its nodes with others, so a
 * copy is free and a join costs only as much as the two differ. NULL is the clock that knows
 * nothing. Threads may share clocks, but not a variable that holds one. */
#ifndef CUDA_EXT_CPU_CHECKS_CLOCK_H
#define CUDA_EXT_CPU_CHECKS_CLOCK_H

#include <stdint.h>

enum { CLOCK_GROUP = 32 };

typedef struct Clock Clock;

/* One for each member of the group. They last as long as the clock. */
const uint32_t *clock_times(const Clock *clock, uint64_t group);

/* These leave the clock behind the truth only if the budget is exhausted. */
void clock_join(Clock **clock, Clock *other);
void clock_raise_each(Clock **clock, uint64_t group, const uint32_t times[CLOCK_GROUP]);
void clock_raise(Clock **clock, uint64_t group, uint32_t members, uint32_t time);

void clock_release(Clock *clock);

static inline void clock_clear(Clock **clock)
{
    if (*clock)
        clock_release(*clock);
    *clock = 0;
}

#endif
