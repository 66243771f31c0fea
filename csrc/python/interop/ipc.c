#include "python/interop/ipc.h"

#include "python/glue.h"
#include "python/interop/current_streams.h"
#include "python/interop/foreign_array.h"
#include "python/startup.h"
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
    char handle[IPC_HANDLE_BYTES], uuid[UUID_BYTES];
    Lease *lease = self->lease->handle;
    if (refuse_during_capture("share()") < 0 || buffer_check_open(self) < 0 ||
        note_current_streams(self->lease) < 0 ||
        checked(runtime_device_uuid(self->lease->ordinal, uuid)) < 0 ||
        checked(runtime_share(lease, handle)) < 0)
        return NULL;
    return Py_BuildValue("y#nny#", handle, (Py_ssize_t)sizeof handle,
                         (Py_ssize_t)runtime_lease_bytes(lease),
                         (Py_ssize_t)(self->layout.address - runtime_lease_address(lease)), uuid,
                         (Py_ssize_t)sizeof uuid);
}

/* The device that holds the memory, unless a block chooses one that reaches it. The current one if
 * that is unknown or hidden from this process: the driver may still serve it as a peer. */
static Device *device_for_shared(const char *uuid)
{
    if (ensure_started() < 0)
        return NULL;
    for (int home = 0; uuid && home < runtime_device_count(); home++) {
        char own[UUID_BYTES];
        if (checked(runtime_device_uuid(home, own)) < 0)
            return NULL;
        if (memcmp(own, uuid, sizeof own) == 0 &&
            !(scope_has_device() && runtime_device_reaches(scope_ordinal(), home)))
            return checked_handle(runtime_device(home));
    }
    return scope_device();
}

static PyObject *open_shared(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *handle, *uuid = NULL; /* format 1 has none */
    Py_ssize_t length, nbytes, offset, uuid_length = UUID_BYTES;
    PyObject *memory, *dtype_argument, *shape, *strides;
    if (!PyArg_ParseTuple(args, "O!OOO", &PyTuple_Type, &memory, &dtype_argument, &shape,
                          &strides) ||
        !PyArg_ParseTuple(memory, "y#nn|y#", &handle, &length, &nbytes, &offset, &uuid,
                          &uuid_length) ||
        refuse_during_capture("opening a shared buffer") < 0)
        return NULL;
    Dimensions dimensions;
    size_t unused;
    int ndim = shape_parse(shape, dimensions.shape);
    if (ndim < 0 || shape_parse(strides, dimensions.strides) != ndim ||
        length != IPC_HANDLE_BYTES || uuid_length != UUID_BYTES || nbytes < 0)
        return PyErr_Format(PyExc_ValueError, "the SharedBuffer is damaged");
    PyArray_Descr *dtype = dtype_parse(dtype_argument);
    Device *device = dtype && shape_nbytes(dimensions.shape, ndim, dtype_size(dtype), &unused) == 0
                         ? device_for_shared(uuid)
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
