/* This thread's `with device:` and `with stream:` blocks. */
#ifndef CX_PYTHON_TYPES_SCOPE_H
#define CX_PYTHON_TYPES_SCOPE_H

#include "python/runtime_calls.h"

int scope_enter(PyObject *object, int ordinal, bool is_stream);
int scope_exit(PyObject *object);

int scope_ordinal(void);
/* Starts the driver if need be. */
Device *scope_device(void);
/* The innermost stream of the device, borrowed, or NULL. */
PyObject *scope_stream(const Device *device);

#endif
