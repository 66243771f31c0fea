#include "cpu/driver/status.h"

#include <stdarg.h>
#include <stdio.h>

DriverStatus driver_status = {.version = 13000};

static Mutex mutex = MUTEX_INIT;
static _Thread_local int lock_depth;
static _Thread_local const char *current_call;
static _Thread_local char reason[REASON_BYTES];

void driver_lock(void)
{
    if (lock_depth++ == 0)
        mutex_lock(&mutex);
}

void driver_unlock(void)
{
    if (--lock_depth == 0)
        mutex_unlock(&mutex);
}

bool driver_wait(Condition *condition, int64_t deadline)
{
    if (deadline != NO_DEADLINE)
        return condition_wait_until(condition, &mutex, deadline);
    condition_wait(condition, &mutex);
    return true;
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

void call_set_name(const char *name)
{
    current_call = name;
}
