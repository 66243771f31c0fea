#include "python/interop/ipc.h"

#include "python/errors.h"
#include "python/glue.h"
#include "python/interop/foreign_array.h"
#include "python/types/scope.h"
#include "runtime/wait.h"

PyObject *buffer_share(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return glue_share(self);
}

PyObject *buffer_ipc_handle(PyObject *object, PyObject *Py_UNUSED(unused))
{
    BufferObject *self = (BufferObject *)object;
    if (self->memory != MEMORY_IPC) {
        raise_about(buffer_subject(self), PyExc_ValueError,
                    "only memory='ipc' can be shared with another process; use to_device(buffer, "
                    "memory='ipc')");
        return NULL;
    }
    View view;
    CUipcMemHandle handle = {0};
    if (refuse_during_capture("share()") < 0 || buffer_open_view(self, &view) < 0)
        return NULL;
    Resource *storage = view.resource;
    PyObject *result = NULL;
    if (storage->nbytes == 0 || storage_share(storage, &handle) == 0)
        result = Py_BuildValue("y#nn", handle.reserved, (Py_ssize_t)sizeof handle,
                               (Py_ssize_t)storage->nbytes,
                               (Py_ssize_t)(view.layout.address - storage->address));
    resource_release(storage);
    return result;
}

static PyObject *open_shared(PyObject *Py_UNUSED(module), PyObject *args)
{
    CUipcMemHandle handle;
    const char *bytes;
    Py_ssize_t length, nbytes, offset;
    PyObject *dtype_argument, *shape, *strides;
    if (!PyArg_ParseTuple(args, "(y#nn)OOO", &bytes, &length, &nbytes, &offset, &dtype_argument,
                          &shape, &strides) ||
        refuse_during_capture("opening a shared buffer") < 0)
        return NULL;
    Dimensions dimensions;
    size_t unused;
    int ndim = shape_parse(shape, dimensions.shape);
    if (ndim < 0 || shape_parse(strides, dimensions.strides) != ndim || length != sizeof handle ||
        nbytes < 0)
        return PyErr_Format(PyExc_ValueError, "the SharedBuffer is damaged");
    memcpy(&handle, bytes, sizeof handle);
    PyArray_Descr *dtype = dtype_parse(dtype_argument);
    Device *device = dtype && shape_nbytes(dimensions.shape, ndim, dtype_size(dtype), &unused) == 0
                         ? scope_device()
                         : NULL;
    Resource *storage = !device  ? NULL
                        : nbytes ? storage_open_shared(device, &handle, (size_t)nbytes)
                                 : storage_wrap(device, 0, 0, NULL);
    BufferObject *buffer = NULL;
    if (storage)
        buffer = buffer_over(storage, MEMORY_IPC, dtype,
                             &(Layout){storage->address + (uintptr_t)offset, 0, ndim,
                                       dimensions.shape, dimensions.strides});
    if (buffer && check_within(buffer, storage->address, storage->nbytes) < 0)
        Py_CLEAR(buffer);
    Py_XDECREF(dtype);
    return (PyObject *)buffer;
}

int ipc_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_open_shared", open_shared, METH_VARARGS,
         "_open_shared(handle, dtype, shape, strides, /)\n--\n\n`handle` is from "
         "Buffer._ipc_handle."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
