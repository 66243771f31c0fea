/* The object behind cuda_ext.Buffer: an immutable, strided view of memory that a device can reach.
 * lease.h explains who owns that memory. Its methods are in the buffer_*.c files. */
#ifndef CX_PYTHON_TYPES_BUFFER_H
#define CX_PYTHON_TYPES_BUFFER_H

#include "python/arguments/dtypes.h"
#include "python/types/lease.h"

typedef struct {
    PyVarObject ob_base; /* its size is 2 * ndim */
    LeaseObject *lease;
    PyArray_Descr *dtype;
    Layout layout;
    size_t nbytes;
    Memory memory;
    bool readonly, contiguous;
    bool untyped, unused;       /* of a variable, as in VariableSpec */
    PyObject *variable;         /* the VariableSpec of a symbol and its views, else NULL */
    PyObject *module;           /* of a Symbol, else NULL */
    _Atomic(Lease *) own_lease; /* see buffer_keep_memory */
    PyObject *weak_references;
    ptrdiff_t dimensions[];
} BufferObject;

/* buffer_type.c gives it its methods. Its only subtype is Symbol. */
extern PyTypeObject BufferType;
/* By Memory, and ending in NULL. */
extern const char *const MEMORY_NAMES[];

static inline bool is_buffer(PyObject *object)
{
    return Py_IS_TYPE(object, &BufferType) || Py_TYPE(object)->tp_base == &BufferType;
}

/* Strides may be NULL for C order. `layout->itemsize` is ignored. Takes no reference over. */
BufferObject *buffer_new(PyTypeObject *type, LeaseObject *lease, Memory memory,
                         PyArray_Descr *dtype, const Layout *layout);
/* The same over a new lease, which it takes over; passes NULL on. */
BufferObject *buffer_over(LeaseObject *lease, Memory memory, PyArray_Descr *dtype,
                          const Layout *layout);
/* Another view of `base`'s memory. */
BufferObject *buffer_derive(BufferObject *base, PyArray_Descr *dtype, const Layout *layout);

/* For messages: "symbol 'table'", "buffer float32[2, 3]". */
PyObject *buffer_subject(BufferObject *buffer);
/* "float32[2, 3]". */
PyObject *buffer_type_text(BufferObject *buffer);
int buffer_refuse_closed(BufferObject *buffer);

static inline int buffer_check_open(BufferObject *buffer)
{
    return lease_is_open(buffer->lease) ? 0 : buffer_refuse_closed(buffer);
}

/* Checks that it is open. */
static inline int buffer_open_view(BufferObject *buffer, View *view)
{
    *view = (View){buffer->lease->handle, buffer->memory, buffer->layout};
    return buffer_check_open(buffer);
}

/* Keeps the memory for as long as this object lives, even past close(): for consumers that hold the
 * object, and never say when they are done. */
int buffer_keep_memory(BufferObject *buffer);

#endif
