/* cuda_ext.Symbol: a Buffer over a module's variable. */
#ifndef CX_PYTHON_TYPES_SYMBOL_H
#define CX_PYTHON_TYPES_SYMBOL_H

#include "python/types/buffer.h"
#include "python/types/module.h"

int symbol_register(PyObject *module);
/* `spec` is a VariableSpec. */
PyObject *symbol_new(ModuleObject *module, PyObject *spec);

#endif
