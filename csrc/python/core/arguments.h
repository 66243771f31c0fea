/* Checks a launch's arguments against its plan, and packs them. */
#ifndef CX_PYTHON_ARGUMENTS_H
#define CX_PYTHON_ARGUMENTS_H

#include "python/core/host_arguments.h"
#include "python/core/plan.h"
#include "runtime/work.h"

typedef struct {
    Plan *plan;
    Device *device;
    Work *work;           /* receives the resources of the arguments */
    HostArgument *hosts;  /* NumPy arrays, whose addresses are yet to be filled in */
    unsigned char *block; /* of plan->block_bytes */
    void **slots;         /* one for each parameter */
} Packing;

enum { MAX_PLAIN_ARGUMENTS = 24 };

typedef struct {
    uint64_t words[MAX_PLAIN_ARGUMENTS];
    void *slots[MAX_PLAIN_ARGUMENTS];
    Resource *resources[1 + MAX_PLAIN_ARGUMENTS]; /* borrowed; the first is left for the module */
    size_t resource_count;
} PlainArguments;

/* For the usual call, of numbers and Buffers of the dtypes that last fitted. It runs no Python code
 * and raises nothing: false leaves anything else, mistakes too, to pack_arguments. */
bool pack_plain_arguments(PlainArguments *packed, Plan *plan, const Device *device,
                          PyObject *const *values);
/* There is one value for each parameter. This can run Python code. */
int pack_arguments(Packing *packing, PyObject *const *values);

#endif
