#include "cpu/run/workers.h"

#include <fenv.h>
#include <math.h>

#include "base/backoff.h"
#include "os/clock.h"
#include "os/cpu_quota.h"
#include "os/lock.h"
#include "os/thread_pool.h"

enum { MAX_THREADS = 256 };

/* A forked child may not use the driver, so nothing here is reset for it. */
static Mutex owner = MUTEX_INIT;
static unsigned width;
static void (*offered_job)(void *);
static SharedWork work;
static int64_t finishing_since;

unsigned workers_acquire(void)
{
    mutex_lock(&owner);
    if (!width)
        width = (unsigned)fmin(ceil(usable_cpus()), MAX_THREADS);
    return width;
}

void workers_release(void)
{
    mutex_unlock(&owner);
}

static WorkResult run_job(void *argument)
{
    fesetenv(FE_DFL_ENV);
    offered_job(argument);
    return WORK_NONE_LEFT;
}

void workers_offer(void (*job)(void *), void *argument, unsigned count)
{
    offered_job = job;
    finishing_since = 0;
    work = (SharedWork){run_job, argument, .wanted = (int)count, .thread_name = "cuda_ext blocks"};
    thread_pool_invite(&work);
}

bool workers_finish(void)
{
    if (thread_pool_withdraw(&work))
        return true;
    int64_t now = monotonic_ns();
    finishing_since = finishing_since ? finishing_since : now;
    backoff_pause(BACKOFF_CPU_DEVICE, now - finishing_since);
    return false;
}
