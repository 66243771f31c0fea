/* Another library's array, as a protocol described it, and the Buffer over it. */
#ifndef CX_PYTHON_INTEROP_FOREIGN_ARRAY_H
#define CX_PYTHON_INTEROP_FOREIGN_ARRAY_H

#include "python/types/buffer.h"

typedef struct {
    PyObject *owner;      /* keeps the memory alive; may be NULL */
    PyArray_Descr *dtype; /* both are borrowed */
    uintptr_t address;
    int ndim;
    bool has_strides, readonly;
    Dimensions dimensions;

    Device *device;
    Memory memory;
    Stream *producer; /* borrowed; NULL for the default stream */
} ForeignArray;

/* Asks the driver for `device` and `memory`. `device` is NULL for memory that it does not know. */
int foreign_array_locate(ForeignArray *array, Whereabouts *whereabouts);
BufferObject *foreign_array_wrap(const ForeignArray *array);
/* Raises unless the buffer lies within those bytes. */
int check_within(BufferObject *buffer, uintptr_t start, size_t nbytes);

#endif
