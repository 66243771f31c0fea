/* A deferred launch. A write, a copy or a fill is one too, of a kernel of our own. */
#ifndef CX_RUNTIME_BATCH_COMMAND_H
#define CX_RUNTIME_BATCH_COMMAND_H

#include "driver/driver.h"

/* All but the arguments. It has no padding, and is compared by its bytes. */
typedef struct {
    CUfunction function;
    unsigned grid[3], block[3], shared;
    uint16_t is_write; /* so its one argument is a Move, and the bytes that follow it */
    uint16_t pdl;
} Configuration;

#define PDL_ATTRIBUTE                                                                              \
    ((CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,              \
                         .value.programmaticStreamSerializationAllowed = 1})

typedef struct {
    Configuration configuration;
    void **arguments;
} Command;

#endif
