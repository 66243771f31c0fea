#include "python/arguments/arrays.h"

#include "python/arguments/dtypes.h"
#include "python/arguments/small_arrays.h"
#include "python/glue.h"
#include "python/runtime_calls.h"

/* Numbers. `to` and `from` have one shape throughout. */

static bool can_cast(PyArrayObject *from, PyArrayObject *to)
{
    return PyArray_CanCastTypeTo(PyArray_DESCR(from), PyArray_DESCR(to), NPY_SAFE_CASTING);
}

/* Takes `number` over; passes NULL on. */
static int refuse_range(const CType *type, PyObject *number, const Place *place)
{
    if (number)
        glue_refused(glue_refuse_range(place_text(place), type->dtype, number));
    Py_XDECREF(number);
    return -1;
}

static int check_extreme(const CType *type, PyObject *extreme, const Place *place)
{
    uint64_t unused;
    ScalarOutcome outcome = extreme ? scalar_pack(&type->scalar, extreme, &unused) : SCALAR_RAISED;
    if (outcome == SCALAR_OUT_OF_RANGE)
        return refuse_range(type, extreme, place);
    Py_XDECREF(extreme);
    return outcome == SCALAR_PACKED ? 0 : -1;
}

static int store_integers(const CType *type, PyArrayObject *to, PyArrayObject *from,
                          const Place *place)
{
    if (!can_cast(from, to) &&
        (check_extreme(type, PyArray_Min(from, NPY_RAVEL_AXIS, NULL), place) < 0 ||
         check_extreme(type, PyArray_Max(from, NPY_RAVEL_AXIS, NULL), place) < 0))
        return -1;
    return PyArray_CopyInto(to, from);
}

/* The type that holds the elements exactly on their way to `scalar`. */
static int wide_type(const Scalar *scalar, PyArrayObject *from)
{
    int own = PyArray_TYPE(from);
    bool is_long = own == NPY_LONGDOUBLE || own == NPY_CLONGDOUBLE ||
                   (PyTypeNum_ISINTEGER(own) && PyArray_ITEMSIZE(from) == 8);
    if (scalar->kind == SCALAR_COMPLEX)
        return is_long ? NPY_CLONGDOUBLE : NPY_CDOUBLE;
    return is_long ? NPY_LONGDOUBLE : NPY_DOUBLE;
}

/* `runs` is over (wide, scalar). Returns what round_into calls `*lost`. */
static ptrdiff_t round_runs(const Scalar *scalar, NpyIter *runs, NpyIter_IterNextFunc *next)
{
    size_t parts = scalar->kind == SCALAR_COMPLEX ? 2 : 1;
    size_t wide_size = dtype_size(NpyIter_GetDescrArray(runs)[0]) / parts;
    Scalar part = *scalar;
    if (parts == 2)
        part = (Scalar){.kind = SCALAR_FLOAT, .size = scalar->size / 2};
    char **data = NpyIter_GetDataPtrArray(runs);
    const npy_intp *length = NpyIter_GetInnerLoopSizePtr(runs);
    ptrdiff_t first_lost = -1, done = 0;
    do {
        size_t count = (size_t)*length * parts, lost;
        if (wide_size == sizeof(double))
            lost = scalar_pack_doubles(&part, (const double *)data[0], count, data[1]);
        else
            lost = scalar_pack_long_doubles(&part, (const long double *)data[0], count, data[1]);
        if (lost < count && first_lost < 0)
            first_lost = done + (ptrdiff_t)(lost / parts);
        done += *length;
    } while (next(runs));
    return first_lost;
}

/* `*lost` is the flat index of the first finite value that became infinite, or -1. */
static int round_into(const Scalar *scalar, PyArrayObject *to, PyArrayObject *from, ptrdiff_t *lost)
{
    const npy_uint32 plain = NPY_ITER_ALIGNED | NPY_ITER_CONTIG;
    PyArray_Descr *wide = PyArray_DescrFromType(wide_type(scalar, from));
    NpyIter *runs = NpyIter_MultiNew(
        2, (PyArrayObject *[]){from, to},
        NPY_ITER_EXTERNAL_LOOP | NPY_ITER_BUFFERED | NPY_ITER_GROWINNER, NPY_CORDER,
        NPY_UNSAFE_CASTING, (npy_uint32[]){NPY_ITER_READONLY | plain, NPY_ITER_WRITEONLY | plain},
        (PyArray_Descr *[]){wide, NULL});
    Py_DECREF(wide);
    NpyIter_IterNextFunc *next = runs ? NpyIter_GetIterNext(runs, NULL) : NULL;
    if (next) {
        bool is_long = PyArray_SIZE(to) > SMALL_COUNT && !NpyIter_IterationNeedsAPI(runs);
        PyThreadState *paused = is_long ? PyEval_SaveThread() : NULL;
        *lost = round_runs(scalar, runs, next);
        if (paused)
            PyEval_RestoreThread(paused);
    }
    return runs && NpyIter_Deallocate(runs) == NPY_SUCCEED && next && !PyErr_Occurred() ? 0 : -1;
}

/* What NumPy casts from is rounded to odd, where that saves it from rounding twice. */
static int round_by_numpy(const Scalar *scalar, PyArrayObject *to, PyArrayObject *from,
                          ptrdiff_t *lost)
{
    PyArrayObject *given = from;
    int status = 0;
    if (scalar->rank == RANK_REAL && scalar->size < sizeof(float) &&
        !PyArray_CanCastSafely(PyArray_TYPE(from), NPY_FLOAT)) {
        const Scalar odd = {.kind = SCALAR_ODD_FLOAT, .size = sizeof(float)};
        given = (PyArrayObject *)PyArray_SimpleNew(PyArray_NDIM(to), PyArray_DIMS(to), NPY_FLOAT);
        status = given ? round_into(&odd, given, from, lost) : -1;
    } else
        Py_INCREF(given);
    PyObject *index = status == 0 ? glue_cast_into(to, given) : NULL;
    Py_XDECREF(given);
    if (!index)
        return -1;
    *lost = PyLong_AsSsize_t(index);
    Py_DECREF(index);
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *flat_item(PyArrayObject *array, ptrdiff_t index)
{
    PyObject *flat = PyArray_IterNew((PyObject *)array);
    PyObject *key = flat ? PyLong_FromSsize_t(index) : NULL;
    PyObject *item = key ? PyObject_GetItem(flat, key) : NULL;
    Py_XDECREF(key);
    Py_XDECREF(flat);
    return item;
}

static int store_reals(const CType *type, PyArrayObject *to, PyArrayObject *from, bool checks,
                       const Place *place)
{
    const Scalar *scalar = &type->scalar;
    /* No integer overflows these, and C's own conversion rounds once. */
    if (dtype_rank(PyArray_DESCR(from)) <= RANK_INTEGER && scalar->kind != SCALAR_NUMPY &&
        scalar->size >= sizeof(float))
        return PyArray_CopyInto(to, from);
    ptrdiff_t lost = -1;
    bool is_numpys = scalar->kind == SCALAR_FLOAT || scalar->kind == SCALAR_COMPLEX;
    bool by_numpy = scalar->kind == SCALAR_NUMPY || (is_numpys && can_cast(from, to));
    if ((by_numpy ? round_by_numpy : round_into)(scalar, to, from, &lost) < 0)
        return -1;
    return checks && lost >= 0 ? refuse_range(type, flat_item(from, lost), place) : 0;
}

/* The same numbers in one of NumPy's own dtypes; any other array as it is. */
static PyArrayObject *widened(PyArrayObject *array)
{
    return dtype_is_number(PyArray_DESCR(array)) ? (PyArrayObject *)Py_NewRef(array)
                                                 : glue_widen(array);
}

static int refuse_kind(const CType *type, PyArrayObject *array, const Place *place)
{
    Py_ssize_t lanes = type->is_vector ? (Py_ssize_t)type->field_count : 0;
    return glue_refused(glue_refuse_array(place_text(place), type->dtype, lanes, array));
}

static int store_numbers(const CType *type, PyArrayObject *to, PyArrayObject *array,
                         const Place *place)
{
    PyArrayObject *from = widened(array);
    if (!from)
        return -1;
    int status = 0;
    if (!dtype_is_number(PyArray_DESCR(from)) ||
        dtype_rank(PyArray_DESCR(from)) > type->scalar.rank)
        status = refuse_kind(type, array, place);
    else if (PyArray_SIZE(to))
        status = type->scalar.rank <= RANK_INTEGER ? store_integers(type, to, from, place)
                                                   : store_reals(type, to, from, true, place);
    Py_DECREF(from);
    return status;
}

static PyArrayObject *astype(PyArrayObject *array, PyArray_Descr *dtype)
{
    bool wants_bits = PyTypeNum_ISINTEGER(dtype->type_num) && dtype_is_float8(PyArray_DESCR(array));
    if (wants_bits && dtype_size(dtype) > 1 &&
        warn_about(PyUnicode_FromString("the new buffer"),
                   "it gets the bits of the 8-bit floats; for their values convert them to float32 "
                   "first, and for the bits pass their field '__x'") < 0)
        return NULL;
    PyArrayObject *wide = wants_bits ? (PyArrayObject *)Py_NewRef(array) : widened(array);
    PyObject *cast = wide ? PyObject_CallMethod((PyObject *)wide, "astype", "(O)", dtype) : NULL;
    Py_XDECREF(wide);
    return (PyArrayObject *)glue_expect(cast, &PyArray_Type);
}

/* A struct, and those that stand for narrow floats, are more than astype() can make. */
static bool numpy_can_cast(const CType *type)
{
    return !PyDataType_HASFIELDS(type->dtype);
}

static int cast_elements(const CType *type, PyArrayObject *to, PyArrayObject *array,
                         const Place *place)
{
    bool is_real =
        dtype_is_number(PyArray_DESCR(array)) && dtype_rank(PyArray_DESCR(array)) <= RANK_REAL;
    PyArray_Descr *wide = PyArray_DescrFromType(NPY_DOUBLE);
    PyArrayObject *from = numpy_can_cast(type) ? astype(array, type->dtype)
                          : is_real            ? (PyArrayObject *)Py_NewRef(array)
                                               : astype(array, wide);
    Py_DECREF(wide);
    int status = from ? 0 : -1;
    if (from && PyArray_SIZE(to))
        status = numpy_can_cast(type) ? PyArray_CopyInto(to, from)
                                      : store_reals(type, to, from, false, place);
    Py_XDECREF(from);
    return status;
}

/* Everything else */

static bool has_last_axis(PyArrayObject *array, size_t length)
{
    return PyArray_NDIM(array) && (size_t)PyArray_DIM(array, PyArray_NDIM(array) - 1) == length;
}

static bool is_complex_pair(const CType *type, PyArrayObject *array)
{
    return type->field_count == 2 && PyArray_ISCOMPLEX(array);
}

static bool is_packed_record(const CType *type, PyArray_Descr *dtype)
{
    return dtype_is_bytes(dtype) && dtype_size(dtype) == type->size;
}

/* An 8-bit float is a number, but also the struct that it is. */
static bool goes_by_fields(const CType *type, PyArray_Descr *dtype)
{
    return dtype_is_struct(dtype) || (!type->is_vector && dtype_is_float8(dtype));
}

/* Whether it has the elements of std::arrays, and not such structs. */
static bool holds_elements(const CType *type, PyArrayObject *array)
{
    PyArray_Descr *dtype = PyArray_DESCR(array);
    return type->form == FORM_ARRAY && !is_packed_record(type, dtype) &&
           !(dtype_is_struct(dtype) &&
             PyDict_GetItem(PyDataType_FIELDS(dtype), type->fields[0].name));
}

static int container_axes(const CType *type, PyArrayObject *array, const Place *place)
{
    const CType *elements = &type->fields[0].type;
    int ndim = array_value_axes(elements->element, array, place);
    if (ndim < 0)
        return -1;
    return ndim >= elements->ndim ? ndim - elements->ndim
                                  : check_field_shape(elements, PyArray_DIMS(array), ndim, place);
}

int array_value_axes(const CType *type, PyArrayObject *array, const Place *place)
{
    PyArray_Descr *dtype = PyArray_DESCR(array);
    bool as_it_is = true, by_last_axis = false;
    if (holds_elements(type, array))
        return container_axes(type, array, place);
    if (type->kind == CTYPE_STRUCT) {
        as_it_is = goes_by_fields(type, dtype) || is_packed_record(type, dtype) ||
                   (type->is_vector && is_complex_pair(type, array));
        as_it_is &= !identities_differ(dtype, type->dtype);
        by_last_axis = type->is_vector && has_last_axis(array, type->field_count);
    } else if (type->kind == CTYPE_OPAQUE) {
        as_it_is = dtypes_equal(dtype, type->dtype);
        by_last_axis = dtype->type_num == NPY_UBYTE && has_last_axis(array, type->size);
    } else if (type->kind == CTYPE_NUMPY)
        as_it_is = dtype->kind == type->dtype->kind &&
                   PyArray_CanCastTypeTo(dtype, type->dtype, NPY_SAME_KIND_CASTING);
    else if (ctype_is_handle(type))
        as_it_is = dtype->kind == 'u' && dtype_size(dtype) == type->size &&
                   !identities_differ(dtype, type->dtype);
    else if (form_is_float8(type->form)) /* bytes may be meant as bits, as they are by pointer */
        as_it_is = !dtype_is_character(dtype);
    if (!as_it_is && !by_last_axis)
        return refuse_kind(type, array, place);
    return PyArray_NDIM(array) - !as_it_is;
}

int check_field_shape(const CType *type, const ptrdiff_t *shape, int ndim, const Place *place)
{
    bool fits = ndim == type->ndim;
    for (int axis = 0; fits && axis < ndim; axis++)
        fits = shape[axis] == type->shape[axis];
    if (!fits && ndim && type->ndim && (ndim == 1 || type->ndim == 1))
        fits = PyArray_OverflowMultiplyList(shape, ndim) ==
               PyArray_OverflowMultiplyList(type->shape, type->ndim);
    if (fits)
        return 0;
    PyObject *came = shape_tuple(shape, ndim);
    return came ? glue_refused(glue_refuse_shape(place_text(place), type->dtype, came)) : -1;
}

static int store(const CType *type, PyArrayObject *to, PyArrayObject *from, bool checks,
                 const Place *place);

/* A view of the part of each element that starts at `offset`. */
static PyArrayObject *column_of(PyArrayObject *array, PyArray_Descr *dtype, size_t offset)
{
    Py_INCREF(dtype);
    return (PyArrayObject *)PyArray_GetField(array, dtype, (int)offset);
}

/* `column` in the shape of `like`, with its axes from `kept` on after that. */
static PyArrayObject *reshaped(PyArrayObject *column, PyArrayObject *like, int kept)
{
    npy_intp shape[2 * LAYOUT_MAX_DIMS];
    int ndim = 0;
    for (; ndim < PyArray_NDIM(like); ndim++)
        shape[ndim] = PyArray_DIM(like, ndim);
    while (kept < PyArray_NDIM(column))
        shape[ndim++] = PyArray_DIM(column, kept++);
    return (PyArrayObject *)PyArray_Newshape(column, &(PyArray_Dims){shape, ndim}, NPY_CORDER);
}

/* Whether several of its elements make one value of the field, which no cast can do. */
static bool needs_gathering(const Field *field, const CType *element, PyArrayObject *column,
                            int outer)
{
    return holds_elements(element, column) ||
           (element->is_vector && !dtype_is_struct(PyArray_DESCR(column))) ||
           (element->kind == CTYPE_OPAQUE && PyArray_NDIM(column) > outer + field->type.ndim);
}

/* Takes `column` over; passes NULL on. Its first axes are those of `records`. */
static int store_field(const Field *field, PyArrayObject *records, PyObject *column, bool checks,
                       const Place *place)
{
    const CType *element = field->type.element ? field->type.element : &field->type;
    PyArrayObject *given = (PyArrayObject *)glue_expect(column, &PyArray_Type);
    PyArrayObject *to = NULL, *from = NULL;
    int outer = PyArray_NDIM(records);
    checks |= given && needs_gathering(field, element, given, outer);
    int ndim = !given ? -1 : checks ? array_value_axes(element, given, place) : PyArray_NDIM(given);
    if (ndim >= 0 && ndim < outer) /* the lanes would lie across the records */
        ndim = refuse_kind(element, given, place);
    if (ndim >= 0 &&
        check_field_shape(&field->type, PyArray_DIMS(given) + outer, ndim - outer, place) == 0)
        to = column_of(records, field->type.dtype, field->offset);
    if (to)
        from = reshaped(given, to, ndim);
    int status = from ? store(element, to, from, checks, place) : -1;
    Py_XDECREF(from);
    Py_XDECREF(to);
    Py_XDECREF(given);
    return status;
}

static int check_names(const CType *type, PyArray_Descr *dtype, const Place *place)
{
    PyObject *names =
        PyDataType_HASFIELDS(dtype) ? Py_NewRef(PyDataType_NAMES(dtype)) : PyTuple_New(0);
    PyObject *set = names ? PyFrozenSet_New(names) : NULL;
    int same = !set ? -1 : (size_t)PyTuple_GET_SIZE(names) == type->field_count;
    for (size_t i = 0; same > 0 && i < type->field_count; i++)
        same = PySet_Contains(set, type->fields[i].name);
    if (same == 0)
        glue_refused(glue_refuse_names(place_text(place), type->dtype, names));
    Py_XDECREF(set);
    Py_XDECREF(names);
    return same > 0 ? 0 : -1;
}

static int store_structs(const CType *type, PyArrayObject *to, PyArrayObject *from, bool checks,
                         const Place *place)
{
    int status = check_names(type, PyArray_DESCR(from), place);
    for (size_t i = 0; status == 0 && i < type->field_count; i++) {
        const Field *field = &type->fields[i];
        status = store_field(field, to, PyObject_GetItem((PyObject *)from, field->name), checks,
                             &(Place){.outer = place, .field = field->name});
    }
    return status;
}

static PyObject *lane_of(const CType *type, PyArrayObject *array, size_t index)
{
    if (is_complex_pair(type, array))
        return index ? PyObject_GetAttrString((PyObject *)array, "imag")
                     : PyObject_GetAttrString((PyObject *)array, "real");
    PyObject *key = Py_BuildValue("(On)", Py_Ellipsis, (Py_ssize_t)index);
    PyObject *lane = key ? PyObject_GetItem((PyObject *)array, key) : NULL;
    Py_XDECREF(key);
    return lane;
}

static int store_vectors(const CType *type, PyArrayObject *to, PyArrayObject *from,
                         const Place *place)
{
    int status = 0;
    for (size_t i = 0; status == 0 && i < type->field_count; i++)
        status = store_field(&type->fields[i], to, lane_of(type, from, i), true, place);
    return status;
}

static int store_bytes(const CType *type, PyArrayObject *to, PyArrayObject *from)
{
    PyArrayObject *packed = PyArray_GETCONTIGUOUS(from);
    PyArrayObject *elements =
        packed ? array_over(type->dtype, PyArray_NDIM(to), PyArray_DIMS(to), PyArray_DATA(packed))
               : NULL;
    int status = elements ? PyArray_CopyInto(to, elements) : -1;
    Py_XDECREF(elements);
    Py_XDECREF(packed);
    return status;
}

static int store_by_numpy(const CType *type, PyArrayObject *to, PyArrayObject *from,
                          const Place *place)
{
    if (PyArray_CopyInto(to, from) < 0)
        return -1;
    if (!PyArray_ISSTRING(to))
        return 0;
    PyObject *differs = PyObject_RichCompare((PyObject *)to, (PyObject *)from, Py_NE);
    PyArrayObject *cut = differs ? (PyArrayObject *)PyArray_FROM_O(differs) : NULL;
    npy_intp count = cut ? PyArray_CountNonzero(cut) : -1;
    Py_XDECREF(cut);
    Py_XDECREF(differs);
    if (count <= 0)
        return (int)count;
    return refuse_at(place, PyExc_ValueError, "holds %S, but got a longer string; shorten it",
                     type->dtype);
}

/* With `checks`, `from` has passed array_value_axes. The padding of `to` is left alone. */
static int store(const CType *type, PyArrayObject *to, PyArrayObject *from, bool checks,
                 const Place *place)
{
    if (holds_elements(type, from))
        return store_field(&type->fields[0], to, Py_NewRef(from), true, place);
    if (type->kind == CTYPE_STRUCT && is_packed_record(type, PyArray_DESCR(from)))
        return store_bytes(type, to, from);
    if (form_is_float8(type->form) && dtype_is_struct(PyArray_DESCR(from)))
        return store_structs(type->members, to, from, checks, place);
    if (type->kind == CTYPE_STRUCT)
        return checks && !goes_by_fields(type, PyArray_DESCR(from))
                   ? store_vectors(type, to, from, place)
                   : store_structs(type, to, from, checks, place);
    if (dtypes_equal(PyArray_DESCR(from), type->dtype))
        return type->size == 1 ? store_bytes(type, to, from) /* NumPy would cast an 8-bit float */
                               : PyArray_CopyInto(to, from);
    if (!checks)
        return cast_elements(type, to, from, place);
    if (type->kind == CTYPE_OPAQUE)
        return store_bytes(type, to, from);
    return type->kind == CTYPE_NUMPY ? store_by_numpy(type, to, from, place)
                                     : store_numbers(type, to, from, place);
}

int wait_for_array(PyArrayObject *array)
{
    Dimensions dimensions;
    Layout host = array_layout(array, &dimensions);
    return checked(runtime_wait_for_host(&host));
}

int array_pack(const CType *type, PyArrayObject *array, int ndim, void *packed, const Place *place)
{
    PyArrayObject *to = array_over(type->dtype, ndim, PyArray_DIMS(array), packed);
    if (!to)
        return -1;
    if (type->has_padding)
        memset(packed, 0, (size_t)PyArray_NBYTES(to));
    int status = store(type, to, array, true, place);
    Py_DECREF(to);
    return status;
}

PyArrayObject *array_cast(const CType *type, PyArrayObject *array, const Place *place)
{
    if (type->kind != CTYPE_STRUCT && dtypes_equal(PyArray_DESCR(array), type->dtype))
        return (PyArrayObject *)(type->size == 1 /* as above */
                                     ? PyArray_View(array, (PyArray_Descr *)Py_NewRef(type->dtype),
                                                    NULL)
                                     : Py_NewRef(array));
    if (numpy_can_cast(type))
        return astype(array, type->dtype);
    Py_INCREF(type->dtype);
    PyArrayObject *to =
        (PyArrayObject *)PyArray_Zeros(PyArray_NDIM(array), PyArray_DIMS(array), type->dtype, 0);
    if (to && store(type, to, array, false, place) < 0)
        Py_CLEAR(to);
    return to;
}
