/* A limit on the processor time of a call into a library that cannot be told to stop. */
#ifndef CX_OS_TIME_LIMIT_H
#define CX_OS_TIME_LIMIT_H

#include <stdint.h>

#include "os/library.h"

typedef enum { CALL_RETURNED, CALL_STOPPED, CALL_NOT_MADE } CallOutcome;

/* Waits for `run`, on a thread of its own. Past the limit, it is stopped at an instruction of
 * `library` itself, which must hold no lock there. Whatever it had allocated is then lost. */
CallOutcome call_with_time_limit(void (*run)(void *), void *argument, Library *library,
                                 int64_t nanoseconds);

#endif
