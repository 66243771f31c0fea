#include "python/types/buffer_create.h"

#include "python/arguments/contents.h"
#include "python/interop/foreign_import.h"
#include "python/keywords.h"
#include "python/types/buffer_read.h"
#include "python/types/buffer_write.h"
#include "python/types/scope.h"

int placement_parse(Placement *placement, PyObject *memory, PyObject *stream)
{
    int kind = memory ? parse_choice(memory, "memory", MEMORY_NAMES) : MEMORY_DEVICE;
    if (kind < 0 || refuse_during_capture("allocation") < 0)
        return -1;
    placement->memory = (Memory)kind;
    placement->device = scope_device();
    if (!placement->device || choose_stream(stream, placement->device, &placement->stream) < 0)
        return -1;
    if (placement->stream)
        placement->device = runtime_stream_device(placement->stream->stream);
    return 0;
}

static Lease *allocate_memory(const Placement *placement, size_t nbytes)
{
    Stream *stream = stream_of(placement->stream);
    Lease *lease = runtime_allocate(placement->device, stream, placement->memory, nbytes);
    if (lease || !runtime_has_leftovers())
        return lease;
    /* The arrays of other libraries that we have just let go of may free the memory. */
    checked(-1);
    if (!PyErr_ExceptionMatches(exception_for(FAIL_OUT_OF_MEMORY)))
        return NULL;
    PyErr_Clear();
    return runtime_allocate(placement->device, stream, placement->memory, nbytes);
}

BufferObject *buffer_allocate(const Placement *placement, PyArray_Descr *dtype,
                              const ptrdiff_t *shape, int ndim)
{
    ptrdiff_t whole_shape[LAYOUT_MAX_DIMS];
    for (int axis = 0; axis < ndim; axis++)
        whole_shape[axis] = shape[axis];
    size_t nbytes;
    ndim = shape_absorb_subarray(&dtype, whole_shape, NULL, ndim);
    if (ndim < 0 || shape_nbytes(whole_shape, ndim, dtype_size(dtype), &nbytes) < 0)
        return NULL;
    LeaseObject *lease = lease_object_new(allocate_memory(placement, nbytes), false);
    if (!lease)
        return NULL;
    Layout layout = {
        .address = runtime_lease_address(lease->handle), .ndim = ndim, .shape = whole_shape};
    return buffer_over(lease, placement->memory, dtype, &layout);
}

static int clear(BufferObject *buffer, Stream *stream)
{
    const ptrdiff_t length = (ptrdiff_t)buffer->nbytes, step = 1;
    View bytes = {
        buffer->lease->handle, buffer->memory, {buffer->layout.address, 1, 1, &length, &step}};
    if (buffer->memory != MEMORY_PINNED)
        return checked(
            runtime_fill(&bytes, &(Layout){.address = (uintptr_t) "", .itemsize = 1}, 0, stream));
    if (length)
        memset((void *)bytes.layout.address, 0, buffer->nbytes);
    return 0;
}

enum { FIRST, DTYPE, MEMORY, STREAM, ARGUMENT_COUNT };

/* Takes `dtype` over, which is NULL if parsing it raised. */
static PyObject *create(PyObject *const *given, PyArray_Descr *dtype, const ptrdiff_t *shape,
                        int ndim, bool zeroed)
{
    Placement placement;
    BufferObject *buffer = NULL;
    if (dtype && placement_parse(&placement, given[MEMORY], given[STREAM]) == 0) {
        buffer = buffer_allocate(&placement, dtype, shape, ndim);
        if (buffer && zeroed && clear(buffer, stream_of(placement.stream)) < 0)
            Py_CLEAR(buffer);
        Py_XDECREF(placement.stream);
    }
    Py_XDECREF(dtype);
    return (PyObject *)buffer;
}

static PyObject *create_by_shape(Keywords *keywords, PyObject *const *args, Py_ssize_t nargs,
                                 PyObject *kwnames, bool zeroed)
{
    PyObject *given[ARGUMENT_COUNT] = {0};
    ptrdiff_t shape[LAYOUT_MAX_DIMS];
    int ndim = keywords_parse(keywords, args, nargs, kwnames, given) < 0
                   ? -1
                   : shape_parse(given[FIRST], shape);
    return ndim < 0 ? NULL : create(given, dtype_parse(given[DTYPE]), shape, ndim, zeroed);
}

static PyObject *create_alike(Keywords *keywords, PyObject *const *args, Py_ssize_t nargs,
                              PyObject *kwnames, bool zeroed)
{
    PyObject *given[ARGUMENT_COUNT] = {0};
    BufferObject *buffer = NULL;
    if (keywords_parse(keywords, args, nargs, kwnames, given) < 0 ||
        as_gpu_array(given[FIRST], &buffer) < 0)
        return NULL;
    PyArrayObject *array = buffer ? NULL : as_host_array(given[FIRST]);
    if (!buffer && !array)
        return NULL;
    Dimensions dimensions;
    Layout layout = buffer ? buffer->layout : array_layout(array, &dimensions);
    PyObject *own_dtype = (PyObject *)(buffer ? buffer->dtype : PyArray_DESCR(array));
    PyArray_Descr *dtype = dtype_parse(is_given(given[DTYPE]) ? given[DTYPE] : own_dtype);
    PyObject *result = create(given, dtype, layout.shape, layout.ndim, zeroed);
    Py_XDECREF(buffer);
    Py_XDECREF(array);
    return result;
}

static PyObject *empty(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                       PyObject *kwnames)
{
    static Keywords keywords = {"empty()", 2, 2, .names = {"shape", "dtype", "memory", "stream"}};
    return create_by_shape(&keywords, args, nargs, kwnames, false);
}

static PyObject *zeros(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                       PyObject *kwnames)
{
    static Keywords keywords = {"zeros()", 2, 2, .names = {"shape", "dtype", "memory", "stream"}};
    return create_by_shape(&keywords, args, nargs, kwnames, true);
}

static PyObject *empty_like(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                            PyObject *kwnames)
{
    static Keywords keywords = {"empty_like()", 1, 2, .names = {"a", "dtype", "memory", "stream"}};
    return create_alike(&keywords, args, nargs, kwnames, false);
}

static PyObject *zeros_like(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                            PyObject *kwnames)
{
    static Keywords keywords = {"zeros_like()", 1, 2, .names = {"a", "dtype", "memory", "stream"}};
    return create_alike(&keywords, args, nargs, kwnames, true);
}

static BufferObject *duplicate(const Placement *placement, BufferObject *source)
{
    BufferObject *buffer =
        buffer_allocate(placement, source->dtype, source->layout.shape, source->layout.ndim);
    if (buffer && write_gpu_array(buffer, source, stream_of(placement->stream), MATCH_SHAPE) < 0)
        Py_CLEAR(buffer);
    return buffer;
}

static BufferObject *upload(const Placement *placement, PyArrayObject *array,
                            const Targets *targets)
{
    PyArray_Descr *dtype = dtype_parse((PyObject *)PyArray_DESCR(array));
    if (!dtype)
        return NULL;
    BufferObject *buffer =
        buffer_allocate(placement, dtype, PyArray_DIMS(array), PyArray_NDIM(array));
    Py_DECREF(dtype);
    if (buffer &&
        write_host_array(buffer, array, targets, stream_of(placement->stream), MATCH_SHAPE) < 0)
        Py_CLEAR(buffer);
    return buffer;
}

static BufferObject *from_host_value(const Placement *placement, PyObject *value, PyObject *dtype)
{
    Converted converted;
    converted_init(&converted);
    PyArrayObject *array = initial_contents(&converted, value, dtype);
    BufferObject *buffer =
        array ? upload(placement, array, converted.targets.count ? &converted.targets : NULL)
              : NULL;
    Py_XDECREF(array);
    converted_clear(&converted);
    return buffer;
}

static BufferObject *from_gpu_array(const Placement *placement, BufferObject *source,
                                    PyObject *dtype)
{
    PyArray_Descr *wanted = dtype_parse(is_given(dtype) ? dtype : (PyObject *)source->dtype);
    if (!wanted)
        return NULL;
    bool same = dtypes_equal(wanted, source->dtype);
    Py_DECREF(wanted);
    if (same)
        return duplicate(placement, source);
    if (source->untyped && refuse_untyped(source, "a conversion") < 0)
        return NULL;
    PyArrayObject *array = read_new_array(source, NULL);
    BufferObject *buffer = array ? from_host_value(placement, (PyObject *)array, dtype) : NULL;
    Py_XDECREF(array);
    return buffer;
}

BufferObject *buffer_from_value(const Placement *placement, PyObject *value, PyObject *dtype)
{
    BufferObject *source = NULL;
    if (as_gpu_array(value, &source) < 0)
        return NULL;
    BufferObject *buffer = source ? from_gpu_array(placement, source, dtype)
                                  : from_host_value(placement, value, dtype);
    Py_XDECREF(source);
    return buffer;
}

static PyObject *to_device(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames)
{
    static Keywords keywords = {"to_device()", 1, 2,
                                .names = {"array", "dtype", "memory", "stream"}};
    PyObject *given[ARGUMENT_COUNT] = {0};
    Placement placement;
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0 ||
        placement_parse(&placement, given[MEMORY], given[STREAM]) < 0)
        return NULL;
    BufferObject *buffer = buffer_from_value(&placement, given[FIRST], given[DTYPE]);
    Py_XDECREF(placement.stream);
    return (PyObject *)buffer;
}

PyObject *buffer_copy(PyObject *object, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static Keywords keywords = {.function = "copy()", .names = {"stream"}};
    BufferObject *self = (BufferObject *)object;
    PyObject *stream[1] = {0};
    Placement placement = {self->lease->device, NULL, self->memory};
    if (keywords_parse(&keywords, args, nargs, kwnames, stream) < 0 ||
        buffer_check_open(self) < 0 || refuse_during_capture("allocation") < 0 ||
        choose_stream(stream[0], placement.device, &placement.stream) < 0)
        return NULL;
    if (placement.stream)
        placement.device = runtime_stream_device(placement.stream->stream);
    BufferObject *buffer = duplicate(&placement, self);
    Py_XDECREF(placement.stream);
    return (PyObject *)buffer;
}

int buffer_create_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"to_device", METHOD(to_device), FASTCALL,
         "to_device(array, dtype=None, *, memory='device', stream=None)\n--\n\nA new C-contiguous "
         "Buffer with "
         "the elements of `array`. An explicit dtype converts like astype."},
        {"empty", METHOD(empty), FASTCALL,
         "empty(shape, dtype, *, memory='device', stream=None)\n--\n\nA new Buffer with arbitrary "
         "contents, in "
         "'device', 'pinned', 'managed' or 'ipc' memory."},
        {"zeros", METHOD(zeros), FASTCALL,
         "zeros(shape, dtype, *, memory='device', stream=None)\n--\n\nA new Buffer of zero bytes."},
        {"empty_like", METHOD(empty_like), FASTCALL,
         "empty_like(a, dtype=None, *, memory='device', stream=None)\n--\n\nempty() with the shape "
         "and dtype of "
         "a host or GPU array."},
        {"zeros_like", METHOD(zeros_like), FASTCALL,
         "zeros_like(a, dtype=None, *, memory='device', stream=None)\n--\n\nzeros() with the shape "
         "and dtype of "
         "a host or GPU array."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
