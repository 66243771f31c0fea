#include "os/time_limit.h"

#include <dlfcn.h>
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

#include "os/clock.h"
#include "os/lock.h"

#if defined(__x86_64__)
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.gregs[REG_RIP])
#elif defined(__aarch64__)
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.pc)
#else
#error "where is the program counter in this processor's ucontext_t?"
#endif

enum { STOP_SIGNAL = SIGURG }; /* ignored by default, and ours only while a call is being stopped */

typedef struct {
    void (*run)(void *);
    void *argument;
    pthread_t thread;
    uintptr_t code_start, code_end;
    sigjmp_buf escape;
    CallOutcome outcome;
} Call;

static Mutex stop_lock = MUTEX_INIT;
static _Atomic(Call *) being_stopped;

static void *run_call(void *argument)
{
    Call *call = argument;
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, STOP_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    if (!sigsetjmp(call->escape, 0)) {
        call->run(call->argument);
        call->outcome = CALL_RETURNED;
    }
    return NULL;
}

/* Anywhere but in the library, the thread may hold a lock, such as malloc's. */
static void escape_if_in_library(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    Call *call = atomic_load(&being_stopped);
    uintptr_t place = (uintptr_t)PROGRAM_COUNTER((ucontext_t *)context);
    if (call && pthread_equal(pthread_self(), call->thread) && place >= call->code_start &&
        place < call->code_end)
        siglongjmp(call->escape, 1);
}

static bool ends_soon(const Call *call)
{
    int64_t deadline = clock_ns(CLOCK_REALTIME) + MILLISECOND;
    struct timespec until = {deadline / SECOND, deadline % SECOND};
    return pthread_timedjoin_np(call->thread, NULL, &until) == 0;
}

static int64_t time_used(const Call *call)
{
    clockid_t clock;
    struct timespec used;
    if (pthread_getcpuclockid(call->thread, &clock) || clock_gettime(clock, &used))
        return 0; /* it has just ended */
    return used.tv_sec * SECOND + used.tv_nsec;
}

static void stop(Call *call)
{
    struct sigaction before,
        action = {.sa_sigaction = escape_if_in_library, .sa_flags = SA_SIGINFO | SA_RESTART};
    mutex_lock(&stop_lock);
    atomic_store(&being_stopped, call);
    sigaction(STOP_SIGNAL, &action, &before);
    do
        pthread_kill(call->thread, STOP_SIGNAL);
    while (!ends_soon(call));
    sigaction(STOP_SIGNAL, &before, NULL);
    atomic_store(&being_stopped, NULL);
    mutex_unlock(&stop_lock);
}

CallOutcome call_with_time_limit(void (*run)(void *), void *argument, Library *library,
                                 int64_t nanoseconds)
{
    struct link_map *map;
    if (dlinfo(library, RTLD_DI_LINKMAP, (void *)&map))
        return CALL_NOT_MADE;
    /* A library's code lies between its start and its dynamic section. */
    Call call = {run, argument, .code_start = map->l_addr, .code_end = (uintptr_t)map->l_ld,
                 .outcome = CALL_STOPPED};
    if (pthread_create(&call.thread, NULL, run_call, &call))
        return CALL_NOT_MADE;
    while (!ends_soon(&call)) {
        if (time_used(&call) > nanoseconds) {
            stop(&call);
            break;
        }
    }
    return call.outcome;
}
