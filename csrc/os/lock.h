/* Mutexes, condition variables and one-time initialisation. None of them needs destroying. */
#ifndef CX_OS_LOCK_H
#define CX_OS_LOCK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef pthread_mutex_t Mutex;
typedef pthread_cond_t Condition;
typedef pthread_once_t Once;

#define MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define CONDITION_INIT PTHREAD_COND_INITIALIZER
#define ONCE_INIT PTHREAD_ONCE_INIT

/* Also frees, in a forked child, a mutex that a thread of the parent held. */
static inline void mutex_init(Mutex *mutex)
{
    pthread_mutex_init(mutex, NULL);
}

static inline void mutex_lock(Mutex *mutex)
{
    pthread_mutex_lock(mutex);
}

static inline bool mutex_try_lock(Mutex *mutex)
{
    return pthread_mutex_trylock(mutex) == 0;
}

static inline void mutex_unlock(Mutex *mutex)
{
    pthread_mutex_unlock(mutex);
}

/* Also forgets, in a forked child, the waiters that stayed in the parent. */
static inline void condition_init(Condition *condition)
{
    pthread_cond_init(condition, NULL);
}

static inline void condition_wait(Condition *condition, Mutex *mutex)
{
    pthread_cond_wait(condition, mutex);
}

/* `deadline` is a time of `monotonic_ns`. Returns false once it has passed. */
bool condition_wait_until(Condition *condition, Mutex *mutex, int64_t deadline);

static inline void condition_signal(Condition *condition)
{
    pthread_cond_signal(condition);
}

static inline void condition_broadcast(Condition *condition)
{
    pthread_cond_broadcast(condition);
}

static inline void run_once(Once *once, void (*function)(void))
{
    pthread_once(once, function);
}

#endif
