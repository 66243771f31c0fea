/* Numbers to the bytes of a C scalar: by value, and rounded once. */
#ifndef CX_PYTHON_ARGUMENTS_SCALAR_H
#define CX_PYTHON_ARGUMENTS_SCALAR_H

#include "python/core.h"

/* A scalar takes numbers of its own rank or a lower one. */
typedef enum { RANK_BOOL, RANK_INTEGER, RANK_REAL, RANK_COMPLEX } Rank;

typedef enum {
    SCALAR_INTEGER, /* bool too */
    SCALAR_FLOAT,
    SCALAR_BFLOAT16,
    SCALAR_E4M3,
    SCALAR_E5M2,
    SCALAR_COMPLEX,
    SCALAR_ODD_FLOAT, /* a float that is rounded to odd, on its way to a narrower format */
    SCALAR_NUMPY,     /* only NumPy can encode it: long double, and what packages register */
} ScalarKind;

typedef struct {
    ScalarKind kind;
    Rank rank;
    size_t size;
    long long lowest; /* these two are for integers */
    unsigned long long highest;
    PyArrayObject *sample; /* for SCALAR_NUMPY, a reference to an array of its dtype; else NULL */
} Scalar;

typedef enum {
    SCALAR_RAISED = -1,
    SCALAR_PACKED,
    SCALAR_WRONG_TYPE, /* these two raise nothing */
    SCALAR_OUT_OF_RANGE,
} ScalarOutcome;

/* `dtype` is a number of NumPy's own. */
Rank dtype_rank(const PyArray_Descr *dtype);
/* 1 if `dtype` is a number, 0 if it is not. The caller releases `sample`. */
int scalar_from_dtype(Scalar *scalar, PyArray_Descr *dtype);
/* An integer of 1 to 8 bytes that takes both signs. */
Scalar scalar_of_either_sign(size_t size);
/* "-128 to 127", for messages. */
PyObject *scalar_range(const Scalar *scalar);

/* Whether scalar_pack reads it with no help from the Python side. */
bool is_plain_number(PyObject *value);
ScalarOutcome scalar_pack(const Scalar *scalar, PyObject *value, void *packed);
/* These run no Python code and raise nothing. They are false unless the numbers are of the
 * usual types, and fit. The elements are aligned and packed, of that type and size in NumPy. */
bool scalar_pack_usual(const Scalar *scalar, PyObject *value, void *packed);
bool scalar_pack_items(const Scalar *scalar, PyObject *const *items, size_t count, char *packed);
bool scalar_pack_elements(const Scalar *scalar, int type, const char *elements, size_t size,
                          size_t count, char *packed);

/* Both round every value to a real scalar that is not NumPy's. They return the index of
 * the first finite value that became infinite, or else `count`, and need no interpreter. */
size_t scalar_pack_doubles(const Scalar *scalar, const double *values, size_t count, void *packed);
size_t scalar_pack_long_doubles(const Scalar *scalar, const long double *values, size_t count,
                                void *packed);

#endif
