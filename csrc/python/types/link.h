/* The driver's linker, for cuda_ext/_compile. */
#ifndef CX_PYTHON_TYPES_LINK_H
#define CX_PYTHON_TYPES_LINK_H

#include "python/core.h"

int link_register(PyObject *module);

#endif
