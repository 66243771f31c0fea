/* Calls to the package's Python side (cuda_ext/_glue), which it hands over at import. */
#ifndef CX_PYTHON_GLUE_H
#define CX_PYTHON_GLUE_H

#include "python/core.h"

int glue_register(PyObject *module);
PyObject *glue_function(const char *name);
/* `format` builds the argument tuple, so it has parentheses. */
__attribute__((cold)) PyObject *glue_call(const char *name, const char *format, ...);
/* Passes `result` on if it is of `type`; takes it over and raises if not. */
PyObject *glue_expect(PyObject *result, PyTypeObject *type);

/* Methods of any type that the Python side implements. */
PyObject *glue_reduce(PyObject *self, PyObject *unused);
PyObject *glue_repr_html(PyObject *self, PyObject *unused);

#endif
