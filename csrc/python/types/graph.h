/* cuda_ext.Graph. */
#ifndef CX_PYTHON_TYPES_GRAPH_H
#define CX_PYTHON_TYPES_GRAPH_H

#include "python/core.h"

int graph_register(PyObject *module);

#endif
