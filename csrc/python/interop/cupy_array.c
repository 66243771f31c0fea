#include "python/interop/cupy_array.h"

#include "python/glue.h"

/* What the glue gives for cupy.ndarray. */
enum { ARRAY_TYPE, GET_CURRENT_STREAM, DEFAULT_STREAM, ACCESS_COUNT };
static _Atomic(PyObject *) known_access;

static Name DATA = {.text = "data"}, PTR = {.text = "ptr"}, DTYPE = {.text = "dtype"},
            SHAPE = {.text = "shape"}, STRIDES = {.text = "strides"},
            CONTIGUOUS = {.text = "_c_contiguous"};

/* `*access` is borrowed, and NULL for any other type: a subclass may describe itself otherwise. */
static int find_access(PyTypeObject *type, PyObject **access)
{
    *access = known_access;
    if (*access && PyTuple_GET_ITEM(*access, ARRAY_TYPE) == (PyObject *)type)
        return 0;
    bool is_candidate = !*access && strcmp(type->tp_name, "ndarray") == 0;
    *access = NULL;
    PyObject *answer = is_candidate ? glue_array_access(type) : NULL;
    if (answer && PyTuple_GET_SIZE(answer) == ACCESS_COUNT)
        *access = publish_once(&known_access, Py_NewRef(answer));
    Py_XDECREF(answer);
    return is_candidate && !answer ? -1 : 0;
}

/* Takes `holder` over; passes NULL on. */
static int read_ptr(PyObject *holder, void **address)
{
    PyObject *number = get_attribute(holder, &PTR);
    *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    Py_XDECREF(holder);
    return !*address && PyErr_Occurred() ? -1 : 0;
}

static int read_axes(PyObject *object, Name *name, ptrdiff_t *values)
{
    PyObject *tuple = get_attribute(object, name);
    int ndim = tuple ? shape_parse(tuple, values) : -1;
    Py_XDECREF(tuple);
    return ndim;
}

static int read_layout(PyObject *object, ForeignArray *array)
{
    void *address;
    PyObject *contiguous = get_attribute(object, &CONTIGUOUS);
    if (!contiguous)
        return -1;
    array->has_strides = contiguous != Py_True;
    Py_DECREF(contiguous);
    if ((array->ndim = read_axes(object, &SHAPE, array->dimensions.shape)) < 0 ||
        (array->has_strides && read_axes(object, &STRIDES, array->dimensions.strides) < 0) ||
        read_ptr(get_attribute(object, &DATA), &address) < 0)
        return -1;
    bool is_empty = !layout_count(&(Layout){.ndim = array->ndim, .shape = array->dimensions.shape});
    array->address = is_empty ? 0 : (uintptr_t)address;
    return 0;
}

/* CuPy has a current stream on each device, and gives that of its current device unless told. */
static PyObject *current_stream(PyObject *access, const Device *device)
{
    PyObject *function = PyTuple_GET_ITEM(access, GET_CURRENT_STREAM);
    return runtime_device_count() == 1
               ? PyObject_CallNoArgs(function)
               : PyObject_CallFunction(function, "i", runtime_device_ordinal(device));
}

static int ask_for_stream(PyObject *access, Device *device, AskedStream *asked)
{
    void *handle;
    if (read_ptr(current_stream(access, device), &handle) < 0 ||
        (!handle && !(handle = PyLong_AsVoidPtr(PyTuple_GET_ITEM(access, DEFAULT_STREAM))) &&
         PyErr_Occurred()))
        return -1;
    *asked = (AskedStream){access, device, {handle, false}};
    return 0;
}

int cupy_describe(PyObject *object, AskedStream *asked, ForeignArray *array)
{
    PyObject *access;
    if (find_access(Py_TYPE(object), &access) < 0)
        return -1;
    PyObject *given = access ? get_attribute(object, &DTYPE) : NULL;
    if (!given)
        return access ? -1 : 0;
    const PyArray_Descr *dtype = PyArray_DescrCheck(given) ? (PyArray_Descr *)given : NULL;
    if (dtype && PyArray_ISNBO(dtype->byteorder) &&
        (dtype_is_number(dtype) ||
         (PyTypeNum_ISUSERDEF(dtype->type_num) && dtype_is_bfloat16(dtype))))
        array->dtype = PyArray_DescrFromType(dtype->type_num);
    Py_DECREF(given);
    if (!array->dtype)
        return 0;
    array->owner = Py_NewRef(object);
    if (read_layout(object, array) < 0 ||
        foreign_array_locate_or_refuse(array, &(Whereabouts){0}) < 0 ||
        ((asked->library != access || asked->device != array->device) &&
         ask_for_stream(access, array->device, asked) < 0))
        return -1;
    array->stream = asked->stream;
    return 1;
}
