#include "python/arguments/host_arguments.h"

#include "python/arguments/pointer.h"
#include "python/arguments/stored_pointers.h"
#include "python/glue.h"

typedef struct {
    HostArgument base;
    Parameter *parameter;
    PyArrayObject *array;
    size_t nbytes;
    Dimensions dimensions;
} ArrayArgument;

static ArrayArgument *array_argument(const HostArgument *host)
{
    return (ArrayArgument *)host;
}

/* The dtype that the kernel will see. */
static PyArray_Descr *uploaded_dtype(const Place *place, PyArrayObject *array, size_t *swap)
{
    PyArray_Descr *own = PyArray_DESCR(array);
    *swap = 0;
    if (PyArray_CheckExact(array) && dtype_is_number(own) && PyArray_ISNBO(own->byteorder))
        return (PyArray_Descr *)Py_NewRef(own);
    PyArray_Descr *native = glue_argument_dtype(array, place_text(place));
    if (native && !dtype_matches_host(native, PyArray_DESCR(array), swap)) {
        raise_about(place_text(place), PyExc_TypeError,
                    "the array's fields are not in native byte order; pass "
                    "array.astype(array.dtype.newbyteorder('='))");
        Py_CLEAR(native);
    }
    return native;
}

int host_argument_add_own(const HostPointer *pointer, PyArrayObject *array)
{
    ArrayArgument *argument = array ? allocate_or_raise(sizeof *argument) : NULL;
    if (!argument) {
        Py_XDECREF(array);
        return -1;
    }
    argument->base = (HostArgument){.next = *pointer->list,
                                    .layout = array_layout(array, &argument->dimensions),
                                    .slot = pointer->slot};
    argument->parameter = pointer->parameter;
    argument->array = array;
    argument->nbytes = (size_t)PyArray_NBYTES(array);
    *pointer->list = &argument->base;
    return 0;
}

/* Whether two elements may be the same bytes, as after broadcasting or in sliding windows. */
static bool may_overlap_itself(const Layout *layout)
{
    uintptr_t low, high;
    layout_bounds(layout, &low, &high);
    bool overlaps = layout_count(layout) * layout->itemsize > high - low;
    for (int axis = 0; axis < layout->ndim; axis++)
        overlaps |= layout->shape[axis] > 1 && layout->strides[axis] == 0;
    return overlaps;
}

int host_array_check(const HostPointer *pointer, PyArrayObject *array)
{
    Dimensions dimensions;
    size_t swap;
    Layout layout = array_layout(array, &dimensions);
    PyArray_Descr *dtype = uploaded_dtype(pointer->place, array, &swap);
    Elements elements = {dtype, layout.shape, layout.ndim,
                         pointer->is_for_tensor ? "a CPU tensor" : "a NumPy array"};
    int status = dtype ? pointee_check_elements(pointer->type, elements, pointer->place) : -1;
    if (status == 0)
        status = find_targets_in_argument(pointer->targets, pointer->type, dtype, &layout, swap,
                                          pointer->place);
    Py_XDECREF(dtype);
    return status;
}

int host_argument_add_checked(const HostPointer *pointer, PyArrayObject *array)
{
    if (refuse_during_capture(pointer->is_for_tensor ? "a CPU tensor as a pointer argument"
                                                     : "a NumPy array as a pointer argument") < 0 ||
        host_argument_add_own(pointer, (PyArrayObject *)Py_NewRef(array)) < 0)
        return -1;
    HostArgument *host = *pointer->list;
    PyArray_Descr *dtype = PyArray_DESCR(array);
    if (!dtype_matches_host(dtype, dtype, &host->swap)) /* it has changed since the check */
        host->swap = 0;
    bool is_written = !pointer->type->pointee.is_const;
    host->copies_back = is_written && PyArray_ISWRITEABLE(array);
    host->is_watched = is_written && (!host->copies_back || may_overlap_itself(&host->layout));
    return 0;
}

int host_argument_add(const HostPointer *pointer, PyArrayObject *array)
{
    return host_array_check(pointer, array) < 0 ? -1 : host_argument_add_checked(pointer, array);
}

static bool is_same_view(const HostArgument *a, const HostArgument *b)
{
    const Layout *first = &a->layout, *second = &b->layout;
    if (first->address != second->address || a->swap != b->swap)
        return false;
    bool same = first->ndim == second->ndim && first->itemsize == second->itemsize;
    for (int axis = 0; same && axis < first->ndim; axis++)
        same = first->shape[axis] == second->shape[axis] &&
               (first->shape[axis] == 1 || first->strides[axis] == second->strides[axis]);
    return same;
}

static int refuse_overlap(Plan *plan, const HostArgument *host, const Parameter *other)
{
    return raise_about(place_text(&array_argument(host)->parameter->place), PyExc_ValueError,
                       "its array overlaps that of argument %zd, so copying back would lose "
                       "writes; pass a copy of "
                       "one, or views of one buffer from to_device()",
                       other - plan->parameters + 1);
}

static int check_pair(Plan *plan, HostArgument *host, HostArgument *other)
{
    if (is_same_view(host, other)) {
        host->alias = other;
        return 0;
    }
    if (!(host->copies_back || other->copies_back) ||
        !layouts_may_overlap(&host->layout, &other->layout))
        return 0;
    PyObject *shares =
        glue_shares_memory(array_argument(host)->array, array_argument(other)->array);
    int status = !shares             ? -1
                 : shares == Py_True ? refuse_overlap(plan, host, array_argument(other)->parameter)
                                     : 0;
    Py_XDECREF(shares);
    return status;
}

/* A kernel may only read through a field or a table, and then no write is lost. */
static int check_targets(const HostArgument *host, const Targets *targets)
{
    for (size_t i = 0; host->copies_back && i < targets->count; i++) {
        const BufferObject *buffer = targets->items[i].object;
        if (is_buffer((PyObject *)buffer) && memory_is_host_visible(buffer->memory) &&
            layouts_may_overlap(&host->layout, &buffer->layout))
            return warn_about(place_text(&array_argument(host)->parameter->place),
                              "its array shares memory with a buffer that the kernel gets too, "
                              "so copying back can lose writes to that; pass the buffer for both");
    }
    return 0;
}

int host_arguments_check(HostArgument *list, Plan *plan, PyObject *const *values,
                         const Targets *targets)
{
    for (HostArgument *host = list; host; host = host->next) {
        /* The last match is the alias, which so has none of its own. */
        for (HostArgument *other = host->next; other; other = other->next)
            if (check_pair(plan, host, other) < 0)
                return -1;
        for (Py_ssize_t i = 0; host->copies_back && i < Py_SIZE(plan); i++)
            if (is_buffer(values[i]) &&
                layouts_may_overlap(&host->layout, &((BufferObject *)values[i])->layout))
                return refuse_overlap(plan, host, &plan->parameters[i]);
        if (check_targets(host, targets) < 0)
            return -1;
    }
    for (HostArgument *host = list; host; host = host->next) {
        if (host->layout.address != (uintptr_t)PyArray_DATA(array_argument(host)->array) ||
            array_argument(host)->nbytes != (size_t)PyArray_NBYTES(array_argument(host)->array))
            return raise_about(place_text(&array_argument(host)->parameter->place),
                               PyExc_ValueError, "its array was resized during the call");
        if (host->alias) {
            host->alias->copies_back |= host->copies_back;
            if (host->is_watched && !host->alias->is_watched)
                array_argument(host->alias)->parameter = array_argument(host)->parameter;
            host->alias->is_watched |= host->is_watched;
        }
    }
    return 0;
}

static int warn_of_lost_writes(const HostArgument *host)
{
    return warn_about(place_text(&array_argument(host)->parameter->place),
                      "the kernel wrote to an array %s, so its writes are lost; pass a copy from "
                      "np.array(array), and read the results there",
                      host->copies_back ? "whose elements share memory" : "that is read-only");
}

int host_arguments_finish(HostArgument *list, int status)
{
    for (HostArgument *next; list; list = next) {
        next = list->next;
        if (status == 0 && list->lost_writes)
            status = warn_of_lost_writes(list);
        Py_DECREF(array_argument(list)->array);
        free(list);
    }
    return status;
}
