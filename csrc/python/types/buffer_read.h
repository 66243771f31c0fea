/* Reading a Buffer on the host: to_numpy, copy_to, elements and conversions to numbers. */
#ifndef CX_PYTHON_TYPES_BUFFER_READ_H
#define CX_PYTHON_TYPES_BUFFER_READ_H

#include "python/types/buffer.h"

/* Before a read. `*claim` keeps alive what its stored pointers lead to; NULL if it has none. */
int claim_targets(BufferObject *source, PyObject **claim);
/* Has the value that was read keep the claim, which may give it a subclass, as it does a declared
 * pointer. Takes both over, and passes a NULL value on. */
PyObject *keep_claim(BufferObject *source, PyObject *value, PyObject *claim);

/* `stream_argument` may be NULL. */
PyArrayObject *read_new_array(BufferObject *source, PyObject *stream_argument);
/* Into `buffer->nbytes` of memory, in C order, whatever the dtype. */
int read_packed(BufferObject *source, void *packed, PyObject *stream_argument);

PyObject *buffer_to_numpy(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                          PyObject *kwnames);
PyObject *buffer_copy_to(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                         PyObject *kwnames);
PyObject *buffer_get_item(PyObject *self, PyObject *key);
PyObject *buffer_get_row(PyObject *self, Py_ssize_t index);
PyObject *buffer_item(PyObject *object, PyObject *args);
PyObject *buffer_bytes(PyObject *object, PyObject *unused);
PyObject *buffer_is_ready(PyObject *object, PyObject *unused);
PyObject *buffer_holds_targets(PyObject *self, PyObject *unused);
PyObject *buffer_int(PyObject *self);
PyObject *buffer_float(PyObject *self);
PyObject *buffer_complex(PyObject *self, PyObject *unused);
int buffer_bool(PyObject *self);

#endif
