/* Another library's array, as a protocol described it, and the Buffer over it. */
#ifndef CX_PYTHON_INTEROP_FOREIGN_ARRAY_H
#define CX_PYTHON_INTEROP_FOREIGN_ARRAY_H

#include "python/types/buffer.h"

typedef struct {
    PyObject *owner;      /* a reference that keeps the memory alive; may be NULL */
    PyArray_Descr *dtype; /* a reference */
    uintptr_t address;
    int ndim;
    bool has_strides, readonly;
    bool has_storage;            /* the object is a PyTorch tensor */
    PyCFunction untyped_storage; /* that method of it, or NULL to look it up */
    Device *device;              /* NULL if none can reach it */
    Memory memory;
    ForeignStream stream;
    Watch watch;
    /* From foreign_array_measure */
    size_t nbytes;
    bool contiguous;

    Dimensions dimensions;
} ForeignArray;

/* A library's current stream on a device, so that one call asks for it once. Starts with `library`
 * NULL. */
typedef struct {
    const void *library;
    Device *device;
    ForeignStream stream;
} AskedStream;

/* It is too large to zero on every launch. */
static inline void foreign_array_init(ForeignArray *array)
{
    zero_small(array, offsetof(ForeignArray, dimensions));
}

static inline void foreign_array_clear(ForeignArray *array)
{
    Py_CLEAR(array->owner);
    Py_CLEAR(array->dtype);
}

/* Asks the driver for `device` and `memory`. */
int foreign_array_locate(ForeignArray *array, Whereabouts *whereabouts);
/* The same, and raises if no device can reach it. */
int foreign_array_locate_or_refuse(ForeignArray *array, Whereabouts *whereabouts);
/* Refuses a shape or strides that cannot be. The next two need it. */
int foreign_array_measure(ForeignArray *array);
/* Borrows the owner. */
ForeignMemory foreign_array_memory(const ForeignArray *array);
/* Unless it is `lasting`, the buffer is for the current call. */
BufferObject *foreign_array_wrap(const ForeignArray *array, bool lasting);
/* Raises unless the buffer lies within those bytes. */
int check_within(BufferObject *buffer, uintptr_t start, size_t nbytes);

#endif
