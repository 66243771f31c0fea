#include "python/types/buffer_write.h"

#include "python/arguments/convert.h"
#include "python/arguments/entries.h"
#include "python/arguments/stored_pointers.h"
#include "python/frames.h"
#include "python/glue.h"
#include "python/interop/current_streams.h"
#include "python/interop/foreign_import.h"
#include "python/keywords.h"
#include "python/specs.h"
#include "python/types/buffer_views.h"
#include "python/types/stream.h"

static bool same_shape(const Layout *a, const Layout *b)
{
    bool same = a->ndim == b->ndim;
    for (int axis = 0; same && axis < a->ndim; axis++)
        same = a->shape[axis] == b->shape[axis];
    return same;
}

static int refuse_shape(BufferObject *buffer, const Layout *other, const char *way_out)
{
    PyObject *own = shape_tuple(buffer->layout.shape, buffer->layout.ndim);
    PyObject *came = own ? shape_tuple(other->shape, other->ndim) : NULL;
    if (came)
        raise_about(buffer_subject(buffer), PyExc_ValueError,
                    "its shape is %R, and the other side's is %R; %s", own, came, way_out);
    Py_XDECREF(own);
    Py_XDECREF(came);
    return -1;
}

static bool shapes_match(const Layout *a, const Layout *b)
{
    return same_shape(a, b) ||
           ((a->ndim <= 1 || b->ndim <= 1) && layout_count(a) == layout_count(b));
}

int check_shapes_match(BufferObject *buffer, const Layout *other)
{
    if (shapes_match(&buffer->layout, other))
        return 0;
    return refuse_shape(
        buffer, other,
        "a copy does not broadcast: slice or reshape one side, or assign with [...] =");
}

/* Gives a 1-D or 0-D layout another shape of as many elements. */
static void unravel(Layout *flat, const Layout *like, ptrdiff_t *strides)
{
    set_contiguous_strides(strides, like->shape, like->ndim, 1);
    for (int axis = 0; axis < like->ndim; axis++)
        strides[axis] *= flat->ndim ? flat->strides[0] : 0;
    *flat = (Layout){flat->address, flat->itemsize, like->ndim, like->shape, strides};
}

static int broadcast(BufferObject *target, Layout *source, ptrdiff_t *strides)
{
    const Layout *like = &target->layout;
    int extra = source->ndim - like->ndim;
    bool fits = true;
    for (int axis = 0; axis < extra; axis++)
        fits &= source->shape[axis] == 1;
    for (int axis = 0; axis < like->ndim; axis++) {
        ptrdiff_t length = axis + extra < 0 ? 1 : source->shape[axis + extra];
        fits &= length == 1 || length == like->shape[axis];
        strides[axis] = length == 1 ? 0 : source->strides[axis + extra];
    }
    if (!fits)
        return refuse_shape(target, source, "that does not broadcast");
    *source = (Layout){source->address, source->itemsize, like->ndim, like->shape, strides};
    return 0;
}

/* Brings `to`, which starts as the target's layout, and `from` to one shape. */
static int align_shapes(BufferObject *target, Layout *to, Layout *from, ShapeRule rule,
                        ptrdiff_t *strides)
{
    if (rule == ONE_VALUE && layout_count(from) != 1)
        return refuse_shape(target, from, "fill() takes one value: use copy_from()");
    if (rule != MATCH_SHAPE)
        return broadcast(target, from, strides);
    if (check_shapes_match(target, from) < 0)
        return -1;
    if (same_shape(to, from))
        return 0;
    if (from->ndim <= 1)
        unravel(from, to, strides);
    else
        unravel(to, from, strides);
    return 0;
}

/* Arrays that share pinned or managed memory cannot wait, so work that nobody ordered is finished
 * now. */
static int settle_host_memory(const View *target, Memory other, const Stream *stream)
{
    if (stream || runtime_is_recording(NULL) ||
        !(memory_is_host_visible(target->memory) || memory_is_host_visible(other)))
        return 0;
    return checked(runtime_lease_wait(target->lease));
}

static int write_view(BufferObject *target, View *from, Stream *stream, ShapeRule rule)
{
    View to;
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    if (buffer_open_view(target, &to) < 0)
        return -1;
    int status = align_shapes(target, &to.layout, &from->layout, rule, strides);
    if (status == 0)
        status = checked(runtime_copy(&to, from, stream));
    if (status == 0)
        status = settle_host_memory(&to, from->memory, stream);
    return status;
}

int refuse_untyped(BufferObject *buffer, const char *came)
{
    return raise_about(
        buffer_subject(buffer), PyExc_TypeError,
        "its image has no types, so it takes only bytes or uint8 arrays, not %s; give it a type "
        "with get_global(%R, dtype)",
        came, PyTuple_GET_ITEM(buffer->variable, VARIABLE_NAME));
}

static PyObject *subject_of(void *buffer)
{
    return buffer_subject(buffer);
}

static int refuse_dtype(BufferObject *target, const BufferObject *source)
{
    if (PyArray_EquivTypes(target->dtype, source->dtype))
        return raise_about(buffer_subject(target), PyExc_TypeError,
                           "it and the source hold other C++ types, though both are %S to NumPy; "
                           "pass source.view(dtype) to reinterpret",
                           target->dtype);
    return raise_about(
        buffer_subject(target), PyExc_TypeError,
        "it holds %S, and the source %S; a copy between GPU arrays does not convert: use "
        "to_device(source, dtype), or view() to reinterpret",
        target->dtype, source->dtype);
}

int write_gpu_array(BufferObject *target, BufferObject *source, Stream *stream, ShapeRule rule)
{
    if (!dtypes_equal(target->dtype, source->dtype)) {
        if (target->untyped || source->untyped)
            return refuse_untyped(target->untyped ? target : source,
                                  "a GPU array of another dtype");
        return refuse_dtype(target, source);
    }
    if (check_copied_pointers(target, source, &(Place){.subject = subject_of, .owner = target}) < 0)
        return -1;
    View from;
    return buffer_open_view(source, &from) < 0 ? -1 : write_view(target, &from, stream, rule);
}

/* For values that are broadcast or hold pointers: the copy on the device sees to both. */
static int write_through_device(BufferObject *target, const View *to, const Layout *host,
                                size_t swap, const Targets *targets, Stream *stream, ShapeRule rule)
{
    bool anywhere = memory_is_host_visible(to->memory);
    Device *device = anywhere && stream ? runtime_stream_device(stream) : target->lease->device;
    if (targets_check_reach(targets, anywhere ? NULL : device) < 0)
        return -1;
    Lease *uploaded =
        checked_handle(runtime_upload(device, host, swap, targets->items, targets->count, stream));
    if (!uploaded)
        return -1;
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    View packed = {uploaded, MEMORY_DEVICE,
                   layout_packed(runtime_lease_address(uploaded), host, strides)};
    int status = write_view(target, &packed, stream, rule);
    lease_handle_free(uploaded);
    return status;
}

/* Another library's memory may be on a stream that it captures, where only a copy can go. */
static bool takes_pointers_directly(const BufferObject *target)
{
    return target->contiguous && target->nbytes <= MAX_POINTER_WRITE_BYTES &&
           !memory_is_host_visible(target->memory) && !target->lease->has_owner &&
           !runtime_is_recording(NULL);
}

static int write_pointers(BufferObject *target, const View *to, const Layout *host, size_t swap,
                          const Targets *targets, Stream *stream)
{
    if (targets_check_reach(targets, target->lease->device) < 0)
        return -1;
    return checked(runtime_write_pointers(to, host, swap, targets->items, targets->count, stream));
}

static int write_elements(BufferObject *target, const View *to, const Layout *host, size_t swap,
                          Stream *stream)
{
    if (unlikely(memory_is_host_visible(to->memory)) && note_current_streams(target->lease) < 0)
        return -1;
    return checked(runtime_write(to, host, swap, stream));
}

static int write_layout(BufferObject *target, const Layout *host, size_t swap, const Targets *given,
                        Stream *stream, ShapeRule rule)
{
    View to;
    Layout spread = *host, unused = target->layout;
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    if (align_shapes(target, &unused, &spread, rule, strides) < 0 ||
        buffer_open_view(target, &to) < 0)
        return -1;
    size_t count = layout_count(host);
    /* As one axis, packed bytes are copied with no walk over their shape. */
    const Layout row = {host->address, host->itemsize, 1, &(ptrdiff_t){(ptrdiff_t)count},
                        &(ptrdiff_t){(ptrdiff_t)host->itemsize}};
    const Layout *whole = layout_is_contiguous(host) ? &row : host;
    Targets targets;
    targets_init(&targets, NULL, NULL);
    int status;
    if (find_targets_in_write(&targets, given, target, host, swap,
                              &(Place){.subject = subject_of, .owner = target}) < 0)
        status = -1;
    else if (!targets.count && count == layout_count(&to.layout))
        status = write_elements(target, &to, whole, swap, stream);
    else if (count == layout_count(&to.layout) && takes_pointers_directly(target))
        status = write_pointers(target, &to, whole, swap, &targets, stream);
    else if (!targets.count && count == 1 && host->itemsize <= MAX_FILL_ITEMSIZE)
        status = checked(runtime_fill(&to, host, swap, stream)) < 0
                     ? -1
                     : settle_host_memory(&to, to.memory, stream);
    else
        status = write_through_device(target, &to, host, swap, &targets, stream, rule);
    if (unlikely(targets.has_bare_address))
        runtime_note_bare_address(to.lease);
    targets_clear(&targets);
    return status;
}

/* Packed bytes that are just what the target should hold, with no pointers among them. */
static int write_image(BufferObject *target, const void *bytes, Stream *stream)
{
    View to;
    if (buffer_open_view(target, &to) < 0)
        return -1;
    ptrdiff_t count = (ptrdiff_t)layout_count(&to.layout), step = (ptrdiff_t)to.layout.itemsize;
    Layout host = {(uintptr_t)bytes, to.layout.itemsize, 1, &count, &step};
    return write_elements(target, &to, &host, 0, stream);
}

static bool is_converted_image(const BufferObject *target, const Converted *converted,
                               ShapeRule rule)
{
    const Layout *host = &converted->layout;
    return !converted->targets.count && same_shape(&target->layout, host) &&
           host->itemsize == target->layout.itemsize && (rule != ONE_VALUE || !host->ndim) &&
           !values_may_point(converted->described, (void *)host->address, target->nbytes);
}

static int write_converted(BufferObject *target, PyObject *value, Stream *stream, ShapeRule rule)
{
    Converted converted;
    converted_init(&converted);
    int status = convert_values(&converted, target->dtype, value,
                                &(Place){.subject = subject_of, .owner = target});
    if (status == 0 && is_converted_image(target, &converted, rule))
        status = write_image(target, (void *)converted.layout.address, stream);
    else if (status == 0)
        status = write_layout(target, &converted.layout, 0,
                              converted.targets.count ? &converted.targets : NULL, stream, rule);
    converted_clear(&converted);
    return status;
}

int write_converting(BufferObject *target, const ConvertedArray *array, Stream *stream)
{
    View to;
    int may_point = conversion_may_point(array, target);
    if (may_point)
        return may_point;
    if (buffer_open_view(target, &to) < 0 ||
        (memory_is_host_visible(to.memory) && note_current_streams(target->lease) < 0))
        return -1;
    return checked(
        runtime_write_converted(&to, &array->layout, array->swap, &array->conversion, stream));
}

__attribute__((noinline)) static int write_other_dtype(BufferObject *target, PyArrayObject *array,
                                                       Stream *stream, ShapeRule rule)
{
    ConvertedArray plan;
    bool converts = rule != ONE_VALUE &&
                    plan_conversion(&plan, array, target->dtype, CONVERTS_UPLOAD) > 0 &&
                    (rule == BROADCAST ? same_shape : shapes_match)(&target->layout, &plan.layout);
    int status = converts ? write_converting(target, &plan, stream) : 1;
    return status <= 0 ? status : write_converted(target, (PyObject *)array, stream, rule);
}

int write_host_array(BufferObject *target, PyArrayObject *array, const Targets *targets,
                     Stream *stream, ShapeRule rule)
{
    Dimensions dimensions;
    size_t swap;
    if (!dtype_matches_host(target->dtype, PyArray_DESCR(array), &swap))
        return write_other_dtype(target, array, stream, rule);
    Layout host = array_layout(array, &dimensions);
    return write_layout(target, &host, swap, targets, stream, rule);
}

int as_raw_bytes(PyObject *object, PyArrayObject **array)
{
    *array = NULL;
    if (!PyObject_CheckBuffer(object) || PyArray_Check(object) || PyArray_IsScalar(object, Generic))
        return 0;
    PyObject *bytes = glue_raw_bytes(object);
    if (bytes == Py_None) {
        Py_DECREF(bytes);
        return 0;
    }
    *array = (PyArrayObject *)glue_expect(bytes, &PyArray_Type);
    return *array ? 0 : -1;
}

int check_raw_size(BufferObject *buffer, PyArrayObject *bytes)
{
    if ((size_t)PyArray_NBYTES(bytes) == buffer->nbytes)
        return 0;
    return raise_about(buffer_subject(buffer), PyExc_ValueError,
                       "it has %zu bytes, and the raw bytes are %zd; to copy a part, slice it",
                       buffer->nbytes, PyArray_NBYTES(bytes));
}

static int write_raw(BufferObject *target, PyArrayObject *bytes, Stream *stream)
{
    PyArrayObject *packed = check_raw_size(target, bytes) < 0 ? NULL : PyArray_GETCONTIGUOUS(bytes);
    if (!packed)
        return -1;
    ptrdiff_t count = (ptrdiff_t)layout_count(&target->layout),
              step = (ptrdiff_t)target->layout.itemsize;
    Layout host = {(uintptr_t)PyArray_DATA(packed), target->layout.itemsize, 1, &count, &step};
    int status = write_layout(target, &host, 0, NULL, stream, MATCH_SHAPE);
    Py_DECREF(packed);
    return status;
}

/* Whether bytes are a text for one `const char *`, and not its address, whose last byte is zero. */
static int is_text_for(const BufferObject *target, PyObject *value)
{
    if (!PyBytes_Check(value) || target->layout.ndim || !is_declared_handle(target->dtype) ||
        ((size_t)PyBytes_GET_SIZE(value) == target->nbytes &&
         !PyBytes_AS_STRING(value)[target->nbytes - 1]))
        return false;
    CType type;
    int is_text = ctype_from_dtype(&type, target->dtype) < 0 ? -1 : points_to_text(&type);
    ctype_clear(&type);
    return is_text;
}

static int write_host_value(BufferObject *target, PyObject *value, Stream *stream, ShapeRule rule)
{
    PyArrayObject *bytes = NULL;
    int is_text = is_text_for(target, value);
    if (is_text < 0 || (!is_text && rule != ONE_VALUE && as_raw_bytes(value, &bytes) < 0))
        return -1;
    if (bytes) {
        int status = write_raw(target, bytes, stream);
        Py_DECREF(bytes);
        return status;
    }
    if (target->untyped &&
        !(PyArray_Check(value) && PyArray_TYPE((PyArrayObject *)value) == NPY_UBYTE))
        return refuse_untyped(target, PyArray_Check(value)
                                          ? PyArray_DESCR((PyArrayObject *)value)->typeobj->tp_name
                                          : type_name(value));
    if (PyArray_CheckExact(value))
        return write_host_array(target, (PyArrayObject *)value, NULL, stream, rule);
    return write_converted(target, value, stream, rule);
}

__attribute__((noinline)) static int check_writable(BufferObject *target)
{
    if (buffer_check_open(target) < 0)
        return -1;
    if (target->readonly)
        return raise_about(buffer_subject(target), PyExc_ValueError,
                           target->variable
                               ? "it is declared const, so the compiler folds its value into the "
                                 "kernels and a write would be lost; remove the const"
                               : "it is read-only; write to a copy()");
    if (!target->unused)
        return 0;
    return PyErr_WarnFormat(
        UnusedSymbolWarning, user_stack_level(),
        "no code in the module refers to symbol %R, so no kernel will see this write. If the "
        "compiler folded its reads: in Rust declare it `#[no_mangle] static mut`, in C++ without "
        "const",
        PyTuple_GET_ITEM(target->variable, VARIABLE_NAME));
}

/* An array whose bytes are just what the target should hold, under every rule but ONE_VALUE. */
static bool is_image_of(const BufferObject *target, PyObject *value)
{
    PyArrayObject *array = (PyArrayObject *)value;
    if (!PyArray_CheckExact(value) || PyArray_DESCR(array) != target->dtype || target->untyped ||
        !PyArray_IS_C_CONTIGUOUS(array) || PyArray_NDIM(array) != target->layout.ndim)
        return false;
    for (int axis = 0; axis < target->layout.ndim; axis++)
        if (PyArray_DIM(array, axis) != target->layout.shape[axis])
            return false;
    /* A view may be of managed memory, which is not to be looked at before a wait. */
    const void *bytes = PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA) ? PyArray_DATA(array) : NULL;
    return dtype_is_number(target->dtype) &&
           !numbers_may_point(target->dtype, bytes, target->nbytes);
}

__attribute__((noinline)) static int write_any(BufferObject *target, PyObject *value,
                                               PyObject *stream_argument, ShapeRule rule)
{
    BufferObject *source = NULL;
    if (as_gpu_array(value, &source) < 0)
        return -1;
    /* Into pointer elements a GPU array goes by its address, unless it holds pointers too. */
    int by_address = source ? takes_address_of(target, source, rule == ONE_VALUE) : 0;
    if (by_address)
        Py_CLEAR(source);
    if (by_address < 0)
        return -1;
    BufferObject *placed = source && memory_is_host_visible(target->memory) ? source : target;
    StreamObject *stream = NULL;
    int status = choose_stream(stream_argument, placed->lease->device, &stream);
    if (status == 0)
        status = source ? write_gpu_array(target, source, stream_of(stream), rule)
                        : write_host_value(target, value, stream_of(stream), rule);
    Py_XDECREF(stream);
    Py_XDECREF(source);
    return status;
}

int write_value(BufferObject *target, PyObject *value, PyObject *stream_argument, ShapeRule rule)
{
    if (unlikely(target->readonly || target->unused || !lease_is_open(target->lease)) &&
        check_writable(target) < 0)
        return -1;
    if (unlikely(rule == ONE_VALUE || stream_argument || !is_image_of(target, value)))
        return write_any(target, value, stream_argument, rule);
    StreamObject *stream;
    choose_stream(NULL, target->lease->device, &stream);
    int status = write_image(target, PyArray_DATA((PyArrayObject *)value), stream_of(stream));
    Py_XDECREF(stream);
    return status;
}

PyObject *buffer_copy_from(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames)
{
    static Keywords keywords = {"copy_from()", 1, 1, .names = {"src", "stream"}};
    PyObject *given[2] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0)
        return NULL;
    return none_unless_failed(write_value((BufferObject *)self, given[0], given[1], MATCH_SHAPE));
}

PyObject *buffer_fill(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static Keywords keywords = {"fill()", 1, 1, .names = {"value", "stream"}};
    PyObject *given[2] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0)
        return NULL;
    return none_unless_failed(write_value((BufferObject *)self, given[0], given[1], ONE_VALUE));
}

int buffer_set_item(PyObject *self, PyObject *key, PyObject *value)
{
    if (!value)
        return raise_error(PyExc_ValueError, "the elements of a buffer cannot be deleted");
    bool is_element;
    BufferObject *view = buffer_select((BufferObject *)self, key, &is_element);
    int status = view ? write_value(view, value, NULL, BROADCAST) : -1;
    Py_XDECREF(view);
    return status;
}
