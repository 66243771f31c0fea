/* CuPy's arrays, by their attributes: building their __cuda_array_interface__ costs a third of a
 * launch. They get the same description either way. */
#ifndef CX_PYTHON_INTEROP_CUPY_ARRAY_H
#define CX_PYTHON_INTEROP_CUPY_ARRAY_H

#include "python/interop/foreign_array.h"

/* 1 if it has described the array, and 0 if the protocols have to. */
int cupy_describe(PyObject *object, AskedStream *asked, ForeignArray *array);

#endif
