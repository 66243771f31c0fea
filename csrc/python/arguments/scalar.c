#include "python/arguments/scalar.h"

#include <float.h>
#include <math.h>

#include "python/arguments/dtypes.h"
#include "python/glue.h"

bool scalar_has_size(ScalarKind kind, size_t size)
{
    switch (kind) {
    case SCALAR_FLOAT:
        return size == 2 || size == 4 || size == 8;
    case SCALAR_BFLOAT16:
        return size == 2;
    case SCALAR_COMPLEX:
        return size == 8 || size == 16;
    default:
        return size == 1 || size == 2 || size == 4 || size == 8;
    }
}

bool scalar_kind_of(const PyArray_Descr *dtype, ScalarKind *kind)
{
    if (!dtype_is_number(dtype))
        return false;
    *kind = dtype->kind == 'b'   ? SCALAR_BOOL
            : dtype->kind == 'i' ? SCALAR_SIGNED
            : dtype->kind == 'u' ? SCALAR_UNSIGNED
            : dtype->kind == 'f' ? SCALAR_FLOAT
                                 : SCALAR_COMPLEX;
    return scalar_has_size(*kind, dtype_size(dtype));
}

static void integer_range(ScalarKind kind, size_t size, long long *lowest,
                          unsigned long long *highest)
{
    unsigned long long all_ones = ~0ULL >> (64 - 8 * size);
    *lowest = kind == SCALAR_BOOL || kind == SCALAR_UNSIGNED ? 0 : -(long long)(all_ones >> 1) - 1;
    *highest = kind == SCALAR_BOOL ? 1 : kind == SCALAR_SIGNED ? all_ones >> 1 : all_ones;
}

PyObject *scalar_range(ScalarKind kind, size_t size)
{
    if (kind < SCALAR_FLOAT) {
        long long lowest;
        unsigned long long highest;
        integer_range(kind, size, &lowest, &highest);
        return PyUnicode_FromFormat("%lld to %llu", lowest, highest);
    }
    size_t part = kind == SCALAR_COMPLEX ? size / 2 : size;
    const char *largest = part == 8                           ? "1.8e308"
                          : part == 2 && kind == SCALAR_FLOAT ? "65504"
                                                              : "3.4e38";
    return PyUnicode_FromFormat("-%s to %s", largest, largest);
}

static ScalarOutcome pack_long(PyObject *value, ScalarKind kind, size_t size, void *packed)
{
    long long lowest;
    unsigned long long highest;
    integer_range(kind, size, &lowest, &highest);
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    unsigned long long bits =
        overflow > 0 ? PyLong_AsUnsignedLongLong(value) : (unsigned long long)number;
    if (overflow > 0 && bits == ~0ULL && PyErr_Occurred()) {
        PyErr_Clear();
        return SCALAR_OUT_OF_RANGE;
    }
    bool negative = !overflow && number < 0;
    if (overflow < 0 || (negative ? number < lowest : bits > highest))
        return SCALAR_OUT_OF_RANGE;
    if (size == 4) /* a known size saves a call */
        memcpy(packed, &bits, 4);
    else
        memcpy(packed, &bits, size);
    return SCALAR_PACKED;
}

static bool is_numpy_integer(PyObject *value)
{
    return PyArray_IsScalar(value, Bool) ||
           (PyArray_IsScalar(value, Integer) && !PyArray_IsScalar(value, Timedelta));
}

/* A new int, float or complex; None for anything else. */
static PyObject *as_python_number(PyObject *value)
{
    if (PyLong_Check(value) || PyFloat_Check(value) || PyComplex_Check(value))
        return Py_NewRef(value);
    if (is_numpy_integer(value))
        return PyNumber_Long(value);
    if (PyArray_IsScalar(value, Float) || PyArray_IsScalar(value, Half))
        return PyNumber_Float(value);
    return glue_as_number(value);
}

/* Rounds to nearest even in a 16-bit format; false if that gives infinity. */
static bool round_to_16_bits(double value, int fraction_bits, uint16_t *bits)
{
    int bias = (1 << (14 - fraction_bits)) - 1;
    unsigned infinity = 0x7FFFU >> fraction_bits << fraction_bits, magnitude = infinity;
    if (isnan(value))
        magnitude |= 1U << (fraction_bits - 1);
    else if (isfinite(value)) {
        int exponent = value == 0 || ilogb(value) < 1 - bias ? 1 - bias : ilogb(value);
        double significand = nearbyint(ldexp(fabs(value), fraction_bits - exponent));
        magnitude = ((unsigned)(exponent + bias - 1) << fraction_bits) + (unsigned)significand;
        if (magnitude >= infinity)
            return false;
    }
    *bits = (uint16_t)(magnitude | (signbit(value) ? 0x8000U : 0));
    return true;
}

static ScalarOutcome pack_double(double value, ScalarKind kind, size_t size, void *packed)
{
    if (size == 8)
        memcpy(packed, &value, 8);
    else if (size == 4) {
        float narrow = (float)value;
        if (isinf(narrow) && !isinf(value))
            return SCALAR_OUT_OF_RANGE;
        memcpy(packed, &narrow, 4);
    } else {
        uint16_t bits;
        if (!round_to_16_bits(value, kind == SCALAR_BFLOAT16 ? 7 : 10, &bits))
            return SCALAR_OUT_OF_RANGE;
        memcpy(packed, &bits, 2);
    }
    return SCALAR_PACKED;
}

/* For a narrower target it rounds to odd, so that the second rounding gives what a single one
 * would. */
static ScalarOutcome long_to_double(PyObject *value, bool narrows, double *result)
{
    *result = PyLong_AsDouble(value);
    if (*result == -1 && PyErr_Occurred()) {
        PyErr_Clear();
        return SCALAR_OUT_OF_RANGE;
    }
    uint64_t bits;
    memcpy(&bits, result, sizeof bits);
    if (!narrows || fabs(*result) < 0x1p53 || bits % 2)
        return SCALAR_PACKED;
    PyObject *rounded = PyLong_FromDouble(*result);
    int above = rounded ? PyObject_RichCompareBool(value, rounded, Py_GT) : -1;
    int below = above == 0 ? PyObject_RichCompareBool(value, rounded, Py_LT) : 0;
    Py_XDECREF(rounded);
    if (above > 0 || below > 0)
        *result = nextafter(*result, above ? INFINITY : -INFINITY);
    return above < 0 || below < 0 ? SCALAR_RAISED : SCALAR_PACKED;
}

static ScalarOutcome pack_real(PyObject *number, ScalarKind kind, size_t size, void *packed)
{
    if (PyFloat_Check(number))
        return pack_double(PyFloat_AS_DOUBLE(number), kind, size, packed);
    if (!PyLong_Check(number))
        return SCALAR_WRONG_TYPE;
    double value;
    ScalarOutcome outcome = long_to_double(number, size < 8, &value);
    return outcome == SCALAR_PACKED ? pack_double(value, kind, size, packed) : outcome;
}

static ScalarOutcome pack_number(PyObject *number, ScalarKind kind, size_t size, void *packed)
{
    if (kind < SCALAR_FLOAT)
        return PyLong_Check(number) ? pack_long(number, kind, size, packed) : SCALAR_WRONG_TYPE;
    if (kind != SCALAR_COMPLEX)
        return pack_real(number, kind, size, packed);
    size_t part = size / 2;
    Py_complex value =
        PyComplex_Check(number) ? ((PyComplexObject *)number)->cval : (Py_complex){0, 0};
    ScalarOutcome outcome = PyComplex_Check(number)
                                ? pack_double(value.real, SCALAR_FLOAT, part, packed)
                                : pack_real(number, SCALAR_FLOAT, part, packed);
    return outcome == SCALAR_PACKED
               ? pack_double(value.imag, SCALAR_FLOAT, part, (char *)packed + part)
               : outcome;
}

ScalarOutcome scalar_pack(PyObject *value, ScalarKind kind, size_t size, void *packed)
{
    if (PyLong_CheckExact(value) || PyFloat_CheckExact(value))
        return pack_number(value, kind, size, packed);
    if (Py_IS_TYPE(value, &PyFloatArrType_Type) && kind == SCALAR_FLOAT && size == 4) {
        memcpy(packed, &PyArrayScalar_VAL(value, Float), 4);
        return SCALAR_PACKED;
    }
    PyObject *number = as_python_number(value);
    if (!number)
        return SCALAR_RAISED;
    ScalarOutcome outcome = pack_number(number, kind, size, packed);
    Py_DECREF(number);
    return outcome;
}

bool scalar_pack_plain(PyObject *value, ScalarKind kind, size_t size, uint64_t *word)
{
    if (kind < SCALAR_FLOAT) {
        if (PyLong_CheckExact(value))
            return pack_long(value, kind, size, word) == SCALAR_PACKED;
        if (!Py_IS_TYPE(value, &PyIntArrType_Type) || kind != SCALAR_SIGNED || size != 4)
            return false;
        memcpy(word, &PyArrayScalar_VAL(value, Int), 4);
        return true;
    }
    if (kind != SCALAR_FLOAT || size < 4)
        return false;
    if (PyFloat_CheckExact(value))
        return pack_double(PyFloat_AS_DOUBLE(value), kind, size, word) == SCALAR_PACKED;
    if (!Py_IS_TYPE(value, &PyFloatArrType_Type) || size != 4)
        return false;
    memcpy(word, &PyArrayScalar_VAL(value, Float), 4);
    return true;
}

bool pack_plain_number(PyObject *value, PyArray_Descr *dtype, void *packed)
{
    ScalarKind kind;
    /* Metadata marks pointers, which take no bare integers. */
    return (PyLong_CheckExact(value) || PyFloat_CheckExact(value)) &&
           scalar_kind_of(dtype, &kind) && kind != SCALAR_BOOL && !PyDataType_METADATA(dtype) &&
           scalar_pack(value, kind, dtype_size(dtype), packed) == SCALAR_PACKED;
}
