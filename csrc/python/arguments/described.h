/* The CTypes of recent dtypes, since describing a struct costs more than a small write. */
#ifndef CX_PYTHON_ARGUMENTS_DESCRIBED_H
#define CX_PYTHON_ARGUMENTS_DESCRIBED_H

#include "python/arguments/ctype.h"

typedef struct {
    PyObject ob_base;
    atomic_int word_uses; /* for stored_pointers.c, which works it out; -1 until then */
    CType type;
} Described;

int described_register(void);
/* A new reference. */
Described *describe_dtype(PyArray_Descr *dtype);

#endif
