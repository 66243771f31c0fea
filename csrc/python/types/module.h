/* The object behind cuda_ext.Module. Its kernels and symbols refer to it, and it to none of them.
 */
#ifndef CX_PYTHON_TYPES_MODULE_H
#define CX_PYTHON_TYPES_MODULE_H

#include "python/types/lease.h"

typedef struct {
    PyObject ob_base;
    LeaseObject *lease;
    atomic_bool prints;
    Guard guard;       /* of `program` */
    PyObject *program; /* a Program of cuda_ext/_compile, which knows the names and types */
    PyObject *name;
    /* An entry of these two is never replaced, so it can be borrowed. */
    PyObject *plans;     /* by name, or by (name, signature) */
    PyObject *variables; /* the VariableSpec of each name that was asked for with no dtype */
    PyObject *instances; /* the glue's record of what instantiate() made; NULL until then */
    PyObject *weak_references;
} ModuleObject;

static inline int module_check_open(const ModuleObject *module)
{
    if (lease_is_open(module->lease))
        return 0;
    return raise_error(PyExc_ValueError, "the module %R has been closed", module->name);
}

/* A new reference. */
static inline PyObject *module_program(ModuleObject *module)
{
    guard_lock(&module->guard);
    PyObject *program = Py_NewRef(module->program);
    guard_unlock(&module->guard);
    return program;
}

#endif
