/* Views of a Buffer: basic indexing, fields, reshape, view and T. */
#ifndef CX_PYTHON_TYPES_BUFFER_VIEWS_H
#define CX_PYTHON_TYPES_BUFFER_VIEWS_H

#include "python/types/buffer.h"

/* `*is_element` says whether NumPy would give a scalar for the key. */
BufferObject *buffer_select(BufferObject *self, PyObject *key, bool *is_element);

PyObject *buffer_transposed(PyObject *object, void *closure);
PyObject *buffer_reshape(PyObject *object, PyObject *args);
PyObject *buffer_view(PyObject *object, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames);

#endif
