/* cuda_ext.Module. Its kernels and symbols refer to it, and it to none of them. */
#ifndef CX_PYTHON_TYPES_MODULE_H
#define CX_PYTHON_TYPES_MODULE_H

#include "python/types/lease.h"

#include "runtime/module.h"

typedef struct {
    PyObject ob_base;
    Lease *lease;
    PyObject *program; /* a Program of cuda_ext/_compile, which knows the names and types */
    PyObject *name;
    PyObject *plans;     /* by name, or by (name, signature) */
    PyObject *variables; /* the VariableSpec of each name that was asked for with no dtype */
    PyObject *instances; /* the glue's record of what instantiate() made; NULL until then */
    PyObject *weak_references;
} ModuleObject;

int module_register(PyObject *module);
int module_refuse_closed(const ModuleObject *module);

/* Borrowed until Python code runs; NULL with an error raised if it is closed. */
static inline Module *module_loaded(const ModuleObject *module)
{
    if (!module->lease->resource)
        module_refuse_closed(module);
    return (Module *)module->lease->resource;
}

#endif
