#include "cpu/services/service_error.h"

#include <stdarg.h>
#include <stdio.h>

int service_fail(ExecError *error, ExecStatus status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    return -1;
}
