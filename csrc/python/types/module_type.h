/* cuda_ext.Module. */
#ifndef CX_PYTHON_TYPES_MODULE_TYPE_H
#define CX_PYTHON_TYPES_MODULE_TYPE_H

#include "python/core.h"

int module_register(PyObject *module);

#endif
