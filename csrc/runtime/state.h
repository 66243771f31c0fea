/* The state of the process, and the one lock that guards all of the runtime.
 *
 * api.c takes the lock, and everything inside runs with it held. It is given up only between
 * blocking_begin and blocking_end, or unlock and lock. Any list or count may change meanwhile, so
 * whatever is needed afterwards must have been retained. */
#ifndef CX_RUNTIME_STATE_H
#define CX_RUNTIME_STATE_H

#include <stdatomic.h>

#include "base/likely.h"
#include "base/linked_list.h"
#include "driver/driver.h"
#include "os/chore.h"
#include "runtime/runtime.h"

typedef struct {
    Mutex lock;
    atomic_bool has_leftovers, started;
    bool forked;
    bool waits_after_launch; /* CUDA_EXT_DEBUG */
    bool always_checks;      /* CUDA_EXT_CHECK */
    atomic_uint watch_modes;
    bool keeps_spare_blocks;
    bool has_batches;            /* that are open, on any thread */
    atomic_bool has_host_memory; /* the user has allocated pinned or managed memory */
    atomic_int open_graphs;      /* being recorded, on any thread */
    atomic_int texture_count;
    RuntimeHooks hooks;
    int device_count, driver_version;
    _Atomic(Device *) devices[MAX_DEVICES]; /* NULL until first used */
    Chore sweeper;
} Runtime;

extern Runtime runtime;
/* This thread is the sweeper, and is outside the caller's code: there is nothing to pause. */
extern _Thread_local bool is_sweeping;

static inline void lock(void)
{
    mutex_lock(&runtime.lock);
}

static inline void unlock(void)
{
    mutex_unlock(&runtime.lock);
}

/* The caller's other threads can run too. */
void *blocking_begin(void);
void blocking_end(void *paused);
/* Asks the caller, with the lock given up. If so, the CPU device also stops its kernels. */
bool is_interrupted(void);

static inline bool driver_is_cpu(void)
{
    return cu.interrupt != NULL;
}

#endif
