/* The launch of a PyTorch operator, which does not keep its tensors alive.
 *
 * It runs on PyTorch's current stream, in whose order PyTorch frees memory. And Inductor's CUDA
 * graphs fail if a tensor of their pool outlives the call that made it. */
#ifndef CX_PYTHON_INTEROP_OPERATOR_LAUNCH_H
#define CX_PYTHON_INTEROP_OPERATOR_LAUNCH_H

#include "python/core.h"

bool is_launching_operator(void);
int operator_launch_register(PyObject *module);

#endif
