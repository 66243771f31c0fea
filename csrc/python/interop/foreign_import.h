/* Buffers over other libraries' GPU arrays: asbuffer, and arrays passed straight to a call. */
#ifndef CX_PYTHON_INTEROP_FOREIGN_IMPORT_H
#define CX_PYTHON_INTEROP_FOREIGN_IMPORT_H

#include "python/types/buffer.h"

int foreign_import_register(PyObject *module);
/* `*buffer` is a new reference, for use during this call; NULL if `object` is not a GPU array. */
int as_gpu_array(PyObject *object, BufferObject **buffer);

#endif
