/* The one converter from Python values to bytes, driven by a CType.
 *
 * Dicts are structs, and nesting.h says what a sequence is. NumPy arrays go through small_arrays.h
 * or arrays.h, numbers through scalar.h, pointers and textures through pointer.h, and spans through
 * spans.h. The Python side turns any other value into one of these, and words the longer refusals.
 * All of it can run Python code. */
#ifndef CX_PYTHON_ARGUMENTS_CONVERT_H
#define CX_PYTHON_ARGUMENTS_CONVERT_H

#include "base/layout.h"
#include "python/arguments/described.h"
#include "python/arguments/pointer.h"

typedef struct {
    int ndim;
    ptrdiff_t lengths[LAYOUT_MAX_DIMS];
} Shape;

/* Values in C order, in the shape in which they came. It refers to itself, so it cannot move. */
typedef struct {
    Layout layout;
    Described *described; /* of their dtype */
    Targets targets;
    PyArrayObject *memory; /* NULL while `first_bytes` is enough */
    Shape shape;
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    _Alignas(16) char first_bytes[8192];
} Converted;

void converted_init(Converted *converted);
void converted_clear(Converted *converted);
/* `converted` has not been used before. */
int convert_values(Converted *converted, PyArray_Descr *dtype, PyObject *value, const Place *place);

/* One value, for a kernel, to `block + offset`. */
int convert_argument(const CType *type, PyObject *value, void *block, size_t offset,
                     Targets *targets, const Place *place);

/* For a union or a struct with bit-fields: 1 if `value` has fields that its bytes would not match,
 * and 0 if not. */
int goes_by_name(const CType *type, PyObject *value);

#endif
