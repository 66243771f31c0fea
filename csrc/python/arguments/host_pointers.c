#include "python/arguments/host_pointers.h"

#include "python/arguments/convert.h"
#include "python/arguments/spans.h"
#include "python/arguments/stored_pointers.h"
#include "python/arguments/uploads.h"
#include "python/glue.h"
#include "python/interop/host_tensor.h"

/* Each is compared with every other, for overlaps. */
enum { MAX_HOST_ARRAYS_IN_TABLE = 1024 };

static bool is_string_array(PyObject *value)
{
    return PyArray_CheckExact(value) && PyArray_TYPE((PyArrayObject *)value) == NPY_STRING;
}

/* Text gets a NUL at its end, unless the kernel may write it and it can be written. */
static int take_text(const HostPointer *pointer, PyObject *value, size_t *nbytes)
{
    bool is_const = pointer->type->pointee.is_const,
         is_terminated = is_const || PyBytes_Check(value);
    PyObject *text = is_string_array(value) ? PyArray_ToString((PyArrayObject *)value, NPY_CORDER)
                                            : Py_NewRef(value);
    PyArrayObject *array =
        !text ? NULL
        : is_terminated
            ? terminated_text(text)
            : (PyArrayObject *)PyArray_FromBuffer(text, PyArray_DescrFromType(NPY_UBYTE), -1, 0);
    Py_XDECREF(text);
    if (!array)
        return -1;
    *nbytes = (size_t)PyArray_NBYTES(array) - is_terminated;
    if (is_const)
        return host_argument_add_own(pointer, array);
    int status = host_argument_add(pointer, array);
    Py_DECREF(array);
    return status;
}

static int take_tensor(HostPointer pointer, PyObject *value, size_t *nbytes)
{
    PyArrayObject *view;
    int is_tensor = view_host_tensor(value, &view);
    if (is_tensor <= 0)
        return is_tensor;
    pointer.is_for_tensor = true;
    *nbytes = (size_t)PyArray_NBYTES(view);
    int status = host_argument_add(&pointer, view);
    Py_DECREF(view);
    return status < 0 ? -1 : 1;
}

/* 1 if `value` is an array or a text on the host, which will be uploaded; 0 if it is neither. */
static int take_host_array(const HostPointer *pointer, PyObject *value, size_t *nbytes)
{
    if (points_to_text(pointer->type) &&
        (PyBytes_Check(value) || PyByteArray_Check(value) ||
         (is_string_array(value) && pointer->type->pointee.is_const)))
        return take_text(pointer, value, nbytes) < 0 ? -1 : 1;
    if (!PyArray_Check(value))
        return take_tensor(*pointer, value, nbytes);
    *nbytes = (size_t)PyArray_NBYTES((PyArrayObject *)value);
    return host_argument_add(pointer, (PyArrayObject *)value) < 0 ? -1 : 1;
}

static int fill_table(const HostPointer *pointer, PyObject *items, uint64_t *table)
{
    Parameter *parameter = pointer->parameter;
    const CType *entry = parameter->type.pointee.element;
    size_t first_target = pointer->targets->count, host_count = 0, unused;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items); i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i);
        Place place = {.outer = &parameter->place, .item = i};
        int taken = entry->kind != CTYPE_POINTER
                        ? 0
                        : take_host_array(&(HostPointer){pointer->list, pointer->targets, parameter,
                                                         entry, &place, &table[i], false},
                                          item, &unused);
        if (taken < 0 ||
            (!taken && convert_argument(entry, item, &table[i], 0, pointer->targets, &place) < 0))
            return -1;
        if ((host_count += (size_t)taken) > MAX_HOST_ARRAYS_IN_TABLE)
            return refuse_at(&parameter->place, PyExc_ValueError,
                             "takes at most %d arrays from the host; upload each with to_device()",
                             MAX_HOST_ARRAYS_IN_TABLE);
    }
    for (size_t i = first_target; i < pointer->targets->count; i++)
        pointer->targets->items[i].offset = parameter->offset;
    return targets_check_reach(pointer->targets, pointer->targets->device);
}

/* For a `T **`. Its entries are arguments of the launch, so they choose and order its stream. */
static int take_table(const HostPointer *pointer, PyObject *value, size_t *nbytes)
{
    PyObject *items = PySequence_Tuple(value);
    if (!items)
        return -1;
    npy_intp count = PyTuple_GET_SIZE(items);
    PyArrayObject *table = (PyArrayObject *)PyArray_ZEROS(1, &count, NPY_UINT64, 0);
    *nbytes = (size_t)count * sizeof(uint64_t);
    int status = host_argument_add_own(pointer, table) < 0
                     ? -1
                     : fill_table(pointer, items, PyArray_DATA(table));
    Py_DECREF(items);
    return status;
}

int host_pointer_take(const HostPointer *pointer, PyObject *value, Span *span)
{
    Parameter *parameter = pointer->parameter;
    *span = (Span){0};
    if (value == Py_None)
        return 1;
    if (parameter->type.pointee.element && (PyList_Check(value) || PyTuple_Check(value)))
        return take_table(pointer, value, &span->nbytes) < 0 ? -1 : 1;
    int is_array = take_host_array(pointer, value, &span->nbytes);
    if (is_array)
        return is_array;
    if (parameter->type.kind == CTYPE_SLICE)
        return 0;
    PyObject *address = glue_raw_address(value);
    int taken = is_given(address);
    if (taken)
        span->address = (uintptr_t)PyLong_AsVoidPtr(address);
    Py_XDECREF(address);
    if (PyErr_Occurred() ||
        (taken && find_targets_in_value(pointer->targets, pointer->targets->count, &parameter->type,
                                        &span->address, parameter->offset, &parameter->place) < 0))
        return -1;
    return taken;
}

int host_span_take(const HostPointer *whole, PyObject *value)
{
    const CType *type = whole->type;
    char *slot = whole->slot;
    HostPointer inner = *whole;
    inner.type = type->span->pointer;
    inner.slot = slot + type->span->pointer_offset;
    PyArrayObject *array;
    if (points_to_text(inner.type) && (PyBytes_Check(value) || PyByteArray_Check(value)))
        array = (PyArrayObject *)PyArray_FromBuffer(value, PyArray_DescrFromType(NPY_UBYTE), -1, 0);
    else if (PyArray_Check(value) &&
             !dtypes_equal(PyArray_DESCR((PyArrayObject *)value), type->dtype))
        array = glue_plain_array((PyArrayObject *)value, place_text(inner.place));
    else if (view_host_tensor(value, &array) == 0)
        return 0;
    else
        inner.is_for_tensor = true;
    /* Another dtype is the mistake to report, though it upsets the shape too. */
    int status = array ? host_array_check(&inner, array) : -1;
    PyArrayObject *ordered = status == 0 ? span_take_host(type, array, inner.place, slot) : NULL;
    status = ordered ? host_argument_add_checked(&inner, ordered) : -1;
    Py_XDECREF(ordered);
    Py_XDECREF(array);
    return status < 0 ? -1 : 1;
}
