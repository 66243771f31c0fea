/* The driver's linker. */
#ifndef CX_RUNTIME_LINK_H
#define CX_RUNTIME_LINK_H

#include "runtime/device.h"

enum { MAX_LINK_OPTIONS = 16, LINK_LOG_BYTES = 16384 };

typedef struct {
    CUjitInputType type;
    const char *name;
    const void *image; /* validated; text ends in a NUL, which `nbytes` counts */
    size_t nbytes;
} LinkInput;

typedef struct {
    const LinkInput *inputs;
    size_t input_count;
    CUjit_option options[MAX_LINK_OPTIONS + 4]; /* the last four are for the logs */
    void *values[MAX_LINK_OPTIONS + 4];
    unsigned option_count;

    void *image; /* the result, for free() */
    size_t nbytes;
    char log[LINK_LOG_BYTES], errors[LINK_LOG_BYTES];
} Link;

int link_run(Device *device, Link *link);

#endif
