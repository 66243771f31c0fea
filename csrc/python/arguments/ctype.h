/* The one description of a C++ type, for parameters, fields, symbols and the elements of buffers.
 *
 * It does not change once it is built, apart from `accepted`, so threads can share it. */
#ifndef CX_PYTHON_ARGUMENTS_CTYPE_H
#define CX_PYTHON_ARGUMENTS_CTYPE_H

#include "python/arguments/declaration.h"
#include "python/arguments/scalar.h"
#include "runtime/runtime.h"

typedef enum {
    CTYPE_OPAQUE, /* only its size is known */
    CTYPE_NUMBER,
    CTYPE_POINTER,
    CTYPE_SLICE, /* of Rust: the address, then the count */
    CTYPE_TEXTURE,
    CTYPE_SURFACE,
    CTYPE_FUNCTION, /* a pointer to one */
    CTYPE_STRUCT,
    CTYPE_ARRAY, /* only as a field */
    CTYPE_NUMPY, /* strings, dates and whatever else has a meaning to NumPy alone */
} CTypeKind;

/* What a `T *` accepts. */
typedef struct {
    PyObject *spec;       /* the Pointee of _specs.py that the rest borrows from; may be NULL */
    PyObject *name;       /* T */
    PyArray_Descr *dtype; /* NULL for anything */
    PyObject *lanes;
    size_t alignment;
    bool is_const, any_byte;
    struct CType *element; /* T, if that is a pointer or a texture too; else NULL */
} Pointee;

enum { SPAN_MAX_RANK = 32 };

/* SpanSpec of _specs.py. */
typedef struct {
    enum { SPAN_FLAT, SPAN_RIGHT, SPAN_LEFT, SPAN_STRIDE } layout;
    int rank;
    ptrdiff_t extents[SPAN_MAX_RANK];
    struct CType *pointer;
    Scalar index;
    size_t pointer_offset, extents_offset, strides_offset;
} SpanType;

typedef struct CType {
    CTypeKind kind;
    /* For eight bytes whose declaration leaves open what they are. */
    bool may_be_pointer, may_be_texture;
    bool warns_of_address; /* it may be a pointer, though it is declared as something else */
    bool has_padding, has_inner_structs;
    bool is_vector; /* a struct like float4 */
    bool is_tensor_map;
    size_t size;
    /* A reference to the last dtype that was found to be this struct, or this pointer's T. It is
     * compared with a dtype that the reader holds, and never followed. */
    _Atomic(PyArray_Descr *) accepted;
    Pointee pointee; /* anything, unless it is a pointer or a slice */
    Scalar scalar;
    PyArray_Descr *dtype; /* NULL for a parameter that has none in its ParamSpec */

    struct Field *fields; /* of a struct, with a tuple of their names */
    PyObject *names;
    size_t field_count;

    struct CType *element; /* of an array; never an array itself */
    ptrdiff_t *shape;
    int ndim;

    /* What it takes beside what its kind does. */
    Form form;
    struct CType *members; /* a struct, which may have bit-fields and fields that overlap */
    PyObject *enumerators; /* a dict, borrowed from `dtype` */
    SpanType *span;
} CType;

typedef struct Field {
    PyObject *name; /* interned if it can be, so that a dict finds it by its address */
    size_t offset;
    unsigned shift, bits; /* of a bit-field */
    CType type;
} Field;

/* After either, also on failure, the type must be cleared. `spec` is a ParamSpec of _specs.py. */
int ctype_from_dtype(CType *type, PyArray_Descr *dtype);
int ctype_from_parameter(CType *type, PyObject *spec);
void ctype_clear(CType *type);

/* How many last axes of a plain array make one value: the lanes of a vector, or the elements of a
 * std::array. */
int ctype_inner_axes(const CType *type);

/* A pointer, function, texture or surface by its declaration. */
static inline bool ctype_is_handle(const CType *type)
{
    return type->kind == CTYPE_POINTER || type->kind == CTYPE_TEXTURE ||
           type->kind == CTYPE_SURFACE || type->kind == CTYPE_FUNCTION;
}

/* Also where only its size is known, or it is declared as bytes, as CUTLASS does for NVRTC. */
static inline bool ctype_takes_tensor_map(const CType *type)
{
    const CType *only = type->field_count == 1 ? type->fields[0].type.element : NULL;
    bool is_bytes = type->kind == CTYPE_OPAQUE || (only && only->size == 1);
    return type->is_tensor_map || (type->size == TENSOR_MAP_BYTES && is_bytes && !type->form);
}

static inline bool ctype_has_accepted(const CType *type, const PyArray_Descr *dtype)
{
    return atomic_load_explicit(&type->accepted, memory_order_relaxed) == dtype;
}

void ctype_accept(const CType *type, PyArray_Descr *dtype);

#endif
