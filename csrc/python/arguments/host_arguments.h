/* NumPy arrays passed for pointers, which the runtime uploads for one launch and copies back. On
 * the CPU device they also stand for tensors. */
#ifndef CX_PYTHON_ARGUMENTS_HOST_ARGUMENTS_H
#define CX_PYTHON_ARGUMENTS_HOST_ARGUMENTS_H

#include "python/arguments/plan.h"
#include "python/arguments/targets.h"

/* Where the address of an upload goes: a parameter, or a pointer inside one. */
typedef struct {
    HostArgument **list; /* these two are the launch's */
    Targets *targets;
    Parameter *parameter;
    const CType *type;
    const Place *place;
    void *slot;
    bool is_for_tensor; /* the array stands for one */
} HostPointer;

/* Refuses elements that the pointer does not take, and finds the targets of pointers among them. */
int host_array_check(const HostPointer *pointer, PyArrayObject *array);
/* These put the array first in the list. */
int host_argument_add_checked(const HostPointer *pointer, PyArrayObject *array);
int host_argument_add(const HostPointer *pointer, PyArrayObject *array);
/* Takes over an array that we made and the kernel only reads; passes NULL on. */
int host_argument_add_own(const HostPointer *pointer, PyArrayObject *array);
/* Refuses overlaps that a copy back would get wrong. `values` are all the arguments. */
int host_arguments_check(HostArgument *list, Plan *plan, PyObject *const *values,
                         const Targets *targets);
/* Warns of writes that were lost, and frees the list. Returns the launch's `status`, or -1. */
int host_arguments_finish(HostArgument *list, int status);

#endif
