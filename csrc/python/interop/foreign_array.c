#include "python/interop/foreign_array.h"

#include "python/errors.h"
#include "python/types/scope.h"

static bool is_empty(const ForeignArray *array)
{
    for (int axis = 0; axis < array->ndim; axis++)
        if (array->dimensions.shape[axis] == 0)
            return true;
    return false;
}

int foreign_array_locate(ForeignArray *array, Whereabouts *whereabouts)
{
    Device *current = scope_device();
    *whereabouts = (Whereabouts){.device = current, .memory = MEMORY_DEVICE};
    if (!current || (!is_empty(array) && storage_locate(current, array->address, whereabouts) < 0))
        return -1;
    array->device = whereabouts->device;
    array->memory = whereabouts->memory;
    return 0;
}

static int check_extent(const Layout *layout)
{
    size_t nbytes;
    ptrdiff_t extent = (ptrdiff_t)layout->itemsize, step;
    if (shape_nbytes(layout->shape, layout->ndim, layout->itemsize, &nbytes) < 0)
        return -1;
    if (nbytes && !layout->address)
        return raise_error(PyExc_ValueError, "the array has elements, but a null address");
    for (int axis = 0; nbytes && layout->strides && axis < layout->ndim; axis++)
        if (__builtin_mul_overflow(layout->strides[axis], layout->shape[axis] - 1, &step) ||
            step == PTRDIFF_MIN || __builtin_add_overflow(extent, labs(step), &extent))
            return raise_error(PyExc_ValueError,
                               "the array's strides are too big: its extent overflows");
    return 0;
}

BufferObject *foreign_array_wrap(const ForeignArray *array)
{
    Layout layout = {array->address, dtype_size(array->dtype), array->ndim, array->dimensions.shape,
                     array->has_strides ? array->dimensions.strides : NULL};
    if (check_extent(&layout) < 0)
        return NULL;
    Resource *storage = storage_wrap(array->device, 0, 0, Py_XNewRef(array->owner));
    BufferObject *buffer = buffer_over(storage, array->memory, array->dtype, &layout);
    if (!buffer)
        return NULL;
    uintptr_t end = array->address + buffer->nbytes;
    storage->address = array->address;
    if (!buffer->contiguous)
        layout_bounds(&buffer->layout, &storage->address, &end);
    storage->nbytes = end - storage->address;
    storage->producer = stream_retain(array->producer ? array->producer : array->device->legacy);
    buffer->readonly = array->readonly;
    return buffer;
}

int check_within(BufferObject *buffer, uintptr_t start, size_t nbytes)
{
    uintptr_t low, high;
    layout_bounds(&buffer->layout, &low, &high);
    if (buffer->nbytes == 0 || (low >= start && low <= high && high - start <= nbytes))
        return 0;
    return raise_about(buffer_subject(buffer), PyExc_ValueError,
                       "it would reach past its allocation, which has %zu bytes at %p", nbytes,
                       (void *)start);
}
