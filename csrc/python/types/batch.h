/* `with cx.batch():` */
#ifndef CX_PYTHON_TYPES_BATCH_H
#define CX_PYTHON_TYPES_BATCH_H

#include "python/core.h"

int batch_register(PyObject *module);

#endif
