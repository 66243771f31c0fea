#include "python/interop/foreign_array.h"

#include "python/types/scope.h"

static bool is_empty(const ForeignArray *array)
{
    for (int axis = 0; axis < array->ndim; axis++)
        if (array->dimensions.shape[axis] == 0)
            return true;
    return false;
}

__attribute__((noinline)) int foreign_array_locate(ForeignArray *array, Whereabouts *whereabouts)
{
    Device *current = scope_device();
    *whereabouts = (Whereabouts){.device = current, .memory = MEMORY_DEVICE};
    if (!current ||
        (!is_empty(array) && checked(runtime_locate(current, array->address, whereabouts)) < 0))
        return -1;
    array->device = whereabouts->device;
    array->memory = whereabouts->memory;
    return 0;
}

int foreign_array_locate_or_refuse(ForeignArray *array, Whereabouts *whereabouts)
{
    if (foreign_array_locate(array, whereabouts) < 0)
        return -1;
    if (array->device)
        return 0;
    return raise_error(PyExc_ValueError,
                       "the address %p is not in any memory that the %s can reach",
                       (void *)array->address, runtime_is_cpu() ? "CPU device" : "GPU");
}

static Layout layout_of(const ForeignArray *array)
{
    return (Layout){array->address, dtype_size(array->dtype), array->ndim, array->dimensions.shape,
                    array->has_strides ? array->dimensions.strides : NULL};
}

int foreign_array_measure(ForeignArray *array)
{
    Layout layout = layout_of(array);
    if (shape_nbytes(layout.shape, layout.ndim, layout.itemsize, &array->nbytes) < 0)
        return -1;
    if (array->nbytes && !layout.address)
        return raise_error(PyExc_ValueError, "the array has elements, but a null address");
    array->contiguous = !layout.strides || layout_is_contiguous(&layout);
    ptrdiff_t extent = (ptrdiff_t)layout.itemsize, step;
    for (int axis = 0; unlikely(!array->contiguous) && axis < layout.ndim; axis++)
        if (__builtin_mul_overflow(layout.strides[axis], layout.shape[axis] - 1, &step) ||
            step == PTRDIFF_MIN || __builtin_add_overflow(extent, labs(step), &extent))
            return raise_error(PyExc_ValueError,
                               "the array's strides are too big: its extent overflows");
    return 0;
}

ForeignMemory foreign_array_memory(const ForeignArray *array)
{
    uintptr_t start = array->address, end = start + array->nbytes;
    if (unlikely(!array->contiguous)) {
        Layout layout = layout_of(array);
        layout_bounds(&layout, &start, &end);
    }
    return (ForeignMemory){array->owner,  start, end - start, array->device,
                           array->stream, NULL,  array->watch};
}

BufferObject *foreign_array_wrap(const ForeignArray *array, bool lasting)
{
    ForeignMemory memory = foreign_array_memory(array);
    Layout layout = layout_of(array);
    LeaseObject *lease = lease_object_new(runtime_wrap(&memory, lasting), array->owner != NULL);
    BufferObject *buffer = buffer_over(lease, array->memory, array->dtype, &layout);
    if (buffer)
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
