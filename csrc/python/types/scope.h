/* This thread's `with device:` and `with stream:` blocks. */
#ifndef CX_PYTHON_TYPES_SCOPE_H
#define CX_PYTHON_TYPES_SCOPE_H

#include "python/core.h"

#include "runtime/stream.h"

/* `stream` is NULL for a device. */
int scope_enter(PyObject *object, int ordinal, Stream *stream);
int scope_exit(PyObject *object);

int scope_ordinal(void);
/* Starts the driver if need be. */
Device *scope_device(void);
/* The innermost stream of the device, borrowed, or NULL. */
Stream *scope_stream(const Device *device);
PyObject *scope_stream_object(const Device *device);

#endif
