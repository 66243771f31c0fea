/* What every entry point does on the way in and out. */
#ifndef CX_CPU_DRIVER_API_CALL_H
#define CX_CPU_DRIVER_API_CALL_H

#include "cpu/driver/context.h"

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

/* The call's refusal, or else a failure if the pointer that it requires is NULL. */
CUresult call_check(const Call *call, const void *required);
/* The whole of a call that destroys a handle. */
CUresult resource_destroy(const Call *call, uint64_t handle, HandleKind kind);

#endif
