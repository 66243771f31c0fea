#include "runtime/transfer/patience.h"

#include <sched.h>
#include <time.h>

static const int64_t SPIN_NS = 30 * (int64_t)MICROSECOND;
/* Even the shortest nap takes about 60 microseconds. */
static const int64_t YIELD_NS = MILLISECOND;
static const int64_t LONGEST_NAP_NS = MILLISECOND;

int64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

static void spin(void)
{
    for (int i = 0; i < 4; i++) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("yield");
#endif
    }
}

void pause_after(int64_t waited)
{
    if (waited < SPIN_NS) {
        spin();
    } else if (waited < YIELD_NS) {
        sched_yield();
    } else {
        int64_t nap = waited / 64 < LONGEST_NAP_NS ? waited / 64 : LONGEST_NAP_NS;
        nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
    }
}
