/* Checks a launch's arguments against its plan, and packs them. */
#ifndef CX_PYTHON_ARGUMENTS_ARGUMENTS_H
#define CX_PYTHON_ARGUMENTS_ARGUMENTS_H

#include "python/arguments/host_arguments.h"
#include "python/arguments/plan.h"
#include "runtime/work.h"

typedef struct {
    Plan *plan;
    Device *device;
    Work *work;           /* receives the resources of the arguments */
    HostArgument *hosts;  /* NumPy arrays, whose addresses are yet to be filled in */
    unsigned char *block; /* of plan->block_bytes */
    void **slots;         /* one for each parameter */
} Packing;

/* There is one value for each parameter. This can run Python code. */
int pack_arguments(Packing *packing, PyObject *const *values);

#endif
