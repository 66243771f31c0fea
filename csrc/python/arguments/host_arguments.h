/* NumPy arrays passed for pointers: uploaded for one launch, and copied back after it. */
#ifndef CX_PYTHON_ARGUMENTS_HOST_ARGUMENTS_H
#define CX_PYTHON_ARGUMENTS_HOST_ARGUMENTS_H

#include "python/arguments/dtypes.h"
#include "python/arguments/plan.h"
#include "runtime/work.h"

typedef struct HostArgument {
    struct HostArgument *next;
    struct HostArgument *twin; /* the same view in another argument, whose upload this one shares */
    Parameter *parameter;
    PyArrayObject *array;
    void *slot;
    Layout layout;
    size_t nbytes, swap;
    bool copies_back;
    View uploaded;
    Dimensions dimensions, uploaded_dimensions;
} HostArgument;

/* Checks the array, and puts it first in the list. */
HostArgument *host_argument_add(HostArgument **list, Parameter *parameter, PyArrayObject *array,
                                void *slot);
/* Refuses overlaps that a copy back would get wrong. `values` are all the arguments. */
int host_arguments_check(HostArgument *list, Plan *plan, PyObject *const *values);
/* Fills in the slots. */
int host_arguments_upload(HostArgument *list, Work *work, Device *device, Stream *stream);
int host_arguments_copy_back(HostArgument *list, Stream *stream);
void host_arguments_free(HostArgument *list);

#endif
