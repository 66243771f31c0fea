/* The buffer protocol and __array__: pinned and managed memory itself, else a
 * read-only snapshot. */
#ifndef CX_PYTHON_TYPES_BUFFER_PROTOCOL_H
#define CX_PYTHON_TYPES_BUFFER_PROTOCOL_H

#include "python/types/buffer.h"

int buffer_protocol_register(void);
int buffer_get_buffer(PyObject *object, Py_buffer *view, int flags);
void buffer_release_buffer(PyObject *self, Py_buffer *view);
PyObject *buffer_array(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                       PyObject *kwnames);
/* Waits for the work on the buffer's memory, and checks that it is still open. */
int buffer_wait(BufferObject *buffer);

#endif
