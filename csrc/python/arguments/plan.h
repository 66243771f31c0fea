/* How to pack a kernel's arguments, worked out once from its KernelSpec. */
#ifndef CX_PYTHON_ARGUMENTS_PLAN_H
#define CX_PYTHON_ARGUMENTS_PLAN_H

#include "python/arguments/ctype.h"
#include "python/arguments/place.h"
#include "python/types/module.h"

typedef struct {
    size_t offset; /* in our own block of arguments, not in the driver's */
    CType type;
    Place place;      /* "parameter 'x' of scale(float a, float *x)" */
    PyObject *kernel; /* the KernelSpec, borrowed from the plan */
    Py_ssize_t index;
    _Atomic(PyObject *) subject; /* the text of `place`, made on first need */
} Parameter;

typedef struct {
    PyVarObject ob_base;
    PyObject *spec;
    PyObject *signature; /* as given to get_function, or None */
    Function *function;
    const FunctionFacts *facts;
    size_t block_bytes, parameter_bytes;
    bool has_structs, has_wide_integers;
    bool finds_pointers;                                /* as its spec says */
    _Atomic(PyObject *) keyword_slots, texture_sources; /* the glue's, made on first need */
    Parameter parameters[];
} Plan;

/* One that can carry an address. */
static inline bool is_wide_integer(const CType *type)
{
    return type->size == sizeof(uintptr_t) &&
           (type->kind == CTYPE_NUMBER ? type->scalar.rank == RANK_INTEGER : type->may_be_pointer);
}

int plan_register(void);
Plan *plan_new(ModuleObject *module, PyObject *spec, PyObject *signature);

#endif
