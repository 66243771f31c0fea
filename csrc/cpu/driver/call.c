#include "cpu/driver/call.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cpu/driver/context.h"

DriverStatus driver_status = {.version = 13000};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int lock_depth;
static _Thread_local const char *current_call;
static _Thread_local char reason[REASON_BYTES];

void driver_lock(void)
{
    if (lock_depth++ == 0)
        pthread_mutex_lock(&mutex);
}

void driver_unlock(void)
{
    if (--lock_depth == 0)
        pthread_mutex_unlock(&mutex);
}

int driver_wait(pthread_cond_t *condition, const struct timespec *deadline)
{
    if (deadline)
        return pthread_cond_timedwait(condition, &mutex, deadline) ? -1 : 0;
    pthread_cond_wait(condition, &mutex);
    return 0;
}

static bool is_misuse(CUresult code)
{
    return code == CUDA_ERROR_INVALID_VALUE || code == CUDA_ERROR_INVALID_HANDLE ||
           code == CUDA_ERROR_INVALID_CONTEXT;
}

CUresult call_fail(CUresult code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    if (current_call && is_misuse(code)) {
        driver_status.misuses++;
        snprintf(driver_status.last_misuse, sizeof driver_status.last_misuse, "%s: %s",
                 current_call, reason);
    }
    return code;
}

CUresult call_fail_null(void)
{
    return call_fail(CUDA_ERROR_INVALID_VALUE, "a required pointer is null");
}

CUresult call_fail_host_memory(void)
{
    return call_fail(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
}

const char *call_last_error(void)
{
    return reason;
}

static CUresult check_needs(CallNeeds needs, Context **context)
{
    if (needs >= NEEDS_INIT && !driver_status.initialised)
        return call_fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    if (needs >= NEEDS_HEALTH && driver_status.sticky_fault)
        return call_fail(driver_status.sticky_fault, "%s", "");
    return needs == NEEDS_CONTEXT ? context_current(context) : CUDA_SUCCESS;
}

Call call_begin(const char *function, CallNeeds needs, bool releases)
{
    Call call = {0};
    /* A thread that the child does not have may hold the lock. */
    if (driver_status.forked) {
        call.refusal =
            call_fail(CUDA_ERROR_NOT_INITIALIZED, "this process was forked after cuInit");
        return call;
    }
    driver_lock();
    call.locked = true;
    current_call = function + strlen("cpu_");
    if (driver_status.calls_until_failure && --driver_status.calls_until_failure == 0) {
        driver_status.failed_call = current_call;
        call.outcome = call_fail(driver_status.injected_code, "a test made this call fail");
    }
    call.refusal = call.outcome && !releases ? call.outcome : check_needs(needs, &call.context);
    return call;
}

void call_end(Call *call)
{
    current_call = NULL;
    if (call->locked)
        driver_unlock();
}
