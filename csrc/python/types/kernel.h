/* cuda_ext.Kernel, and the bound launch that kernel[grid, block] gives. */
#ifndef CX_PYTHON_TYPES_KERNEL_H
#define CX_PYTHON_TYPES_KERNEL_H

#include "python/arguments/plan.h"

int kernel_register(PyObject *module);
PyObject *kernel_new(ModuleObject *module, Plan *plan);

#endif
