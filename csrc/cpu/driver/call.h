/* What every entry point does on the way in and out.
 *
 * One lock guards the whole driver. It is held throughout a call, except while waiting, parsing
 * PTX, running a kernel or moving many bytes. A function that says it "waits" drops the lock, so
 * any object that its caller holds no reference to may be gone afterwards. */
#ifndef CX_CPU_DRIVER_CALL_H
#define CX_CPU_DRIVER_CALL_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "cpu/driver/entries.h"

typedef struct Context Context;

typedef enum {
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_HEALTH,  /* and no sticky fault */
    NEEDS_CONTEXT, /* and a current context */
} CallNeeds;

typedef struct {
    CUresult refusal; /* if not 0, return it at once */
    CUresult outcome; /* what a releasing call returns once it has released */
    Context *context; /* the current one, given NEEDS_CONTEXT */
    bool locked;
} Call;

Call call_begin(const char *function, CallNeeds needs, bool releases);
void call_end(Call *call);

/* Declares `call`, which holds the lock until the end of the scope. */
#define DRIVER_CALL(needs)                                                                         \
    Call call __attribute__((cleanup(call_end))) = call_begin(__func__, needs, false)
/* An injected failure does not stop such a call, or its caller could not help leaking. */
#define RELEASING_CALL(needs)                                                                      \
    Call call __attribute__((cleanup(call_end))) = call_begin(__func__, needs, true)

enum { REASON_BYTES = 1200 };

/* Sets what cxCpuLastError says on this thread, and returns `code`. */
__attribute__((format(printf, 2, 3))) CUresult call_fail(CUresult code, const char *format, ...);
CUresult call_fail_null(void);
CUresult call_fail_host_memory(void);
const char *call_last_error(void);

/* The lock is recursive, because the executor calls back both with and without it. */
void driver_lock(void);
void driver_unlock(void);
/* `deadline` may be NULL. Returns -1 once it has passed. */
int driver_wait(pthread_cond_t *condition, const struct timespec *deadline);

typedef struct {
    bool initialised;
    bool forked;
    CUresult sticky_fault;

    /* Set and read by the test controls. */
    int version;
    bool faults_stick;
    uint64_t calls_until_failure;
    CUresult injected_code;
    const char *failed_call;
    uint64_t misuses;
    char last_misuse[REASON_BYTES + 64];
} DriverStatus;

extern DriverStatus driver_status;

#endif
