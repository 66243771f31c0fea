#include "python/arguments/spans.h"

#include "python/interop/foreign_import.h"

/* An array in elements of the span's type, with its strides in elements too. */
typedef struct {
    ptrdiff_t extents[SPAN_MAX_RANK], strides[SPAN_MAX_RANK];
    bool is_empty;
} Mapping;

static int refuse_shape(const Layout *array, const Place *place, const char *wanted,
                        Py_ssize_t what, int axis)
{
    PyObject *shape = shape_tuple(array->shape, array->ndim);
    PyObject *text = shape ? PyUnicode_FromFormat(wanted, what, axis) : NULL;
    if (text)
        refuse_at(place, PyExc_ValueError, "takes %U, but got an array of shape %R", text, shape);
    Py_XDECREF(text);
    Py_XDECREF(shape);
    return -1;
}

static int read_extents(const SpanType *span, const Layout *array, const Place *place,
                        Mapping *mapping)
{
    size_t size = dtype_size(span->pointer->pointee.dtype);
    bool has_lanes = size != array->itemsize;
    *mapping = (Mapping){.is_empty = layout_count(array) == 0};
    if (span->layout == SPAN_FLAT) {
        mapping->extents[0] = (ptrdiff_t)(layout_count(array) * array->itemsize / size);
        bool fits = span->extents[0] < 0 || span->extents[0] == mapping->extents[0];
        return fits ? 0 : refuse_shape(array, place, "exactly %zd elements", span->extents[0], 0);
    }
    if (array->ndim != span->rank + has_lanes)
        return refuse_shape(array, place,
                            has_lanes ? "%zd axes and one more for the lanes" : "%zd axes",
                            span->rank, 0);
    if (has_lanes && (size_t)array->shape[span->rank] * array->itemsize != size)
        return refuse_shape(array, place, "a last axis of %zd lanes",
                            (Py_ssize_t)(size / array->itemsize), 0);
    for (int axis = 0; axis < span->rank; axis++) {
        mapping->extents[axis] = array->shape[axis];
        if (span->extents[axis] >= 0 && span->extents[axis] != array->shape[axis])
            return refuse_shape(array, place, "a length of %zd on axis %d", span->extents[axis],
                                axis);
    }
    return 0;
}

static void set_packed_strides(const SpanType *span, Mapping *mapping)
{
    ptrdiff_t stride = 1;
    for (int step = 0; step < span->rank; step++) {
        int axis = span->layout == SPAN_LEFT ? step : span->rank - 1 - step;
        mapping->strides[axis] = stride;
        stride *= mapping->extents[axis] ? mapping->extents[axis] : 1;
    }
}

/* An axis that is never stepped along keeps its packed stride. */
static bool take_strides(const SpanType *span, const Layout *array, Mapping *mapping)
{
    ptrdiff_t size = (ptrdiff_t)dtype_size(span->pointer->pointee.dtype);
    if (span->layout == SPAN_FLAT || mapping->is_empty)
        return layout_is_contiguous(array);
    if (array->ndim > span->rank && array->strides[span->rank] != (ptrdiff_t)array->itemsize)
        return false;
    for (int axis = 0; axis < span->rank; axis++) {
        ptrdiff_t stride = array->strides[axis];
        if (mapping->extents[axis] == 1)
            continue;
        if (stride < 0 || stride % size ||
            (span->layout != SPAN_STRIDE && stride / size != mapping->strides[axis]))
            return false;
        mapping->strides[axis] = stride / size;
    }
    return true;
}

static int refuse_strides(const SpanType *span, const Layout *array, const Place *place)
{
    if (span->layout == SPAN_LEFT && array->ndim > span->rank)
        return refuse_at(place, PyExc_ValueError,
                         "takes a column-major array of whole vectors, but got other strides; pass "
                         "to_device(to_device(array).view(module.dtype(%R))[..., 0], order='F')%s",
                         span->pointer->pointee.name, caveat_for_copy(&span->pointer->pointee));
    static const char *const WANTED[] = {
        [SPAN_FLAT] = "a C-contiguous array, but got a strided view; pass to_device(array)",
        [SPAN_RIGHT] = "a C-contiguous array, but got a strided view; pass to_device(array), or "
                       "declare it with layout_stride",
        [SPAN_LEFT] = "a column-major array, but got other strides; pass to_device(array, "
                      "order='F'), or declare it with layout_stride",
        [SPAN_STRIDE] = "strides of whole elements that are not negative, but got others; pass "
                        "to_device(array)",
    };
    return refuse_at(place, PyExc_ValueError, "takes %s%s", WANTED[span->layout],
                     caveat_for_copy(&span->pointer->pointee));
}

/* The kernel works out offsets in the index type, where they would wrap. */
static int store_mapping(const SpanType *span, const Mapping *mapping, const Place *place,
                         char *packed)
{
    size_t size = span->index.size, largest = 0, reach = !mapping->is_empty;
    char *extent = packed + span->extents_offset;
    for (int axis = 0; axis < span->rank; axis++) {
        size_t length = (size_t)mapping->extents[axis], stride = (size_t)mapping->strides[axis];
        largest = Py_MAX(largest, length);
        reach += mapping->is_empty ? 0 : (length - 1) * stride;
        if (span->extents[axis] < 0) {
            memcpy(extent, &length, size);
            extent += size;
        }
        if (span->layout == SPAN_STRIDE)
            memcpy(packed + span->strides_offset + (size_t)axis * size, &stride, size);
    }
    if (Py_MAX(largest, reach) <= span->index.highest)
        return 0;
    return refuse_at(place, PyExc_OverflowError,
                     "counts up to %llu, but the array spans %zu elements; give its extents a "
                     "wider index type",
                     span->index.highest, Py_MAX(largest, reach));
}

static int take_buffer(Targets *targets, size_t offset, const CType *type, BufferObject *buffer,
                       const Place *place, char *packed)
{
    const SpanType *span = type->span;
    Mapping mapping;
    if (pointer_take_any_layout(targets, offset + span->pointer_offset, span->pointer, buffer,
                                place) < 0 ||
        read_extents(span, &buffer->layout, place, &mapping) < 0)
        return -1;
    set_packed_strides(span, &mapping);
    if (!take_strides(span, &buffer->layout, &mapping))
        return refuse_strides(span, &buffer->layout, place);
    memset(packed, 0, type->size);
    memcpy(packed + span->pointer_offset, &buffer->layout.address, sizeof(uintptr_t));
    return store_mapping(span, &mapping, place, packed) < 0 ? -1 : 1;
}

int span_take(Targets *targets, size_t offset, const CType *type, PyObject *value,
              const Place *place, void *packed)
{
    BufferObject *buffer;
    if (as_gpu_array(pointed_array(value), &buffer) < 0)
        return -1;
    /* An array of spans is not one. */
    bool is_data = buffer && !dtypes_equal(buffer->dtype, type->dtype);
    int taken = is_data ? take_buffer(targets, offset, type, buffer, place, packed) : 0;
    Py_XDECREF(buffer);
    return taken;
}

PyArrayObject *span_take_host(const CType *type, PyArrayObject *array, const Place *place,
                              void *packed)
{
    const SpanType *span = type->span;
    Dimensions dimensions;
    Mapping mapping;
    Layout layout = array_layout(array, &dimensions);
    memset(packed, 0, type->size);
    if (read_extents(span, &layout, place, &mapping) < 0)
        return NULL;
    set_packed_strides(span, &mapping);
    if (store_mapping(span, &mapping, place, packed) < 0)
        return NULL;
    npy_intp axes[LAYOUT_MAX_DIMS];
    for (int axis = 0; axis < layout.ndim; axis++)
        axes[axis] = span->layout == SPAN_LEFT && axis < span->rank ? span->rank - 1 - axis : axis;
    return (PyArrayObject *)PyArray_Transpose(array, &(PyArray_Dims){axes, layout.ndim});
}
