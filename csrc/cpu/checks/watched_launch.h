/* Runs a kernel under the observers that its stream was asked for. */
#ifndef CUDA_EXT_CPU_CHECKS_WATCHED_LAUNCH_H
#define CUDA_EXT_CPU_CHECKS_WATCHED_LAUNCH_H

#include "cpu/checks/footprints.h"

typedef struct {
    bool checks, counts;
    bool is_move; /* a kernel of ours that stands for a copy or a fill */
    uint64_t tag; /* of its module */
} WatchOptions;

typedef struct WatchedLaunch WatchedLaunch;

/* Like exec_run. Unless it returns NULL, `watched_launch_end` is due. */
WatchedLaunch *watched_launch_run(WatchOptions options, const ExecLaunch *launch, ExecError *error);
/* Whether a move has read bytes that nothing wrote, so that it should now move their states. */
bool watched_launch_moves_unwritten(const WatchedLaunch *watched);
/* Under the lock of the footprints. Returns the report of a hazard, for free(), or NULL. */
char *watched_launch_end(WatchedLaunch *watched, const Standing *standing, ExecError *error);

#endif
