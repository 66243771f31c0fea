/* Which bytes of an allocation something has written. This is kept with checks off too, since a
 * buffer may be checked later: exactly where that is cheap, and else erring towards "written". */
#ifndef CUDA_EXT_CPU_CHECKS_WRITTEN_H
#define CUDA_EXT_CPU_CHECKS_WRITTEN_H

#include "cpu/checks/tracking.h"

void written_mark(Tracking *tracking, uint64_t offset, uint64_t size, bool is_checked);
/* `from` is NULL for memory of the host's. */
void written_copy(Tracking *to, uint64_t to_offset, Tracking *from, uint64_t from_offset,
                  uint64_t size, bool is_checked);
/* Sets `watched_states`, before a checked kernel's first access. */
void written_watch(Tracking *tracking);
/* A byte for each of the allocation's, which the caller may change. NULL if there is no room. */
char *written_states(Tracking *tracking);

#endif
