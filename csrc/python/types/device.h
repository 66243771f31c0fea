/* cuda_ext.Device. */
#ifndef CX_PYTHON_TYPES_DEVICE_H
#define CX_PYTHON_TYPES_DEVICE_H

#include "python/core.h"

int device_register(PyObject *module);
PyObject *device_object(int ordinal);

#endif
