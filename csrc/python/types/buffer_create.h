/* New buffers: empty, zeros, their _like forms, to_device and Buffer.copy. */
#ifndef CX_PYTHON_TYPES_BUFFER_CREATE_H
#define CX_PYTHON_TYPES_BUFFER_CREATE_H

#include "python/types/buffer.h"
#include "python/types/stream.h"

typedef struct {
    Device *device;
    StreamObject *stream; /* a reference, or NULL if none was chosen */
    Memory memory;
} Placement;

/* From the arguments `memory=` and `stream=`, either of which may be NULL. */
int placement_parse(Placement *placement, PyObject *memory, PyObject *stream);

int buffer_create_register(PyObject *module);
BufferObject *buffer_allocate(const Placement *placement, PyArray_Descr *dtype,
                              const ptrdiff_t *shape, int ndim);
/* `dtype` may be NULL. */
BufferObject *buffer_from_value(const Placement *placement, PyObject *value, PyObject *dtype);
PyObject *buffer_copy(PyObject *object, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames);

#endif
