#include "python/arguments/host_arguments.h"

#include "python/arguments/pointer.h"
#include "python/errors.h"
#include "python/glue.h"
#include "python/types/buffer.h"
#include "runtime/host_transfer.h"
#include "runtime/wait.h"

/* The dtype that the kernel will see. */
static PyArray_Descr *uploaded_dtype(Parameter *parameter, PyArrayObject *array, size_t *swap)
{
    PyArray_Descr *own = PyArray_DESCR(array);
    *swap = 0;
    if (PyArray_CheckExact(array) && dtype_is_number(own) && PyArray_ISNBO(own->byteorder))
        return (PyArray_Descr *)Py_NewRef(own);
    PyArray_Descr *native = glue_argument_dtype(array, place_text(&parameter->place));
    if (native && !dtype_matches_host(native, PyArray_DESCR(array), swap)) {
        raise_about(place_text(&parameter->place), PyExc_TypeError,
                    "the array's fields are not in native byte order; convert it with astype()");
        Py_CLEAR(native);
    }
    return native;
}

HostArgument *host_argument_add(HostArgument **list, Parameter *parameter, PyArrayObject *array,
                                void *slot)
{
    HostArgument *host = refuse_during_capture("a NumPy array as a pointer argument") < 0
                             ? NULL
                             : allocate(sizeof *host);
    if (!host)
        return NULL;
    host->next = *list;
    *list = host;
    host->parameter = parameter;
    host->array = (PyArrayObject *)Py_NewRef(array);
    host->slot = slot;
    PyArray_Descr *dtype = uploaded_dtype(parameter, array, &host->swap);
    if (!dtype)
        return NULL;
    host->layout = array_layout(array, &host->dimensions);
    host->nbytes = (size_t)PyArray_NBYTES(array);
    host->copies_back = !parameter->type.pointee.is_const && PyArray_ISWRITEABLE(array);
    int status = pointee_check_elements(&parameter->type, dtype, host->nbytes, "a NumPy array",
                                        &parameter->place);
    Py_DECREF(dtype);
    return status == 0 ? host : NULL;
}

static bool is_same_view(const HostArgument *a, const HostArgument *b)
{
    const Layout *first = &a->layout, *second = &b->layout;
    if (first->address != second->address || a->nbytes != b->nbytes || a->swap != b->swap)
        return false;
    bool same = first->ndim == second->ndim && first->itemsize == second->itemsize;
    for (int axis = 0; same && axis < first->ndim; axis++)
        same = first->shape[axis] == second->shape[axis] &&
               (first->shape[axis] == 1 || first->strides[axis] == second->strides[axis]);
    return same;
}

static int refuse_overlap(Plan *plan, const HostArgument *host, const Parameter *other)
{
    return raise_about(place_text(&host->parameter->place), PyExc_ValueError,
                       "its array overlaps that of argument %zd, so copying back would lose "
                       "writes; pass a copy of "
                       "one, or views of one buffer from to_device()",
                       other - plan->parameters + 1);
}

static int check_pair(Plan *plan, HostArgument *host, HostArgument *other)
{
    if (is_same_view(host, other)) {
        host->twin = other;
        return 0;
    }
    if (!(host->copies_back || other->copies_back) ||
        !layouts_may_overlap(&host->layout, &other->layout))
        return 0;
    PyObject *shares = glue_shares_memory(host->array, other->array);
    int status = !shares             ? -1
                 : shares == Py_True ? refuse_overlap(plan, host, other->parameter)
                                     : 0;
    Py_XDECREF(shares);
    return status;
}

int host_arguments_check(HostArgument *list, Plan *plan, PyObject *const *values)
{
    for (HostArgument *host = list; host; host = host->next) {
        /* The last match is the twin, which so has none of its own. */
        for (HostArgument *other = host->next; other; other = other->next)
            if (check_pair(plan, host, other) < 0)
                return -1;
        for (Py_ssize_t i = 0; host->copies_back && i < Py_SIZE(plan); i++)
            if (is_buffer(values[i]) &&
                layouts_may_overlap(&host->layout, &((BufferObject *)values[i])->layout))
                return refuse_overlap(plan, host, &plan->parameters[i]);
    }
    for (HostArgument *host = list; host; host = host->next) {
        if (host->layout.address != (uintptr_t)PyArray_DATA(host->array) ||
            host->nbytes != (size_t)PyArray_NBYTES(host->array))
            return raise_about(place_text(&host->parameter->place), PyExc_ValueError,
                               "its array was resized during the call");
        if (host->twin)
            host->twin->copies_back |= host->copies_back;
    }
    return 0;
}

int host_arguments_upload(HostArgument *list, Work *work, Device *device, Stream *stream)
{
    for (HostArgument *host = list; host; host = host->next) {
        View uploaded;
        if (host->twin || host->nbytes == 0)
            continue;
        if (view_upload(&uploaded, &host->uploaded_dimensions, &host->layout, &host->layout,
                        host->swap, device, stream) < 0)
            return -1;
        host->uploaded = uploaded;
        if (work_add(work, uploaded.resource) < 0)
            return -1;
    }
    for (HostArgument *host = list; host; host = host->next)
        if (host->nbytes)
            memcpy(host->slot, &(host->twin ? host->twin : host)->uploaded.layout.address,
                   sizeof(uintptr_t));
    return 0;
}

int host_arguments_copy_back(HostArgument *list, Stream *stream)
{
    for (HostArgument *host = list; host; host = host->next)
        if (host->copies_back && host->uploaded.resource &&
            copy_to_host(&host->layout, host->swap, &host->uploaded, stream) < 0)
            return -1;
    return 0;
}

void host_arguments_free(HostArgument *list)
{
    for (HostArgument *next; list; list = next) {
        next = list->next;
        resource_release(list->uploaded.resource);
        Py_DECREF(list->array);
        free(list);
    }
}
