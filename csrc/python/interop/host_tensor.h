/* On the CPU device a tensor in the host's memory goes to a kernel as a NumPy array does. */
#ifndef CX_PYTHON_INTEROP_HOST_TENSOR_H
#define CX_PYTHON_INTEROP_HOST_TENSOR_H

#include "python/core.h"

/* 1 if `object` is such a tensor: `*view` is then a new array over its memory. 0 if it is not. */
int view_host_tensor(PyObject *object, PyArrayObject **view);

#endif
