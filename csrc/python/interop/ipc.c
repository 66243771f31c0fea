#include "python/interop/ipc.h"

#include "python/glue.h"
#include "python/interop/current_streams.h"
#include "python/interop/foreign_array.h"
#include "python/types/scope.h"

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
    char handle[IPC_HANDLE_BYTES];
    Lease *lease = self->lease->handle;
    if (refuse_during_capture("share()") < 0 || buffer_check_open(self) < 0 ||
        note_current_streams(self->lease) < 0 || checked(runtime_share(lease, handle)) < 0)
        return NULL;
    return Py_BuildValue("y#nn", handle, (Py_ssize_t)sizeof handle,
                         (Py_ssize_t)runtime_lease_bytes(lease),
                         (Py_ssize_t)(self->layout.address - runtime_lease_address(lease)));
}

static PyObject *open_shared(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *handle;
    Py_ssize_t length, nbytes, offset;
    PyObject *dtype_argument, *shape, *strides;
    if (!PyArg_ParseTuple(args, "(y#nn)OOO", &handle, &length, &nbytes, &offset, &dtype_argument,
                          &shape, &strides) ||
        refuse_during_capture("opening a shared buffer") < 0)
        return NULL;
    Dimensions dimensions;
    size_t unused;
    int ndim = shape_parse(shape, dimensions.shape);
    if (ndim < 0 || shape_parse(strides, dimensions.strides) != ndim ||
        length != IPC_HANDLE_BYTES || nbytes < 0)
        return PyErr_Format(PyExc_ValueError, "the SharedBuffer is damaged");
    PyArray_Descr *dtype = dtype_parse(dtype_argument);
    Device *device = dtype && shape_nbytes(dimensions.shape, ndim, dtype_size(dtype), &unused) == 0
                         ? scope_device()
                         : NULL;
    LeaseObject *lease =
        device ? lease_object_new(runtime_open_shared(device, handle, (size_t)nbytes), false)
               : NULL;
    uintptr_t start = lease ? runtime_lease_address(lease->handle) : 0;
    BufferObject *buffer = buffer_over(
        lease, MEMORY_IPC, dtype,
        &(Layout){start + (uintptr_t)offset, 0, ndim, dimensions.shape, dimensions.strides});
    if (buffer && check_within(buffer, start, (size_t)nbytes) < 0)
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
