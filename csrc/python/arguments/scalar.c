#include "python/arguments/scalar.h"

#include <math.h>

#include "base/rounding.h"
#include "python/arguments/dtypes.h"
#include "python/glue.h"

enum { MAX_SCALAR_BYTES = 2 * sizeof(long double) };

Rank dtype_rank(const PyArray_Descr *dtype)
{
    return dtype->kind == 'b'   ? RANK_BOOL
           : dtype->kind == 'f' ? RANK_REAL
           : dtype->kind == 'c' ? RANK_COMPLEX
                                : RANK_INTEGER;
}

Scalar scalar_of_either_sign(size_t size)
{
    unsigned long long all_ones = ~0ULL >> (64 - 8 * size);
    return (Scalar){SCALAR_INTEGER, RANK_INTEGER, size, -(long long)(all_ones >> 1) - 1,
                    all_ones,       NULL};
}

static int from_registered_dtype(Scalar *scalar, PyArray_Descr *dtype)
{
    PyObject *format = glue_number_format(dtype);
    int rank = 0;
    int found = !format ? -1 : format != Py_None;
    if (found > 0 && !PyArg_Parse(format, "(iLK)", &rank, &scalar->lowest, &scalar->highest))
        found = -1;
    Py_XDECREF(format);
    scalar->rank = (Rank)rank;
    size_t largest = rank <= RANK_INTEGER ? sizeof(long long) : MAX_SCALAR_BYTES;
    return found > 0 ? scalar->size <= largest : found;
}

static int describe(Scalar *scalar, PyArray_Descr *dtype)
{
    *scalar = (Scalar){SCALAR_NUMPY, RANK_REAL, dtype_size(dtype), 0, 0, NULL};
    if (!dtype_is_number(dtype)) {
        Form form = dtype_declaration(dtype).form;
        if (form_is_float8(form) && scalar->size == 1) {
            scalar->kind = form == FORM_E4M3 ? SCALAR_E4M3 : SCALAR_E5M2;
            return 1;
        }
        if (!dtype_is_bfloat16(dtype))
            return PyTypeNum_ISUSERDEF(dtype->type_num) ? from_registered_dtype(scalar, dtype) : 0;
        scalar->kind = SCALAR_BFLOAT16;
        return 1;
    }
    Rank rank = dtype_rank(dtype);
    if (rank <= RANK_INTEGER) {
        *scalar = scalar_of_either_sign(scalar->size);
        if (dtype->kind == 'i')
            scalar->highest >>= 1;
        else
            scalar->lowest = 0;
        if (rank == RANK_BOOL)
            scalar->highest = 1;
    } else if (dtype->type_num != NPY_LONGDOUBLE && dtype->type_num != NPY_CLONGDOUBLE)
        scalar->kind = rank == RANK_REAL ? SCALAR_FLOAT : SCALAR_COMPLEX;
    scalar->rank = rank;
    return 1;
}

int scalar_from_dtype(Scalar *scalar, PyArray_Descr *dtype)
{
    int found = describe(scalar, dtype);
    if (found <= 0 || scalar->kind != SCALAR_NUMPY)
        return found;
    scalar->sample = array_over(dtype, 0, NULL, NULL);
    return scalar->sample ? 1 : -1;
}

PyObject *scalar_range(const Scalar *scalar)
{
    if (scalar->rank <= RANK_INTEGER)
        return PyUnicode_FromFormat("%lld to %llu", scalar->lowest, scalar->highest);
    size_t part = scalar->kind == SCALAR_COMPLEX ? scalar->size / 2 : scalar->size;
    const char *largest = part == 8   ? "1.8e308"
                          : part == 1 ? (scalar->kind == SCALAR_E4M3 ? "448" : "57344")
                          : part == 2 && scalar->kind == SCALAR_FLOAT ? "65504"
                                                                      : "3.4e38";
    return PyUnicode_FromFormat("-%s to %s", largest, largest);
}

/* Rounding. A value that passes through a wider format is rounded to odd there: the last bit then
 * tells that something was lost, so the second rounding gives what a single one would. */

static inline uint32_t odd_float_bits(double value)
{
    float nearest = (float)value;
    return (bits_of_float(nearest) - (fabs((double)nearest) > fabs(value))) | (nearest != value);
}

/* `excess` has the sign of the exact value less `nearest`. */
static double odd_double(double nearest, int excess)
{
    uint64_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    return excess && bits % 2 == 0 ? nextafter(nearest, excess > 0 ? INFINITY : -INFINITY)
                                   : nearest;
}

/* Returns whether the value is too large. E4M3 has no infinity, so that becomes NaN. */
static bool store_float8(ScalarKind kind, double value, uint8_t *packed)
{
    const bool is_e4m3 = kind == SCALAR_E4M3;
    const int fraction_bits = is_e4m3 ? 3 : 2, least_exponent = is_e4m3 ? -6 : -14;
    const int not_a_number = is_e4m3 ? 0x7F : 0x7E, too_large = is_e4m3 ? 0x7F : 0x7C;
    int magnitude = isnan(value) ? not_a_number : too_large;
    if (fabs(value) < 0x1p17) {
        int exponent = fabs(value) < ldexp(1, least_exponent) ? least_exponent : ilogb(value);
        int steps = (int)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
        magnitude = Py_MIN(((exponent - least_exponent) << fraction_bits) + steps, too_large);
    }
    *packed = (uint8_t)(magnitude | (signbit(value) ? 0x80 : 0));
    return magnitude == too_large && !isnan(value);
}

/* Returns whether it stored an infinity. */
__attribute__((always_inline)) static inline bool store_real(ScalarKind kind, size_t size,
                                                             double value, void *packed)
{
    if (size == 8) {
        memcpy(packed, &value, 8);
        return isinf(value);
    }
    if (size == 4) {
        uint32_t bits =
            kind == SCALAR_ODD_FLOAT ? odd_float_bits(value) : bits_of_float((float)value);
        memcpy(packed, &bits, 4);
        return (bits & INT32_MAX) == FLOAT_INFINITY;
    }
    if (size == 1)
        return store_float8(kind, value, packed);
    uint32_t wide = odd_float_bits(value);
    uint32_t magnitude = kind == SCALAR_BFLOAT16 ? bfloat16_magnitude(wide & INT32_MAX)
                                                 : half_magnitude(wide & INT32_MAX);
    uint16_t bits = (uint16_t)(magnitude | (wide >> 16 & 0x8000));
    memcpy(packed, &bits, 2);
    return magnitude == (kind == SCALAR_BFLOAT16 ? BFLOAT16_INFINITY : HALF_INFINITY);
}

/* The first loop has no exit, so that it can be vectorised. */
__attribute__((always_inline)) static inline size_t
store_reals(ScalarKind kind, size_t size, const double *values, size_t count, char *packed)
{
    int any_infinite = 0;
    for (size_t i = 0; i < count; i++)
        any_infinite |= store_real(kind, size, values[i], packed + i * size);
    for (size_t i = 0; any_infinite && i < count; i++)
        if (store_real(kind, size, values[i], packed + i * size) && !isinf(values[i]))
            return i;
    return count;
}

size_t scalar_pack_doubles(const Scalar *scalar, const double *values, size_t count, void *packed)
{
    if (scalar->kind == SCALAR_FLOAT && scalar->size == 4)
        return store_reals(SCALAR_FLOAT, 4, values, count, packed);
    if (scalar->kind == SCALAR_BFLOAT16)
        return store_reals(SCALAR_BFLOAT16, 2, values, count, packed);
    return store_reals(scalar->kind, scalar->size, values, count, packed);
}

size_t scalar_pack_long_doubles(const Scalar *scalar, const long double *values, size_t count,
                                void *packed)
{
    size_t lost = count, size = scalar->size;
    for (size_t i = count; i-- > 0;) {
        double value = (double)values[i];
        if (size < 8)
            value = odd_double(value, (values[i] > value) - (values[i] < value));
        if (store_real(scalar->kind, size, value, (char *)packed + i * size) && !isinf(values[i]))
            lost = i;
    }
    return lost;
}

/* Python's numbers */

static inline ScalarOutcome pack_integer(const Scalar *scalar, long long number, void *packed)
{
    if (unlikely(number < scalar->lowest ||
                 (number > 0 && (unsigned long long)number > scalar->highest)))
        return SCALAR_OUT_OF_RANGE;
    if (scalar->size == 4) /* a known size saves a call */
        memcpy(packed, &number, 4);
    else if (scalar->size == 8)
        memcpy(packed, &number, 8);
    else if (scalar->size == 1)
        memcpy(packed, &number, 1);
    else
        memcpy(packed, &number, scalar->size);
    return SCALAR_PACKED;
}

static inline ScalarOutcome pack_long(const Scalar *scalar, PyObject *value, void *packed)
{
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (likely(!overflow))
        return pack_integer(scalar, number, packed);
    if (overflow < 0 || scalar->highest != ~0ULL)
        return SCALAR_OUT_OF_RANGE;
    unsigned long long bits = PyLong_AsUnsignedLongLong(value);
    if (bits == ~0ULL && PyErr_Occurred()) {
        PyErr_Clear();
        return SCALAR_OUT_OF_RANGE;
    }
    memcpy(packed, &bits, sizeof bits);
    return SCALAR_PACKED;
}

static inline ScalarOutcome pack_double(ScalarKind kind, size_t size, double value, void *packed)
{
    return store_real(kind, size, value, packed) && !isinf(value) ? SCALAR_OUT_OF_RANGE
                                                                  : SCALAR_PACKED;
}

static ScalarOutcome long_to_double(PyObject *value, bool to_odd, double *result)
{
    *result = PyLong_AsDouble(value);
    if (*result == -1 && PyErr_Occurred()) {
        PyErr_Clear();
        return SCALAR_OUT_OF_RANGE;
    }
    if (!to_odd || fabs(*result) < 0x1p53)
        return SCALAR_PACKED;
    PyObject *rounded = PyLong_FromDouble(*result);
    int above = rounded ? PyObject_RichCompareBool(value, rounded, Py_GT) : -1;
    int below = above == 0 ? PyObject_RichCompareBool(value, rounded, Py_LT) : 0;
    Py_XDECREF(rounded);
    *result = odd_double(*result, above - below);
    return above < 0 || below < 0 ? SCALAR_RAISED : SCALAR_PACKED;
}

/* A value that NumPy has to round only once. `parts` is what `number` stands for. */
static PyObject *value_for_numpy(const Scalar *scalar, PyObject *number, Py_complex parts)
{
    if (scalar->rank == RANK_REAL && scalar->size < sizeof(float)) {
        float odd;
        store_real(SCALAR_ODD_FLOAT, sizeof odd, parts.real, &odd);
        return PyFloat_FromDouble(odd);
    }
    if (PyArray_TYPE(scalar->sample) != NPY_CLONGDOUBLE || !PyLong_Check(number))
        return Py_NewRef(number);
    /* Any other way to a complex long double passes through a double. */
    PyObject *real = PyObject_CallOneArg((PyObject *)&PyLongDoubleArrType_Type, number);
    PyObject *value =
        real ? PyObject_CallOneArg((PyObject *)&PyCLongDoubleArrType_Type, real) : NULL;
    Py_XDECREF(real);
    return value;
}

static ScalarOutcome pack_by_numpy(const Scalar *scalar, PyObject *number, Py_complex parts,
                                   void *packed)
{
    PyObject *given = value_for_numpy(scalar, number, parts), *stored = NULL;
    _Alignas(max_align_t) char item[MAX_SCALAR_BYTES] = {0};
    if (given && PyArray_SETITEM(scalar->sample, item, given) == 0)
        stored = PyArray_GETITEM(scalar->sample, item);
    memcpy(packed, item, scalar->size);
    Py_complex kept = stored ? PyComplex_AsCComplex(stored) : parts;
    Py_XDECREF(stored);
    Py_XDECREF(given);
    if (PyErr_Occurred())
        return SCALAR_RAISED;
    return isfinite(parts.real) > isfinite(kept.real) || isfinite(parts.imag) > isfinite(kept.imag)
               ? SCALAR_OUT_OF_RANGE
               : SCALAR_PACKED;
}

/* Anything but an int, a float or a complex is of the wrong type. */
static ScalarOutcome pack_number(const Scalar *scalar, PyObject *number, void *packed)
{
    size_t part = scalar->rank == RANK_COMPLEX ? scalar->size / 2 : scalar->size;
    Py_complex parts = {0, 0};
    ScalarOutcome outcome = SCALAR_PACKED;
    if (PyLong_Check(number))
        outcome = scalar->rank <= RANK_INTEGER ? pack_long(scalar, number, packed)
                                               : long_to_double(number, part < 8, &parts.real);
    else if (scalar->rank >= RANK_REAL && PyFloat_Check(number))
        parts.real = PyFloat_AS_DOUBLE(number);
    else if (scalar->rank == RANK_COMPLEX && PyComplex_Check(number))
        parts = ((PyComplexObject *)number)->cval;
    else
        return SCALAR_WRONG_TYPE;
    if (outcome != SCALAR_PACKED || scalar->kind == SCALAR_INTEGER)
        return outcome;
    if (scalar->kind == SCALAR_NUMPY)
        return pack_by_numpy(scalar, number, parts, packed);
    outcome = pack_double(scalar->kind, part, parts.real, packed);
    return outcome == SCALAR_PACKED && scalar->kind == SCALAR_COMPLEX
               ? pack_double(scalar->kind, part, parts.imag, (char *)packed + part)
               : outcome;
}

static bool is_python_number(PyObject *value)
{
    return PyLong_Check(value) || PyFloat_Check(value) || PyComplex_Check(value);
}

/* The Python type that holds a NumPy scalar exactly; NULL for any other value. */
static PyTypeObject *python_type_of(PyObject *value)
{
    if (!PyArray_IsScalar(value, Generic) || PyArray_IsScalar(value, Timedelta))
        return NULL;
    if (PyArray_IsScalar(value, Integer) || PyArray_IsScalar(value, Bool))
        return &PyLong_Type;
    if (PyArray_IsScalar(value, Float) || PyArray_IsScalar(value, Half))
        return &PyFloat_Type;
    return PyArray_IsScalar(value, CFloat) ? &PyComplex_Type : NULL;
}

bool is_plain_number(PyObject *value)
{
    return is_python_number(value) || python_type_of(value);
}

__attribute__((noinline)) static ScalarOutcome pack_any(const Scalar *scalar, PyObject *value,
                                                        void *packed)
{
    /* A subclass of float may have a __float__ of its own. */
    bool is_own_float =
        PyFloat_Check(value) && !PyFloat_CheckExact(value) && !PyArray_IsScalar(value, Double);
    if (is_python_number(value) && !is_own_float)
        return pack_number(scalar, value, packed);
    PyTypeObject *type = is_own_float ? &PyFloat_Type : python_type_of(value);
    PyObject *number = !type                  ? glue_as_number(value)
                       : type == &PyLong_Type ? PyNumber_Long(value)
                                              : PyObject_CallOneArg((PyObject *)type, value);
    if (!number)
        return SCALAR_RAISED;
    ScalarOutcome outcome = pack_number(scalar, number, packed);
    Py_DECREF(number);
    return outcome;
}

/* Numbers that C reads by itself */

__attribute__((noinline)) static bool pack_narrow_real(const Scalar *scalar, double number,
                                                       void *packed)
{
    return scalar->rank == RANK_REAL && scalar->kind != SCALAR_NUMPY &&
           pack_double(scalar->kind, scalar->size, number, packed) == SCALAR_PACKED;
}

static inline bool pack_c_double(const Scalar *scalar, double number, void *packed)
{
    if (unlikely(scalar->kind != SCALAR_FLOAT || scalar->size < sizeof(float)))
        return pack_narrow_real(scalar, number, packed);
    return pack_double(SCALAR_FLOAT, scalar->size == 4 ? 4 : 8, number, packed) == SCALAR_PACKED;
}

static inline bool pack_c_integer(const Scalar *scalar, long long number, void *packed)
{
    if (likely(scalar->kind == SCALAR_INTEGER))
        return pack_integer(scalar, number, packed) == SCALAR_PACKED;
    return fabs((double)number) < 0x1p53 && pack_c_double(scalar, (double)number, packed);
}

/* clang-format off */
#define C_INTEGERS(X) \
    X(INT, Int, npy_int) X(LONG, Long, npy_long) X(UINT, UInt, npy_uint) \
    X(ULONG, ULong, npy_ulong) X(UBYTE, UByte, npy_ubyte) X(BYTE, Byte, npy_byte) \
    X(SHORT, Short, npy_short) X(USHORT, UShort, npy_ushort) X(LONGLONG, LongLong, npy_longlong)
/* clang-format on */

/* `element` is aligned, and of that type of NumPy's. */
static inline bool pack_element(const Scalar *scalar, int type, const void *element, void *packed)
{
#define CASE(NUMBER, Name, c_type)                                                                 \
    case NPY_##NUMBER:                                                                             \
        return pack_c_integer(scalar, (long long)*(const c_type *)element, packed);
    if (type == NPY_ULONG && *(const npy_ulong *)element > LLONG_MAX)
        return false;
    switch (type) {
        C_INTEGERS(CASE)
    case NPY_BOOL:
        return pack_c_integer(scalar, *(const npy_bool *)element != 0, packed);
    case NPY_FLOAT:
        if (scalar->kind == SCALAR_FLOAT && scalar->size == 4) /* a NaN keeps its bits */
            return memcpy(packed, element, 4);
        return pack_c_double(scalar, *(const float *)element, packed);
    default:
        return type == NPY_DOUBLE && pack_c_double(scalar, *(const double *)element, packed);
    }
#undef CASE
}

bool scalar_pack_elements(const Scalar *scalar, int type, const char *elements, size_t size,
                          size_t count, char *packed)
{
    if (type == NPY_DOUBLE && scalar->rank == RANK_REAL && scalar->kind != SCALAR_NUMPY)
        return scalar_pack_doubles(scalar, (const double *)elements, count, packed) == count;
    const Scalar own = *scalar; /* which the stores cannot change */
    for (size_t i = 0; i < count; i++)
        if (!pack_element(&own, type, elements + i * size, packed + i * own.size))
            return false;
    return true;
}

__attribute__((noinline)) static bool pack_less_usual(const Scalar *scalar, PyObject *value,
                                                      void *packed)
{
#define TRY(NUMBER, Name, c_type)                                                                  \
    if (Py_IS_TYPE(value, &Py##Name##ArrType_Type))                                                \
        return pack_element(scalar, NPY_##NUMBER, &PyArrayScalar_VAL(value, Name), packed);
    if (PyBool_Check(value))
        return pack_c_integer(scalar, value == Py_True, packed);
    TRY(FLOAT, Float, npy_float)
    TRY(DOUBLE, Double, npy_double)
    C_INTEGERS(TRY)
    TRY(BOOL, Bool, npy_bool)
    return false;
#undef TRY
}

__attribute__((always_inline)) inline bool scalar_pack_usual(const Scalar *scalar, PyObject *value,
                                                             void *packed)
{
    long long number;
    if (PyFloat_CheckExact(value))
        return pack_c_double(scalar, PyFloat_AS_DOUBLE(value), packed);
    return likely(read_small_int(value, &number)) ? pack_c_integer(scalar, number, packed)
                                                  : pack_less_usual(scalar, value, packed);
}

bool scalar_pack_items(const Scalar *scalar, PyObject *const *items, size_t count, char *packed)
{
    size_t i = 0;
    if (scalar->kind == SCALAR_FLOAT && scalar->size == sizeof(float))
        while (i < count && PyFloat_CheckExact(items[i]) &&
               !store_real(SCALAR_FLOAT, sizeof(float), PyFloat_AS_DOUBLE(items[i]),
                           packed + i * sizeof(float)))
            i++;
    while (i < count && scalar_pack_usual(scalar, items[i], packed + i * scalar->size))
        i++;
    return i == count;
}

__attribute__((always_inline)) inline ScalarOutcome scalar_pack(const Scalar *scalar,
                                                                PyObject *value, void *packed)
{
    return likely(scalar_pack_usual(scalar, value, packed)) ? SCALAR_PACKED
                                                            : pack_any(scalar, value, packed);
}
