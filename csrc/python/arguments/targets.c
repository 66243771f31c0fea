#include "python/arguments/targets.h"

void targets_init(Targets *targets, Device *device, ForeignMemory *foreign)
{
    targets->items = targets->first_items;
    targets->count = 0;
    targets->capacity = Py_ARRAY_LENGTH(targets->first_items);
    targets->has_bare_address = false;
    targets->device = device;
    targets->foreign = foreign;
    targets->foreign_count = 0;
    targets->asked.library = NULL;
}

void targets_truncate(Targets *targets, size_t count)
{
    while (targets->count > count) {
        PyObject *object = targets->items[--targets->count].object;
        Py_DECREF(object);
    }
}

void targets_clear(Targets *targets)
{
    targets_truncate(targets, 0);
    for (size_t i = 0; unlikely(i < targets->foreign_count); i++)
        Py_XDECREF((PyObject *)targets->foreign[i].owner);
    if (unlikely(targets->items != targets->first_items))
        PyMem_Free(targets->items);
}

int targets_grow(Targets *targets)
{
    StoredPointer *items = PyMem_New(StoredPointer, 2 * targets->capacity);
    if (!items) {
        PyErr_NoMemory();
        return -1;
    }
    memcpy(items, targets->items, targets->count * sizeof *items);
    if (targets->items != targets->first_items)
        PyMem_Free(targets->items);
    targets->items = items;
    targets->capacity *= 2;
    return 0;
}

__attribute__((noinline)) int targets_check_reach(const Targets *targets, const Device *device)
{
    for (size_t i = 0; i < targets->count; i++) {
        const Lease *lease = targets->items[i].target;
        PyObject *object = targets->items[i].object;
        if (is_lease_object(object)) /* the user may have given the device access */
            continue;
        if (!runtime_lease_is_open(lease))
            return raise_error(PyExc_ValueError,
                               "%R cannot be pointed to, since it has been closed", object);
        Memory memory = is_buffer(object) ? ((BufferObject *)object)->memory : MEMORY_DEVICE;
        if (!is_within_reach(runtime_lease_device(lease), memory, device))
            return raise_error(PyExc_ValueError,
                               "%R cannot be pointed to from device %d; copy it there", object,
                               runtime_device_ordinal(device));
    }
    return 0;
}
