/* A Buffer for other libraries: DLPack and __cuda_array_interface__. */
#ifndef CX_PYTHON_INTEROP_FOREIGN_EXPORT_H
#define CX_PYTHON_INTEROP_FOREIGN_EXPORT_H

#include "python/types/buffer.h"

PyObject *buffer_dlpack(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                        PyObject *kwnames);
PyObject *buffer_dlpack_device(PyObject *self, PyObject *unused);
PyObject *buffer_cuda_array_interface(PyObject *object, void *closure);

#endif
