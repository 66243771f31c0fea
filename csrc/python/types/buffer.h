/* cuda_ext.Buffer: an immutable, strided view of memory that a device can reach. lease.h explains
 * who owns that memory. Its methods are in the buffer_*.c files. */
#ifndef CX_PYTHON_TYPES_BUFFER_H
#define CX_PYTHON_TYPES_BUFFER_H

#include "python/arguments/dtypes.h"
#include "python/types/lease.h"

typedef struct {
    PyVarObject ob_base; /* its size is 2 * ndim */
    Lease *lease;
    PyArray_Descr *dtype;
    Layout layout;
    size_t nbytes;
    Memory memory;
    bool readonly, contiguous;
    bool untyped, unused; /* of a variable, as in VariableSpec */
    PyObject *variable;   /* the VariableSpec of a symbol and its views, else NULL */
    PyObject *module;     /* of a Symbol, else NULL */
    Resource *anchor; /* for consumers that hold this object, and never say when they are done */
    PyObject *weak_references;
    ptrdiff_t dimensions[];
} BufferObject;

extern PyTypeObject BufferType, SymbolType;

static inline bool is_buffer(PyObject *object)
{
    return Py_IS_TYPE(object, &BufferType) || Py_IS_TYPE(object, &SymbolType);
}

int buffer_register(PyObject *module);

/* Strides may be NULL for C order. `layout->itemsize` is ignored. Takes no reference over. */
BufferObject *buffer_new(PyTypeObject *type, Lease *lease, Memory memory, PyArray_Descr *dtype,
                         const Layout *layout);
/* The same over a resource, whose reference it takes over; passes NULL on. */
BufferObject *buffer_over(Resource *resource, Memory memory, PyArray_Descr *dtype,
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
    return buffer->lease->resource ? 0 : buffer_refuse_closed(buffer);
}

/* The caller releases `view->resource`. */
int buffer_open_view(BufferObject *buffer, View *view);
/* Keeps the memory for as long as this object lives, even past close(). The buffer is open. */
void buffer_anchor(BufferObject *buffer);

#endif
