#include "runtime/state.h"

_Alignas(64) Runtime runtime = {.lock = MUTEX_INIT};

void *blocking_begin(void)
{
    unlock();
    return runtime.hooks.pause();
}

/* The caller's lock always comes before ours. */
void blocking_end(void *paused)
{
    runtime.hooks.resume(paused);
    lock();
}

bool is_interrupted(void)
{
    unlock();
    bool interrupted = runtime.hooks.is_interrupted();
    lock();
    if (interrupted && cu.interrupt)
        cu.interrupt();
    return interrupted;
}
