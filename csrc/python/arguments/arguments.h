/* Checks a launch's arguments against its plan, and packs them. */
#ifndef CX_PYTHON_ARGUMENTS_ARGUMENTS_H
#define CX_PYTHON_ARGUMENTS_ARGUMENTS_H

#include "python/arguments/host_arguments.h"
#include "python/arguments/plan.h"
#include "python/arguments/pointer.h"

typedef struct {
    Plan *plan;
    Targets *targets;     /* receives what the arguments point to, by offsets in `block` */
    HostArgument *hosts;  /* NumPy arrays, whose addresses are yet to be filled in */
    unsigned char *block; /* of plan->block_bytes */
    void **slots;         /* one for each parameter */
} Packing;

/* There is one value for each parameter. Ints, floats and Buffers run no Python code and allocate
 * nothing; other values can. */
int pack_arguments(Packing *packing, PyObject *const *values);

#endif
