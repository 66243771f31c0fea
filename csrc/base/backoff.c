#include "base/backoff.h"

#include <threads.h>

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

void backoff_pause(Backoff backoff, int64_t waited)
{
    if (waited < backoff.spin_until) {
        spin();
    } else if (waited < backoff.yield_until) {
        thrd_yield();
    } else {
        int64_t nap = waited / 64 < backoff.longest_nap ? waited / 64 : backoff.longest_nap;
        thrd_sleep(&(struct timespec){.tv_nsec = nap}, NULL);
    }
}
