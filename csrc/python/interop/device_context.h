/* Runs another library's code with a device's context current, which CUDA's runtime API follows. */
#ifndef CX_PYTHON_INTEROP_DEVICE_CONTEXT_H
#define CX_PYTHON_INTEROP_DEVICE_CONTEXT_H

#include "python/core.h"

int device_context_register(PyObject *module);

#endif
