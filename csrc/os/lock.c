#include "os/lock.h"

#include "os/clock.h"

/* New in glibc 2.30. It is weak so that a wheel, which is built for 2.28, uses it where it exists:
 * the older call waits by a clock that can be set back. */
#if !defined(__GLIBC__) || __GLIBC_MINOR__ < 30
int pthread_cond_clockwait(Condition *, Mutex *, clockid_t, const struct timespec *);
#endif
#pragma weak pthread_cond_clockwait

static struct timespec as_timespec(int64_t nanoseconds)
{
    return (struct timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

bool condition_wait_until(Condition *condition, Mutex *mutex, int64_t deadline)
{
    if (pthread_cond_clockwait) {
        struct timespec until = as_timespec(deadline);
        return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until) == 0;
    }
    struct timespec until = as_timespec(deadline - monotonic_ns() + clock_ns(CLOCK_REALTIME));
    return pthread_cond_timedwait(condition, mutex, &until) == 0;
}
