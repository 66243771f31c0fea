#include "cpu/run/workers.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_THREADS = 256, WAIT_NANOSECONDS = 10000000, SECOND = 1000000000 };

static struct {
    pthread_mutex_t owner, lock;
    pthread_cond_t offered, finished;
    unsigned width, started, wanted, working;
    void (*job)(void *);
    void *argument;
} pool;

static pthread_once_t once = PTHREAD_ONCE_INIT;

/* Reads up to two numbers; a word such as "max" reads as 0. */
static void read_numbers(const char *path, long *first, long *second)
{
    char text[64] = "", *rest;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(text, sizeof text, file)) {
        *first = strtol(text, &rest, 10);
        if (second)
            *second = strtol(rest, NULL, 10);
    }
    fclose(file);
}

static unsigned usable_cores(void)
{
    cpu_set_t set;
    long cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : MAX_THREADS;
    long quota = 0, period = 0;
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota, NULL);
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &period, NULL);
    read_numbers("/sys/fs/cgroup/cpu.max", &quota, &period);
    if (quota > 0 && period > 0 && (quota - 1) / period + 1 < cores)
        cores = (quota - 1) / period + 1;
    return cores < MAX_THREADS ? (unsigned)cores : MAX_THREADS;
}

/* Also in a forked child, which has none of the threads. */
static void reset(void)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_mutex_init(&pool.owner, NULL);
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.offered, NULL);
    pthread_cond_init(&pool.finished, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pool.started = pool.wanted = pool.working = 0;
}

static void initialise(void)
{
    reset();
    pool.width = usable_cores();
    pthread_atfork(NULL, NULL, reset);
}

unsigned workers_acquire(void)
{
    pthread_once(&once, initialise);
    pthread_mutex_lock(&pool.owner);
    return pool.width;
}

void workers_release(void)
{
    pthread_mutex_unlock(&pool.owner);
}

static void *serve(void *unused)
{
    fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        while (!pool.wanted)
            pthread_cond_wait(&pool.offered, &pool.lock);
        pool.wanted--;
        pool.working++;
        pthread_mutex_unlock(&pool.lock);
        pool.job(pool.argument);
        pthread_mutex_lock(&pool.lock);
        if (!--pool.working)
            pthread_cond_signal(&pool.finished);
    }
    return unused;
}

static void start_threads(unsigned count)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (pthread_t thread; pool.started < count && !pthread_create(&thread, NULL, serve, NULL);) {
        pthread_detach(thread);
        pool.started++;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void workers_offer(void (*job)(void *), void *argument, unsigned count)
{
    if (pool.started < count)
        start_threads(count);
    pthread_mutex_lock(&pool.lock);
    pool.job = job;
    pool.argument = argument;
    pool.wanted = count;
    pthread_mutex_unlock(&pool.lock);
    for (unsigned i = 0; i < count; i++)
        pthread_cond_signal(&pool.offered);
}

bool workers_finish(void)
{
    pthread_mutex_lock(&pool.lock);
    pool.wanted = 0;
    if (pool.working) {
        struct timespec deadline;
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_nsec += WAIT_NANOSECONDS;
        deadline.tv_sec += deadline.tv_nsec / SECOND;
        deadline.tv_nsec %= SECOND;
        pthread_cond_timedwait(&pool.finished, &pool.lock, &deadline);
    }
    bool finished = !pool.working;
    pthread_mutex_unlock(&pool.lock);
    return finished;
}
