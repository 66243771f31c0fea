#include "cpu/checks/watched_launch.h"

#include <stdlib.h>

#include "cpu/checks/counts.h"
#include "cpu/checks/races.h"
#include "cpu/checks/uninitialized.h"

struct WatchedLaunch {
    WatchOptions options;
    Inquiry inquiry;
    RaceCheck races;
    UninitializedCheck uninitialized;
    Counter counter;
};

static void fail_for_room(ExecError *error)
{
    exec_fail(error, EXEC_OUT_OF_MEMORY, "the host has no room to watch the kernel");
}

WatchedLaunch *watched_launch_run(WatchOptions options, const ExecLaunch *launch, ExecError *error)
{
    WatchedLaunch *watched = malloc(sizeof *watched);
    if (!watched) {
        fail_for_room(error);
        return NULL;
    }
    watched->options = options;
    ExecLaunch observed = *launch;
    Inquiry *inquiry = &watched->inquiry;
    *inquiry = (Inquiry){.launch = launch,
                         .program = function_of_kernel(launch->kernel)->program,
                         .is_move = watched->options.is_move,
                         .sites.lock = MUTEX_INIT};
    if (watched->options.counts) {
        counter_begin(&watched->counter);
        observed.observers[observed.observer_count++] = &watched->counter.observer;
    }
    if (watched->options.checks) {
        budget_renew();
        inquiry->work = budget_check(describe_launch(launch, watched->options.tag));
        race_check_begin(&watched->races, inquiry);
        uninitialized_check_begin(&watched->uninitialized, inquiry);
        observed.observers[observed.observer_count++] = &watched->races.observer;
        observed.observers[observed.observer_count++] = &watched->uninitialized.observer;
    }
    exec_run(&observed, error);
    return watched;
}

bool watched_launch_moves_unwritten(const WatchedLaunch *watched)
{
    return watched->options.checks && watched->options.is_move && watched->uninitialized.has_found;
}

static char *leave_footprints(WatchedLaunch *watched, const Standing *standing)
{
    Inquiry *inquiry = &watched->inquiry;
    Deed *deed = watched->options.is_move
                     ? deed_new(standing, "null", NULL, NULL)
                     : deed_new(standing, inquiry->work, &inquiry->sites, inquiry->program);
    char *first = NULL;
    for (History *history = watched->races.histories; deed && history; history = history->next) {
        char *report = footprint_of_kernel(deed, history);
        if (report) { /* the list has the first that the kernel used last */
            free(first);
            first = report;
        }
    }
    deed_release(deed);
    return first;
}

/* A cause goes before what may be its effect, and any of them before a fault. */
static char *end_checks(WatchedLaunch *watched, const Standing *standing, ExecStatus status)
{
    Inquiry *inquiry = &watched->inquiry;
    char *reports[] = {inquiry->report, leave_footprints(watched, standing),
                       watched->uninitialized.report,
                       budget_is_exhausted() ? report_limit("memory", budget.limit) : NULL};
    char *chosen = NULL;
    for (size_t i = 0; i < COUNT_OF(reports); i++) {
        if (chosen || status == EXEC_INTERRUPTED)
            free(reports[i]);
        else
            chosen = reports[i];
    }
    race_check_end(&watched->races);
    arena_release(&inquiry->sites.memory);
    free((char *)inquiry->work);
    return chosen;
}

char *watched_launch_end(WatchedLaunch *watched, const Standing *standing, ExecError *error)
{
    char *report = watched->options.checks ? end_checks(watched, standing, error->status) : NULL;
    bool has_lost_counts =
        watched->options.counts &&
        counter_end(&watched->counter, watched->inquiry.program, watched->options.tag) < 0;
    if (has_lost_counts || (!report && error->status == EXEC_STOPPED_BY_OBSERVER))
        fail_for_room(error);
    free(watched);
    return report;
}
