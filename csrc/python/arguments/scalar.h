/* Python and NumPy numbers to the bytes of a C scalar, by value. */
#ifndef CX_PYTHON_ARGUMENTS_SCALAR_H
#define CX_PYTHON_ARGUMENTS_SCALAR_H

#include "python/core.h"

typedef enum {
    SCALAR_BOOL,
    SCALAR_SIGNED,
    SCALAR_UNSIGNED,
    SCALAR_EITHER_SIGN,
    SCALAR_FLOAT,
    SCALAR_BFLOAT16,
    SCALAR_COMPLEX,
} ScalarKind;

typedef enum {
    SCALAR_RAISED = -1,
    SCALAR_PACKED,
    SCALAR_WRONG_TYPE, /* these two raise nothing */
    SCALAR_OUT_OF_RANGE,
} ScalarOutcome;

enum { MAX_SCALAR_BYTES = 16 };

/* False if scalar_pack cannot make that dtype. */
bool scalar_kind_of(const PyArray_Descr *dtype, ScalarKind *kind);
bool scalar_has_size(ScalarKind kind, size_t size);
ScalarOutcome scalar_pack(PyObject *value, ScalarKind kind, size_t size, void *packed);
/* The same for a Python int or float that fits an element of that dtype; false for all else. */
bool pack_plain_number(PyObject *value, PyArray_Descr *dtype, void *packed);
/* "-128 to 127", for messages. */
PyObject *scalar_range(ScalarKind kind, size_t size);

/* scalar_pack for the usual values, with no Python code and no error. False for the rest. */
bool scalar_pack_plain(PyObject *value, ScalarKind kind, size_t size, uint64_t *word);

#endif
