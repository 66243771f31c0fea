/* What the runtime needs from the program that embeds it; csrc/python/core/host.c provides it.
 *
 * The host's lock (the GIL) guards all runtime state. It is held on entry to every runtime
 * function, and dropped only around waits and slow driver calls. */
#ifndef CX_RUNTIME_HOST_H
#define CX_RUNTIME_HOST_H

#include <stdbool.h>
#include <stddef.h>

#include "driver/driver.h"

typedef enum {
    FAIL_CUDA,
    FAIL_COMPILE,
    FAIL_IMAGE,
    FAIL_NOT_SUPPORTED,
    FAIL_NOT_FOUND,
    FAIL_LAUNCH,
    FAIL_OUT_OF_MEMORY,
    FAIL_KERNEL_FAULT,
    FAIL_VALUE,
    FAIL_HOST_MEMORY,
} Failure;

/* `code` is CUDA_SUCCESS where the driver gave none. */
void host_raise(Failure failure, CUresult code, const char *message);

/* Zeroed memory, for free(). Neither raises. */
void *host_allocate(size_t nbytes);
void *host_reallocate(void *memory, size_t nbytes);

void *host_unlock(void);
void host_lock(void *unlocked);
/* Runs signal handlers; -1 if one raised. */
int host_check_interrupt(void);
bool host_is_exiting(void);

/* An owner is the host's object behind foreign memory. Dropping one can run any host code. */
void host_drop_owner(void *owner);
bool host_is_last_owner(void *owner);

/* From host_expect_output on, the driver may write device printf to the C standard output, from any
 * thread. Neither raises, and both can run host code. */
void host_expect_output(void);
void host_show_output(bool expects_more);

#endif
