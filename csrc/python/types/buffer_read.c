#include "python/types/buffer_read.h"

#include "python/arguments/contents.h"
#include "python/glue.h"
#include "python/interop/current_streams.h"
#include "python/interop/foreign_import.h"
#include "python/keywords.h"
#include "python/types/buffer_views.h"
#include "python/types/buffer_write.h"
#include "python/types/result_array.h"
#include "python/types/stream.h"

int claim_targets(BufferObject *source, PyObject **claim)
{
    View view;
    Lease *lease;
    *claim = NULL;
    if (buffer_open_view(source, &view) < 0 || checked(runtime_claim_targets(&view, &lease)) < 0)
        return -1;
    return lease && !(*claim = (PyObject *)lease_object_new(lease, false)) ? -1 : 0;
}

PyObject *keep_claim(BufferObject *source, PyObject *value, PyObject *claim)
{
    if (value && (claim || is_declared_handle(source->dtype)))
        value = glue_keep_targets(value, source->dtype, claim ? claim : Py_None);
    Py_XDECREF(claim);
    return value;
}

PyObject *buffer_holds_targets(PyObject *self, PyObject *Py_UNUSED(unused))
{
    PyObject *claim;
    if (claim_targets((BufferObject *)self, &claim) < 0)
        return NULL;
    PyObject *holds = PyBool_FromLong(claim != NULL);
    Py_XDECREF(claim);
    return holds;
}

PyObject *buffer_is_ready(PyObject *object, PyObject *Py_UNUSED(unused))
{
    BufferObject *self = (BufferObject *)object;
    if (refuse_during_capture("reading on the host") < 0 || buffer_check_open(self) < 0 ||
        note_current_streams(self->lease) < 0)
        return NULL;
    int is_ready = checked(runtime_can_read_at_once(self->lease->handle, self->memory));
    return is_ready < 0 ? NULL : PyBool_FromLong(is_ready);
}

/* As runtime_read. */
static int read_layout(BufferObject *source, const Layout *host, size_t swap,
                       const Conversion *conversion, PyObject *stream_argument)
{
    View view;
    StreamObject *stream;
    if (refuse_during_capture("reading on the host") < 0 ||
        choose_stream(stream_argument, source->lease->device, &stream) < 0)
        return -1;
    int status = buffer_open_view(source, &view) < 0 ? -1 : note_current_streams(source->lease);
    if (status == 0)
        status = checked(runtime_read(host, swap, conversion, &view, stream_of(stream)));
    Py_XDECREF(stream);
    return status;
}

int read_packed(BufferObject *source, void *packed, PyObject *stream_argument)
{
    ptrdiff_t count = (ptrdiff_t)layout_count(&source->layout),
              step = (ptrdiff_t)source->layout.itemsize;
    Layout host = {(uintptr_t)packed, source->layout.itemsize, 1, &count, &step};
    return read_layout(source, &host, 0, NULL, stream_argument);
}

/* `*claim` is due to keep_claim, also on failure. */
static PyArrayObject *read_claimed(BufferObject *source, PyObject *stream_argument,
                                   PyObject **claim)
{
    if (claim_targets(source, claim) < 0 || dtype_check_readable(source->dtype) < 0)
        return NULL;
    PyArrayObject *array = result_array_new(source->dtype, &source->layout);
    if (array && read_packed(source, PyArray_DATA(array), stream_argument) < 0)
        Py_CLEAR(array);
    return array;
}

PyArrayObject *read_new_array(BufferObject *source, PyObject *stream_argument)
{
    PyObject *claim, *array = (PyObject *)read_claimed(source, stream_argument, &claim);
    return (PyArrayObject *)keep_claim(source, array, claim);
}

PyObject *buffer_to_numpy(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                          PyObject *kwnames)
{
    static Keywords keywords = {.function = "to_numpy()", .names = {"stream"}};
    PyObject *stream[1] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, stream) < 0)
        return NULL;
    return (PyObject *)read_new_array((BufferObject *)self, stream[0]);
}

PyObject *buffer_bytes(PyObject *object, PyObject *Py_UNUSED(unused))
{
    BufferObject *self = (BufferObject *)object;
    PyObject *claim;
    if (claim_targets(self, &claim) < 0)
        return NULL;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)self->nbytes);
    if (bytes && read_packed(self, PyBytes_AS_STRING(bytes), NULL) < 0)
        Py_CLEAR(bytes);
    return keep_claim(self, bytes, claim);
}

static int check_destination(BufferObject *source, PyArrayObject *array)
{
    if (PyArray_ISWRITEABLE(array))
        return 0;
    return raise_about(buffer_subject(source), PyExc_ValueError,
                       "the destination is read-only; copy to a writable array or a bytearray");
}

/* In a view of some fields of an array, what looks like padding is the other fields. */
static bool may_hide_fields(PyArrayObject *array)
{
    PyObject *base = PyArray_BASE(array);
    return PyDataType_HASFIELDS(PyArray_DESCR(array)) && base && PyArray_Check(base) &&
           PyArray_DESCR((PyArrayObject *)base) != PyArray_DESCR(array);
}

__attribute__((noinline)) static int read_other_dtype(BufferObject *source, PyArrayObject *array,
                                                      PyObject *stream)
{
    ConvertedArray plan;
    bool converts = plan_conversion(&plan, array, source->dtype, CONVERTS_DOWNLOAD) > 0 &&
                    layout_count(&plan.layout) == layout_count(&source->layout);
    int status =
        converts ? read_layout(source, &plan.layout, plan.swap, &plan.conversion, stream) : 1;
    if (status <= 0)
        return status;
    PyArrayObject *snapshot = result_array_new(source->dtype, &source->layout);
    status = snapshot ? read_packed(source, PyArray_DATA(snapshot), stream) : -1;
    if (status == 0)
        status = convert_into(array, snapshot, buffer_subject(source));
    Py_XDECREF(snapshot);
    return status;
}

static int read_into_array(BufferObject *source, PyArrayObject *array, PyObject *stream)
{
    Dimensions dimensions;
    size_t swap;
    bool matches = dtype_matches_host(source->dtype, PyArray_DESCR(array), &swap);
    Layout host = array_layout(array, &dimensions);
    if (source->untyped && !matches)
        return refuse_untyped(source, PyArray_DESCR(array)->typeobj->tp_name);
    if (check_destination(source, array) < 0 || check_shapes_match(source, &host) < 0)
        return -1;
    return matches && !may_hide_fields(array) ? read_layout(source, &host, swap, NULL, stream)
                                              : read_other_dtype(source, array, stream);
}

static int read_into_bytes(BufferObject *source, PyArrayObject *bytes, PyObject *stream)
{
    if (check_destination(source, bytes) < 0 || check_raw_size(source, bytes) < 0)
        return -1;
    if (PyArray_IS_C_CONTIGUOUS(bytes))
        return read_packed(source, PyArray_DATA(bytes), stream);
    PyArrayObject *packed = (PyArrayObject *)PyArray_NewLikeArray(bytes, NPY_CORDER, NULL, 0);
    int status = packed ? read_packed(source, PyArray_DATA(packed), stream) : -1;
    if (status == 0)
        status = PyArray_CopyInto(bytes, packed);
    Py_XDECREF(packed);
    return status;
}

static int read_into(BufferObject *source, PyArrayObject *array, bool raw, PyObject *stream)
{
    PyObject *claim;
    if (claim_targets(source, &claim) < 0)
        return -1;
    int status = (raw ? read_into_bytes : read_into_array)(source, array, stream);
    PyObject *kept = keep_claim(source, status < 0 ? NULL : Py_NewRef(array), claim);
    Py_XDECREF(kept);
    return kept ? 0 : -1;
}

static int read_into_host_object(BufferObject *source, PyObject *destination, PyObject *stream)
{
    if (PyArray_CheckExact(destination))
        return read_into(source, (PyArrayObject *)destination, false, stream);
    PyArrayObject *array;
    if (as_raw_bytes(destination, &array) < 0)
        return -1;
    bool raw = array != NULL;
    if (!raw)
        array = glue_destination_array(destination, buffer_subject(source));
    int status = array ? read_into(source, array, raw, stream) : -1;
    Py_XDECREF(array);
    return status;
}

PyObject *buffer_copy_to(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                         PyObject *kwnames)
{
    static Keywords keywords = {"copy_to()", 1, 1, .names = {"dst", "stream"}};
    BufferObject *self = (BufferObject *)object, *target = NULL;
    PyObject *given[2] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0 || buffer_check_open(self) < 0 ||
        as_gpu_array(given[0], &target) < 0)
        return NULL;
    int status = target ? write_value(target, object, given[1], MATCH_SHAPE)
                        : read_into_host_object(self, given[0], given[1]);
    Py_XDECREF(target);
    return none_unless_failed(status);
}

/* Takes `array` over. Only a structured scalar has a base of itself, and a claim goes with that. */
static PyObject *element_of(PyArrayObject *array)
{
    PyObject *element = PyArray_ToScalar(PyArray_DATA(array), array);
    if (element && PyArray_IsScalar(element, Void) && !((PyVoidScalarObject *)element)->base)
        ((PyVoidScalarObject *)element)->base = Py_NewRef(array);
    Py_DECREF(array);
    return element;
}

PyObject *buffer_get_item(PyObject *self, PyObject *key)
{
    bool is_element;
    BufferObject *view = buffer_select((BufferObject *)self, key, &is_element);
    if (!view || !is_element)
        return (PyObject *)view;
    PyObject *claim;
    PyArrayObject *array = read_claimed(view, NULL, &claim);
    /* A structured scalar is a view of this copy, where a write would be lost. */
    if (array)
        PyArray_CLEARFLAGS(array, NPY_ARRAY_WRITEABLE);
    PyObject *element = keep_claim(view, array ? element_of(array) : NULL, claim);
    Py_DECREF(view);
    return element;
}

PyObject *buffer_get_row(PyObject *self, Py_ssize_t index)
{
    PyObject *key = PyLong_FromSsize_t(index);
    PyObject *row = key ? buffer_get_item(self, key) : NULL;
    Py_XDECREF(key);
    return row;
}

static PyObject *read_only_element(BufferObject *self, PyObject *error, PyObject **claim)
{
    *claim = NULL;
    if (self->nbytes == self->layout.itemsize)
        return (PyObject *)read_claimed(self, NULL, claim);
    if (buffer_check_open(self) == 0)
        raise_about(buffer_subject(self), error,
                    "only a buffer of one element is a scalar, and it has %zu; index it",
                    layout_count(&self->layout));
    return NULL;
}

/* One integer counts through the elements in C order. */
static BufferObject *select_flat(BufferObject *self, PyObject *key)
{
    ptrdiff_t count = (ptrdiff_t)layout_count(&self->layout),
              index = PyNumber_AsSsize_t(key, PyExc_IndexError);
    if (index == -1 && PyErr_Occurred())
        return NULL;
    if (index < -count || index >= count) {
        raise_about(buffer_subject(self), PyExc_IndexError,
                    "index %zd is out of bounds for size %zd", index, count);
        return NULL;
    }
    size_t offset = (size_t)(index < 0 ? index + count : index) * self->layout.itemsize;
    return buffer_derive(self, self->dtype,
                         &(Layout){.address = layout_address_at(&self->layout, offset)});
}

PyObject *buffer_item(PyObject *object, PyObject *args)
{
    BufferObject *self = (BufferObject *)object;
    PyObject *first = PyTuple_GET_SIZE(args) == 1 ? PyTuple_GET_ITEM(args, 0) : NULL;
    bool is_element;
    BufferObject *view = first && !PyTuple_Check(first)
                             ? select_flat(self, first)
                             : buffer_select(self, first ? first : args, &is_element);
    if (!view)
        return NULL;
    PyObject *claim, *array = read_only_element(view, PyExc_ValueError, &claim);
    PyObject *item =
        keep_claim(view, array ? PyObject_CallMethod(array, "item", NULL) : NULL, claim);
    Py_XDECREF(array);
    Py_DECREF(view);
    return item;
}

static PyObject *convert_element(PyObject *self, PyTypeObject *type, PyObject *error)
{
    PyObject *claim, *array = read_only_element((BufferObject *)self, error, &claim);
    Py_XDECREF(claim);
    PyObject *number = array ? PyObject_CallOneArg((PyObject *)type, array) : NULL;
    Py_XDECREF(array);
    return number;
}

PyObject *buffer_int(PyObject *self)
{
    return convert_element(self, &PyLong_Type, PyExc_TypeError);
}

PyObject *buffer_float(PyObject *self)
{
    return convert_element(self, &PyFloat_Type, PyExc_TypeError);
}

PyObject *buffer_complex(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return convert_element(self, &PyComplex_Type, PyExc_TypeError);
}

int buffer_bool(PyObject *self)
{
    PyObject *truth = convert_element(self, &PyBool_Type, PyExc_ValueError);
    int result = truth ? truth == Py_True : -1;
    Py_XDECREF(truth);
    return result;
}
