/* Starting threads, telling them apart, and surviving a fork. */
#ifndef CX_OS_THREAD_H
#define CX_OS_THREAD_H

#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <stdint.h>

/* Never 0. A new thread may get the ID of one that has ended. */
typedef uintptr_t ThreadId;

static inline ThreadId thread_id(void)
{
    return (ThreadId)pthread_self();
}

static inline void thread_yield(void)
{
    sched_yield();
}

/* Names the calling thread, in at most 15 characters. */
static inline void thread_set_name(const char *name)
{
    pthread_setname_np(pthread_self(), name);
}

/* Names a value of which each thread has its own, at first NULL. */
typedef pthread_key_t ThreadKey;

static inline void *thread_value(ThreadKey key)
{
    return pthread_getspecific(key);
}

/* The functions below return 0 or an errno value. */

/* A thread that ends calls `destroy` on its value, unless that is NULL. */
static inline int thread_key_create(ThreadKey *key, void (*destroy)(void *))
{
    return pthread_key_create(key, destroy);
}

static inline int thread_set_value(ThreadKey key, void *value)
{
    return pthread_setspecific(key, value);
}

/* A detached thread, which leaves signals to the application's threads. */
int thread_start(void *(*run)(void *), void *argument);
/* Returns when the thread has ended, its thread-local destructors included. It gets a stack of the
 * usual size if the system refuses `stack_bytes`. */
int thread_run_to_end(void *(*run)(void *), void *argument, size_t stack_bytes);

/* Each handler may be NULL. They cannot be removed. */
static inline int at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return pthread_atfork(before, in_parent, in_child);
}

#endif
