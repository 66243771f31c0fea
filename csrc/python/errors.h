/* The exception and warning classes. */
#ifndef CX_PYTHON_ERRORS_H
#define CX_PYTHON_ERRORS_H

#include "python/core.h"

#include "runtime/runtime.h"

extern PyObject *ArgumentWarning, *NoGpuWarning, *UnusedSymbolWarning;

int errors_register(PyObject *module);
PyObject *exception_for(Failure failure);
/* Frees its message. Returns -1. */
__attribute__((cold)) int raise_runtime_error(RuntimeError error);
/* PyErr_Format that returns -1. */
__attribute__((cold)) int raise_error(PyObject *type, const char *format, ...);
/* The same with "<subject>: " in front. Takes over `subject`, which is NULL if making it raised. */
__attribute__((cold)) int raise_about(PyObject *subject, PyObject *type, const char *format, ...);
/* The same as an ArgumentWarning; -1 if that is an error. */
__attribute__((cold)) int warn_about(PyObject *subject, const char *format, ...);
/* PyModule_AddType, for a type whose AttributeError names the call that was probably meant. */
int add_advising_type(PyObject *module, PyTypeObject *type);

#endif
