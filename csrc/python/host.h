/* Python's side of runtime/host.h. */
#ifndef CX_PYTHON_HOST_H
#define CX_PYTHON_HOST_H

#include "python/core.h"

int host_register(PyObject *module);

#endif
