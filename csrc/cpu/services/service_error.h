/* How a service makes the calling kernel fault. */
#ifndef CX_CPU_SERVICES_SERVICE_ERROR_H
#define CX_CPU_SERVICES_SERVICE_ERROR_H

#include "cpu/executor.h"

/* Returns -1. */
__attribute__((format(printf, 3, 4))) int service_fail(ExecError *error, ExecStatus status,
                                                       const char *format, ...);

#endif
