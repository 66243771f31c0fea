/* New NumPy arrays for downloads. Large ones own memory from transfer/result_memory.h. */
#ifndef CX_PYTHON_TYPES_RESULT_ARRAY_H
#define CX_PYTHON_TYPES_RESULT_ARRAY_H

#include "python/arguments/dtypes.h"

/* C-contiguous and uninitialised, with the shape of `like`. */
PyArrayObject *result_array_new(PyArray_Descr *dtype, const Layout *like);
int result_array_register(void);

#endif
