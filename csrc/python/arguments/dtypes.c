#include "python/arguments/dtypes.h"

#include "python/errors.h"
#include "python/glue.h"
#include "python/specs.h"

PyArray_Descr *dtype_parse(PyObject *object)
{
    if (object == Py_None) {
        PyErr_SetString(PyExc_TypeError, "a dtype is needed, such as 'float32', and got None");
        return NULL;
    }
    PyArray_Descr *dtype = NULL;
    if (PyArray_DescrCheck(object))
        dtype = (PyArray_Descr *)Py_NewRef(object);
    else if ((PyUnicode_CheckExact(object) || PyType_CheckExact(object)) &&
             !PyArray_DescrConverter(object, &dtype))
        PyErr_Clear();
    if (dtype && dtype_is_number(dtype) && PyArray_ISNBO(dtype->byteorder))
        return dtype;
    Py_XDECREF(dtype);
    return glue_as_dtype(object);
}

int dtype_check_native(PyObject *object)
{
    PyArray_Descr *dtype = NULL;
    if (!PyArray_DescrConverter(object, &dtype)) { /* another library's, or bfloat16 */
        PyErr_Clear();
        return 0;
    }
    PyArray_Descr *native = PyArray_DescrNewByteorder(dtype, NPY_NATIVE);
    int status = native ? 0 : -1;
    if (native && !dtypes_equal(native, dtype))
        status =
            raise_error(PyExc_ValueError, "buffers are in native byte order, and %R is not", dtype);
    Py_XDECREF(native);
    Py_DECREF(dtype);
    return status;
}

bool is_declared_handle(const PyArray_Descr *dtype)
{
    PyObject *metadata = PyDataType_METADATA(dtype);
    return metadata && PyDict_GetItemString(metadata, HANDLE_KEY);
}

bool identities_differ(const PyArray_Descr *a, const PyArray_Descr *b)
{
    PyObject *one = dtype_declaration(a).identity, *other = dtype_declaration(b).identity;
    return one && other && PyUnicode_Compare(one, other) != 0;
}

static bool same_field(PyObject *name, PyObject *fields, PyObject *other_fields)
{
    PyObject *one = PyDict_GetItem(fields, name), *other = PyDict_GetItem(other_fields, name);
    return one && other &&
           PyLong_AsLong(PyTuple_GET_ITEM(one, 1)) == PyLong_AsLong(PyTuple_GET_ITEM(other, 1)) &&
           dtypes_equal((PyArray_Descr *)PyTuple_GET_ITEM(one, 0),
                        (PyArray_Descr *)PyTuple_GET_ITEM(other, 0));
}

static bool same_fields(PyArray_Descr *a, PyArray_Descr *b)
{
    /* Assigning to a dtype's names replaces both of these. */
    PyObject *names = Py_NewRef(PyDataType_NAMES(a)), *fields = Py_NewRef(PyDataType_FIELDS(a));
    PyObject *other_names = Py_NewRef(PyDataType_NAMES(b)),
             *other_fields = Py_NewRef(PyDataType_FIELDS(b));
    bool same = dtype_size(a) == dtype_size(b) && a->type_num == b->type_num &&
                PyTuple_GET_SIZE(names) == PyTuple_GET_SIZE(other_names);
    for (Py_ssize_t i = 0; same && i < PyTuple_GET_SIZE(names); i++)
        same =
            PyUnicode_Compare(PyTuple_GET_ITEM(names, i), PyTuple_GET_ITEM(other_names, i)) == 0 &&
            same_field(PyTuple_GET_ITEM(names, i), fields, other_fields);
    Py_DECREF(names);
    Py_DECREF(fields);
    Py_DECREF(other_names);
    Py_DECREF(other_fields);
    return same;
}

static bool is_registered_as(const PyArray_Descr *dtype, const char *name, size_t size)
{
    const char *own = dtype->typeobj->tp_name, *dot = strrchr(own, '.');
    return PyTypeNum_ISUSERDEF(dtype->type_num) && dtype_size(dtype) == size &&
           strcmp(dot ? dot + 1 : own, name) == 0;
}

/* CUDA's struct around the bits, and the dtype that a package registers for that format. */
static bool is_same_float8(const PyArray_Descr *declared, const PyArray_Descr *registered)
{
    Form form = dtype_declaration(declared).form;
    return form_is_float8(form) &&
           is_registered_as(registered, form == FORM_E4M3 ? "float8_e4m3fn" : "float8_e5m2", 1);
}

bool dtypes_equal_slowly(PyArray_Descr *a, PyArray_Descr *b)
{
    if (identities_differ(a, b))
        return false;
    if (is_same_float8(a, b) || is_same_float8(b, a))
        return true;
    if (PyDataType_HASFIELDS(a) && PyDataType_HASFIELDS(b))
        return same_fields(a, b);
    if (!PyDataType_HASSUBARRAY(a) || !PyDataType_HASSUBARRAY(b))
        return PyArray_EquivTypes(a, b);
    const PyArray_ArrayDescr *one = PyDataType_SUBARRAY(a), *other = PyDataType_SUBARRAY(b);
    return PyObject_RichCompareBool(one->shape, other->shape, Py_EQ) == 1 &&
           dtypes_equal(one->base, other->base);
}

bool dtype_matches_host(PyArray_Descr *native, PyArray_Descr *host, size_t *swap)
{
    *swap = 0;
    if (!dtype_is_number(native) || !dtype_is_number(host))
        return dtypes_equal(native, host);
    if (!PyArray_ISNBO(host->byteorder))
        *swap = dtype_size(host) / (host->kind == 'c' ? 2 : 1);
    return native->kind == host->kind && dtype_size(native) == dtype_size(host) && *swap <= 8 &&
           (dtype_size(host) != sizeof(void *) || !identities_differ(native, host));
}

static bool stands_in_for_bfloat16(const PyArray_Descr *dtype)
{
    if (!PyDataType_HASFIELDS(dtype) || dtype_size(dtype) != 2)
        return false;
    PyObject *names = PyDataType_NAMES(dtype);
    return PyTuple_GET_SIZE(names) == 1 &&
           PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "bfloat16") == 0;
}

bool dtype_is_bfloat16(const PyArray_Descr *dtype)
{
    return PyTypeNum_ISUSERDEF(dtype->type_num) ? is_registered_as(dtype, "bfloat16", 2)
                                                : stands_in_for_bfloat16(dtype);
}

int dtype_check_readable(PyArray_Descr *dtype)
{
    if (!stands_in_for_bfloat16(dtype))
        return 0;
    return raise_error(PyExc_TypeError,
                       "NumPy has no bfloat16: `pip install ml_dtypes` to read this "
                       "buffer, or read its bits through view('uint16')");
}

static int parse_length(PyObject *object, ptrdiff_t *length)
{
    long long small;
    if (likely(read_small_int(object, &small))) {
        *length = small;
        return 0;
    }
    if (PyBool_Check(object) || !PyIndex_Check(object))
        return raise_error(PyExc_TypeError, "a shape is made of integers, not of %s",
                           type_name(object));
    *length = PyNumber_AsSsize_t(object, PyExc_ValueError);
    return *length == -1 && PyErr_Occurred() ? -1 : 0;
}

int shape_parse(PyObject *object, ptrdiff_t *shape)
{
    bool is_scalar_array = PyArray_Check(object) && PyArray_NDIM((PyArrayObject *)object) == 0;
    if (PyLong_CheckExact(object) || is_scalar_array || !PySequence_Check(object))
        return parse_length(object, shape) < 0 ? -1 : 1;
    Py_ssize_t ndim = PySequence_Size(object);
    if (ndim > LAYOUT_MAX_DIMS)
        return raise_error(PyExc_ValueError, "a shape has at most %d dimensions, not %zd",
                           LAYOUT_MAX_DIMS, ndim);
    for (Py_ssize_t axis = 0; axis < ndim; axis++) {
        PyObject *item = PySequence_GetItem(object, axis);
        int status = item ? parse_length(item, &shape[axis]) : -1;
        Py_XDECREF(item);
        if (status < 0)
            return -1;
    }
    return (int)ndim;
}

__attribute__((cold, noinline)) static int refuse_shape(const ptrdiff_t *shape, int ndim,
                                                        const char *problem)
{
    PyObject *tuple = shape_tuple(shape, ndim);
    if (tuple)
        PyErr_Format(PyExc_ValueError, "the shape %R %s", tuple, problem);
    Py_XDECREF(tuple);
    return -1;
}

int shape_nbytes(const ptrdiff_t *shape, int ndim, size_t itemsize, size_t *nbytes)
{
    ptrdiff_t product = (ptrdiff_t)itemsize;
    bool empty = false;
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 0)
            return refuse_shape(shape, ndim, "has a negative length");
        empty |= shape[axis] == 0;
        if (shape[axis] && __builtin_mul_overflow(product, shape[axis], &product))
            return refuse_shape(shape, ndim, "is too big: its size in bytes overflows");
    }
    *nbytes = empty ? 0 : (size_t)product;
    return 0;
}

int shape_absorb_subarray(PyArray_Descr **dtype, ptrdiff_t *shape, ptrdiff_t *strides, int ndim)
{
    while (PyDataType_HASSUBARRAY(*dtype)) {
        const PyArray_ArrayDescr *subarray = PyDataType_SUBARRAY(*dtype);
        ptrdiff_t inner[LAYOUT_MAX_DIMS];
        int count = shape_parse(subarray->shape, inner);
        if (count < 0)
            return -1;
        if (ndim + count > LAYOUT_MAX_DIMS)
            return raise_error(PyExc_ValueError, "a shape has at most %d dimensions",
                               LAYOUT_MAX_DIMS);
        *dtype = subarray->base;
        memcpy(shape + ndim, inner, (size_t)count * sizeof *inner);
        if (strides)
            set_contiguous_strides(strides + ndim, inner, count, dtype_size(*dtype));
        ndim += count;
    }
    return ndim;
}

PyObject *shape_tuple(const ptrdiff_t *shape, int ndim)
{
    return PyArray_IntTupleFromIntp(ndim, shape);
}

PyArrayObject *array_over(PyArray_Descr *dtype, int ndim, const ptrdiff_t *shape, void *data)
{
    Py_INCREF(dtype);
    return (PyArrayObject *)PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, NULL, data,
                                                 data ? NPY_ARRAY_WRITEABLE : 0, NULL);
}

Layout array_layout(PyArrayObject *array, Dimensions *dimensions)
{
    int ndim = PyArray_NDIM(array);
    for (int axis = 0; axis < ndim; axis++) {
        dimensions->shape[axis] = PyArray_DIM(array, axis);
        dimensions->strides[axis] = PyArray_STRIDE(array, axis);
    }
    return (Layout){(uintptr_t)PyArray_DATA(array), (size_t)PyArray_ITEMSIZE(array), ndim,
                    dimensions->shape, dimensions->strides};
}
