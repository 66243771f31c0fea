#include "python/types/buffer_create.h"

#include "python/arguments/contents.h"
#include "python/interop/foreign_import.h"
#include "python/keywords.h"
#include "python/types/buffer_read.h"
#include "python/types/buffer_views.h"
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

typedef enum { ORDER_C, ORDER_F } Order;

/* An Order, or -1. */
static int parse_order(PyObject *order)
{
    static const char *const NAMES[] = {"C", "F", NULL};
    return unlikely(is_given(order)) ? parse_choice(order, "order", NAMES) : ORDER_C;
}

__attribute__((noinline)) static BufferObject *
column_major_over(LeaseObject *lease, Memory memory, PyArray_Descr *dtype, Layout layout)
{
    ptrdiff_t strides[LAYOUT_MAX_DIMS], stride = (ptrdiff_t)dtype_size(dtype);
    for (int axis = 0; axis < layout.ndim; axis++) {
        strides[axis] = stride;
        stride *= layout.shape[axis] ? layout.shape[axis] : 1;
    }
    layout.strides = strides;
    lease->is_column_major = true;
    return buffer_over(lease, memory, dtype, &layout);
}

static BufferObject *allocate_in_order(const Placement *placement, PyArray_Descr *dtype,
                                       const ptrdiff_t *shape, int ndim, Order order)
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
    return unlikely(order == ORDER_F) ? column_major_over(lease, placement->memory, dtype, layout)
                                      : buffer_over(lease, placement->memory, dtype, &layout);
}

BufferObject *buffer_allocate(const Placement *placement, PyArray_Descr *dtype,
                              const ptrdiff_t *shape, int ndim)
{
    return allocate_in_order(placement, dtype, shape, ndim, ORDER_C);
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

enum { FIRST, DTYPE, MEMORY, STREAM, ORDER, ARGUMENT_COUNT };

/* Takes `dtype` over, which is NULL if parsing it raised. */
static PyObject *create(PyObject *const *given, PyArray_Descr *dtype, const ptrdiff_t *shape,
                        int ndim, bool zeroed)
{
    Placement placement;
    BufferObject *buffer = NULL;
    int order = dtype ? parse_order(given[ORDER]) : -1;
    if (order >= 0 && placement_parse(&placement, given[MEMORY], given[STREAM]) == 0) {
        buffer = allocate_in_order(&placement, dtype, shape, ndim, (Order)order);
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
    static Keywords keywords = {"empty()", 2, 2,
                                .names = {"shape", "dtype", "memory", "stream", "order"}};
    return create_by_shape(&keywords, args, nargs, kwnames, false);
}

static PyObject *zeros(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                       PyObject *kwnames)
{
    static Keywords keywords = {"zeros()", 2, 2,
                                .names = {"shape", "dtype", "memory", "stream", "order"}};
    return create_by_shape(&keywords, args, nargs, kwnames, true);
}

static PyObject *empty_like(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                            PyObject *kwnames)
{
    static Keywords keywords = {"empty_like()", 1, 2,
                                .names = {"a", "dtype", "memory", "stream", "order"}};
    return create_alike(&keywords, args, nargs, kwnames, false);
}

static PyObject *zeros_like(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                            PyObject *kwnames)
{
    static Keywords keywords = {"zeros_like()", 1, 2,
                                .names = {"a", "dtype", "memory", "stream", "order"}};
    return create_alike(&keywords, args, nargs, kwnames, true);
}

/* Fills a new column-major buffer from a Buffer or a NumPy array. Their transposes are in C order,
 * which is the one that a plain copy serves. */
static int write_transposed(BufferObject *buffer, PyObject *array, Stream *stream)
{
    bool on_gpu = is_buffer(array);
    BufferObject *target = (BufferObject *)buffer_transposed((PyObject *)buffer, NULL);
    if (!target)
        return -1;
    PyObject *source =
        on_gpu ? buffer_transposed(array, NULL) : PyArray_Transpose((PyArrayObject *)array, NULL);
    int status = -1;
    if (source)
        status = on_gpu
                     ? write_gpu_array(target, (BufferObject *)source, stream, MATCH_SHAPE)
                     : write_host_array(target, (PyArrayObject *)source, NULL, stream, MATCH_SHAPE);
    Py_XDECREF(source);
    Py_DECREF(target);
    return status;
}

static BufferObject *duplicate(const Placement *placement, BufferObject *source, Order order)
{
    BufferObject *buffer = allocate_in_order(placement, source->dtype, source->layout.shape,
                                             source->layout.ndim, order);
    Stream *stream = stream_of(placement->stream);
    if (buffer && (order == ORDER_F ? write_transposed(buffer, (PyObject *)source, stream)
                                    : write_gpu_array(buffer, source, stream, MATCH_SHAPE)) < 0)
        Py_CLEAR(buffer);
    return buffer;
}

static BufferObject *upload(const Placement *placement, PyArrayObject *array,
                            const Targets *targets, Order order)
{
    PyArray_Descr *dtype = dtype_parse((PyObject *)PyArray_DESCR(array));
    if (!dtype)
        return NULL;
    BufferObject *buffer =
        allocate_in_order(placement, dtype, PyArray_DIMS(array), PyArray_NDIM(array), order);
    Py_DECREF(dtype);
    if (!buffer)
        return NULL;
    Stream *stream = stream_of(placement->stream);
    /* The offsets of targets count in the array's own C order. */
    int status = order == ORDER_F && !targets
                     ? write_transposed(buffer, (PyObject *)array, stream)
                     : write_host_array(buffer, array, targets, stream, MATCH_SHAPE);
    if (status < 0)
        Py_CLEAR(buffer);
    return buffer;
}

/* Returns 1 if it is left to the converter after all. */
static int upload_converting(BufferObject **buffer, const Placement *placement,
                             PyArrayObject *array, PyArray_Descr *dtype, Order order)
{
    ConvertedArray plan;
    int converts = plan_conversion(&plan, array, dtype, CONVERTS_LIKE_ASTYPE);
    if (converts <= 0)
        return converts < 0 ? -1 : 1;
    *buffer = allocate_in_order(placement, dtype, plan.layout.shape, plan.layout.ndim, order);
    if (!*buffer)
        return -1;
    Dimensions dimensions;
    PyObject *target =
        order == ORDER_F ? buffer_transposed((PyObject *)*buffer, NULL) : Py_NewRef(*buffer);
    if (order == ORDER_F) /* as in write_transposed */
        plan.layout = layout_transposed(&plan.layout, &dimensions);
    int status =
        target ? write_converting((BufferObject *)target, &plan, stream_of(placement->stream)) : -1;
    Py_XDECREF(target);
    if (status != 0)
        Py_CLEAR(*buffer);
    return status;
}

static BufferObject *from_host_value(const Placement *placement, PyObject *value, PyObject *dtype,
                                     Order order)
{
    BufferObject *buffer = NULL;
    if (is_given(dtype) && PyArray_CheckExact(value)) {
        PyArray_Descr *wanted = dtype_parse(dtype);
        int status =
            wanted ? upload_converting(&buffer, placement, (PyArrayObject *)value, wanted, order)
                   : -1;
        Py_XDECREF(wanted);
        if (status <= 0)
            return buffer;
    }
    Converted converted;
    converted_init(&converted);
    PyArrayObject *array = initial_contents(&converted, value, dtype);
    buffer =
        array ? upload(placement, array, converted.targets.count ? &converted.targets : NULL, order)
              : NULL;
    Py_XDECREF(array);
    converted_clear(&converted);
    return buffer;
}

static BufferObject *from_gpu_array(const Placement *placement, BufferObject *source,
                                    PyObject *dtype, Order order)
{
    PyArray_Descr *wanted = dtype_parse(is_given(dtype) ? dtype : (PyObject *)source->dtype);
    if (!wanted)
        return NULL;
    bool same = dtypes_equal(wanted, source->dtype) && PyArray_EquivTypes(wanted, source->dtype);
    Py_DECREF(wanted);
    if (same)
        return duplicate(placement, source, order);
    if (source->untyped && refuse_untyped(source, "a conversion") < 0)
        return NULL;
    PyArrayObject *array = read_new_array(source, NULL);
    BufferObject *buffer =
        array ? from_host_value(placement, (PyObject *)array, dtype, order) : NULL;
    Py_XDECREF(array);
    return buffer;
}

static BufferObject *from_value(const Placement *placement, PyObject *value, PyObject *dtype,
                                Order order)
{
    BufferObject *source = NULL;
    if (as_gpu_array(value, &source) < 0)
        return NULL;
    BufferObject *buffer = source ? from_gpu_array(placement, source, dtype, order)
                                  : from_host_value(placement, value, dtype, order);
    Py_XDECREF(source);
    return buffer;
}

BufferObject *buffer_from_value(const Placement *placement, PyObject *value, PyObject *dtype)
{
    return from_value(placement, value, dtype, ORDER_C);
}

static PyObject *to_device(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames)
{
    static Keywords keywords = {"to_device()", 1, 2,
                                .names = {"array", "dtype", "memory", "stream", "order"}};
    PyObject *given[ARGUMENT_COUNT] = {0};
    Placement placement;
    int order =
        keywords_parse(&keywords, args, nargs, kwnames, given) < 0 ? -1 : parse_order(given[ORDER]);
    if (order < 0 || placement_parse(&placement, given[MEMORY], given[STREAM]) < 0)
        return NULL;
    BufferObject *buffer = from_value(&placement, given[FIRST], given[DTYPE], (Order)order);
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
    BufferObject *buffer = duplicate(&placement, self, ORDER_C);
    Py_XDECREF(placement.stream);
    return (PyObject *)buffer;
}

int buffer_create_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"to_device", METHOD(to_device), FASTCALL,
         "to_device(array, dtype=None, *, order='C', memory='device', stream=None)\n--\n\nA new "
         "contiguous Buffer with the elements of `array`, row-major or with order='F' "
         "column-major. An explicit dtype converts like astype."},
        {"empty", METHOD(empty), FASTCALL,
         "empty(shape, dtype, *, order='C', memory='device', stream=None)\n--\n\nA new Buffer with "
         "arbitrary contents, in 'device', 'pinned', 'managed' or 'ipc' memory."},
        {"zeros", METHOD(zeros), FASTCALL,
         "zeros(shape, dtype, *, order='C', memory='device', stream=None)\n--\n\nA new Buffer of "
         "zero bytes."},
        {"empty_like", METHOD(empty_like), FASTCALL,
         "empty_like(a, dtype=None, *, order='C', memory='device', stream=None)\n--\n\nempty() "
         "with the shape and dtype of a host or GPU array."},
        {"zeros_like", METHOD(zeros_like), FASTCALL,
         "zeros_like(a, dtype=None, *, order='C', memory='device', stream=None)\n--\n\nzeros() "
         "with the shape and dtype of a host or GPU array."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
