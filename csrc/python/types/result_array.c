#include "python/types/result_array.h"

#include "runtime/runtime.h"

/* NumPy does not pass a block's size to realloc, so the page before the data holds it. */
enum { HEADER_BYTES = 4096 };

static size_t *header_of(void *data)
{
    return (size_t *)((char *)data - HEADER_BYTES);
}

static void *take(void *Py_UNUSED(context), size_t nbytes)
{
    size_t *header = nbytes < SIZE_MAX / 2 ? runtime_result_take(nbytes + HEADER_BYTES) : NULL;
    if (!header)
        return NULL;
    *header = nbytes;
    return (char *)header + HEADER_BYTES;
}

static void give(void *Py_UNUSED(context), void *data, size_t Py_UNUSED(nbytes))
{
    if (data)
        runtime_result_give(header_of(data), *header_of(data) + HEADER_BYTES);
}

static void *take_zeroed(void *context, size_t count, size_t size)
{
    size_t nbytes;
    void *data = __builtin_mul_overflow(count, size, &nbytes) ? NULL : take(context, nbytes);
    return data ? memset(data, 0, nbytes) : NULL;
}

static void *resize(void *context, void *data, size_t nbytes)
{
    void *fresh = take(context, nbytes);
    if (fresh && data) {
        memcpy(fresh, data, nbytes < *header_of(data) ? nbytes : *header_of(data));
        give(context, data, 0);
    }
    return fresh;
}

static PyObject *handler_capsule;

int result_array_register(void)
{
    static PyDataMem_Handler handler = {"cuda_ext", 1, {NULL, take, take_zeroed, resize, give}};
    handler_capsule = PyCapsule_New(&handler, "mem_handler", NULL);
    return handler_capsule ? 0 : -1;
}

static PyArrayObject *new_array(PyArray_Descr *dtype, const Layout *like)
{
    Py_INCREF(dtype);
    return (PyArrayObject *)PyArray_NewFromDescr(&PyArray_Type, dtype, like->ndim, like->shape,
                                                 NULL, NULL, 0, NULL);
}

PyArrayObject *result_array_new(PyArray_Descr *dtype, const Layout *like)
{
    if (layout_count(like) * dtype_size(dtype) < LARGE_RESULT_BYTES)
        return new_array(dtype, like);
    PyObject *usual = PyDataMem_SetHandler(handler_capsule);
    if (!usual)
        return NULL;
    PyArrayObject *array = new_array(dtype, like);
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyObject *ours = PyDataMem_SetHandler(usual);
    if (type)
        PyErr_Restore(type, error, traceback);
    if (!ours)
        Py_CLEAR(array);
    Py_XDECREF(ours);
    Py_DECREF(usual);
    return array;
}
