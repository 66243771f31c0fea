#include "cpu/checks/written.h"

#include <stdlib.h>

#include "cpu/checks/budget.h"

enum { ALWAYS_EXACT_BYTES = 1 << 20 };

static bool is_known_written(const Tracking *tracking, uint64_t offset, uint64_t size)
{
    return tracking->is_always_written ||
           (offset >= tracking->written_start && offset + size <= tracking->written_end);
}

char *written_states(Tracking *tracking)
{
    if (!tracking->states && !(tracking->states = budget_check(calloc(tracking->size + 1, 1))))
        return NULL;
    if (tracking->is_always_written) {
        tracking->written_start = 0;
        tracking->written_end = tracking->size;
    }
    memset(tracking->states + tracking->written_start, true,
           tracking->written_end - tracking->written_start);
    tracking->written_start = tracking->written_end = 0;
    return tracking->states;
}

static bool is_exact(const Tracking *tracking, bool is_checked)
{
    return is_checked || tracking->size <= ALWAYS_EXACT_BYTES;
}

void written_mark(Tracking *tracking, uint64_t offset, uint64_t size, bool is_checked)
{
    if (is_known_written(tracking, offset, size))
        return;
    bool is_first = tracking->written_start == tracking->written_end;
    bool is_apart = offset > tracking->written_end || offset + size < tracking->written_start;
    if (!is_first && is_apart && is_exact(tracking, is_checked))
        is_first = written_states(tracking) != NULL;
    if (is_first || offset < tracking->written_start)
        tracking->written_start = offset;
    if (is_first || offset + size > tracking->written_end)
        tracking->written_end = offset + size;
}

void written_copy(Tracking *to, uint64_t to_offset, Tracking *from, uint64_t from_offset,
                  uint64_t size, bool is_checked)
{
    const char *source = from && !to->is_always_written && is_exact(to, is_checked) &&
                                 is_exact(from, is_checked) &&
                                 !is_known_written(from, from_offset, size)
                             ? written_states(from)
                             : NULL;
    char *target = source && memchr(source + from_offset, 0, size) ? written_states(to) : NULL;
    if (target)
        memmove(target + to_offset, source + from_offset, size);
    else
        written_mark(to, to_offset, size, is_checked);
}

void written_watch(Tracking *tracking)
{
    /* malloc makes bytes of the heap unwritten again. */
    bool is_whole = is_known_written(tracking, 0, tracking->size) && !tracking->is_heap;
    bool is_ready = tracking->states && tracking->written_start == tracking->written_end;
    char *states = is_whole ? NULL : is_ready ? tracking->states : written_states(tracking);
    if (tracking->watched_states != states) /* other workers are reading it */
        tracking->watched_states = states;
}
