#include "cpu/driver/watch.h"

#include <stdlib.h>

unsigned watch_modes;

static uint64_t era; /* another begins whenever the host has seen all checked work finish */
static Precedents settled, all;
static _Thread_local char *last_report;

static Clock **clock_of(Precedents *precedents)
{
    if (precedents->era != era)
        clock_clear(&precedents->clock);
    precedents->era = era;
    return &precedents->clock;
}

static void add_work(Precedents *precedents, const Standing *work)
{
    clock_raise(clock_of(precedents), work->stream / CLOCK_GROUP, 1U << work->stream % CLOCK_GROUP,
                work->time + 1);
}

Watch watch_begin(Precedents *queue, uint64_t queue_id, uint32_t *time)
{
    Watch watch = {.modes = watch_modes};
    if (!is_checked(&watch))
        return watch;
    watch.standing = (Standing){.stream = queue_id, .time = (*time)++};
    precedents_join(queue, &settled);
    clock_join(&watch.standing.follows, *clock_of(queue));
    clock_join(&watch.standing.settled, *clock_of(&settled));
    add_work(queue, &watch.standing);
    add_work(&all, &watch.standing);
    return watch;
}

void watch_end(Watch *watch)
{
    clock_clear(&watch->standing.follows);
    clock_clear(&watch->standing.settled);
}

void precedents_join(Precedents *later, const Precedents *earlier)
{
    if (earlier->clock && earlier->era == era)
        clock_join(clock_of(later), earlier->clock);
}

void precedents_clear(Precedents *precedents)
{
    clock_clear(&precedents->clock);
}

void watch_note_settled(const Precedents *finished)
{
    precedents_join(&settled, finished);
    if (!*clock_of(&all))
        return;
    /* A join gives its second clock if that has all of the first. */
    Clock *both = NULL;
    clock_join(&both, all.clock);
    clock_join(&both, *clock_of(&settled));
    if (both == settled.clock) {
        footprints_forget_all();
        precedents_clear(&all);
        precedents_clear(&settled);
        era++;
    }
    clock_release(both);
}

CUresult call_fail_with_report(char *report)
{
    if (!report)
        return CUDA_SUCCESS;
    free(last_report);
    last_report = report;
    return call_fail(CUDA_ERROR_LAUNCH_FAILED, "a check of the CPU device has failed");
}

char *call_take_report(void)
{
    char *report = last_report;
    last_report = NULL;
    return report;
}
