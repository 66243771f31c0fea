#include "runtime/transfer/copy_threads.h"

#include <limits.h>
#include <stdlib.h>

#include "os/cpu_quota.h"
#include "os/lock.h"

static long cap = LONG_MAX;

static void read_cap(void)
{
    const char *setting = getenv("CUDA_EXT_COPY_THREADS");
    if (!setting)
        return;
    char *end;
    long threads = strtol(setting, &end, 10);
    if (end != setting)
        cap = threads > 1 ? threads : 1;
}

int copy_threads_allowed(void)
{
    static Once once = ONCE_INIT;
    run_once(&once, read_cap);
    long cpus = (long)(usable_cpus() + 0.5);
    return (int)(cpus < cap ? cpus : cap);
}
