/* How to pack a kernel's arguments, worked out once from its KernelSpec. */
#ifndef CX_PYTHON_ARGUMENTS_PLAN_H
#define CX_PYTHON_ARGUMENTS_PLAN_H

#include "python/arguments/pointer.h"
#include "python/arguments/scalar.h"
#include "python/types/module.h"

typedef enum {
    TAKES_SCALAR,
    TAKES_POINTER,
    TAKES_SLICE,
    TAKES_STRUCT,
    TAKES_TEXTURE,
    TAKES_SURFACE,
    TAKES_WORD,
    TAKES_BYTES,
} Takes;

typedef struct {
    Takes takes;
    ScalarKind scalar;
    bool may_be_handle;  /* a scalar that also takes a Texture or Surface */
    size_t size, offset; /* in our own block of arguments, not in the driver's */
    Pointee pointee;
    PyArray_Descr *dtype;    /* borrowed from the spec; may be NULL */
    PyArray_Descr *accepted; /* the last dtype of a structured scalar that was found equal to it */
    PyObject *subject;       /* made on first need */
} Parameter;

typedef struct {
    PyVarObject ob_base;
    PyObject *spec;
    PyObject *signature; /* as given to get_function, or None */
    Function function;
    size_t block_bytes;
    Parameter parameters[];
} Plan;

int plan_register(void);
Plan *plan_new(ModuleObject *module, PyObject *spec, PyObject *signature);
/* For messages: "parameter 'x' of scale(float a, float *x)". A new reference. */
PyObject *parameter_subject(const Plan *plan, Parameter *parameter);

#endif
