#include "python/interop/tensor_storage.h"

/* A c10::StorageImpl has its address, and after it its size, within this many words. */
enum { STORAGE_WORDS = 8 };

PyObject *tensor_storage(PyObject *tensor, const ForeignArray *array)
{
    static Name name = {.text = "untyped_storage"};
    return likely(array->untyped_storage) ? array->untyped_storage(tensor, NULL)
                                          : call_method(tensor, &name);
}

/* Takes `number` over. 0 on failure, with the error set. */
static uintptr_t as_word(PyObject *number)
{
    uintptr_t word = number ? (uintptr_t)PyLong_AsVoidPtr(number) : 0;
    Py_XDECREF(number);
    return word;
}

/* The runtime cannot call Python, so it reads the storage's own fields. They are found by their
 * values: if PyTorch lays them out otherwise, nothing is watched. */
static Watch find_fields(const uintptr_t *words, uintptr_t start, size_t nbytes)
{
    int at_start = 0;
    while (at_start < STORAGE_WORDS && words[at_start] != start)
        at_start++;
    for (int at_size = at_start + 1; at_size < STORAGE_WORDS; at_size++)
        if (words[at_size] == nbytes)
            return (Watch){&words[at_start], &words[at_size], start};
    return (Watch){0};
}

static int watch_storage(PyObject *storage, ForeignArray *array)
{
    static Name data_ptr = {.text = "data_ptr"}, size = {.text = "nbytes"};
    uintptr_t start = as_word(call_method(storage, &data_ptr));
    size_t nbytes = PyErr_Occurred() ? 0 : as_word(call_method(storage, &size));
    uintptr_t fields = PyErr_Occurred() ? 0 : as_word(PyObject_GetAttrString(storage, "_cdata"));
    if (PyErr_Occurred())
        return -1;
    ForeignMemory memory = foreign_array_memory(array);
    if (memory.address >= start && memory.address + memory.nbytes <= start + nbytes) {
        Py_XSETREF(array->owner, Py_NewRef(storage));
        array->watch = find_fields((const uintptr_t *)fields, start, nbytes);
    }
    return 0;
}

int tensor_storage_watch(PyObject *tensor, ForeignArray *array)
{
    if (array->nbytes == 0)
        return 0;
    PyObject *storage = tensor_storage(tensor, array);
    int status = storage ? watch_storage(storage, array) : -1;
    Py_XDECREF(storage);
    /* A subclass that wraps other arrays has no storage to show. */
    if (status == 0 || !PyErr_ExceptionMatches(PyExc_RuntimeError))
        return status;
    PyErr_Clear();
    return 0;
}
