/* cuda_ext.Buffer: its attributes, and the table of its methods. */
#ifndef CX_PYTHON_TYPES_BUFFER_TYPE_H
#define CX_PYTHON_TYPES_BUFFER_TYPE_H

#include "python/core.h"

int buffer_register(PyObject *module);

#endif
