#include "python/core/lease.h"

#include "python/core/errors.h"

static const char EXPORT_NAME[] = "cuda_ext.export";

static void lease_dealloc(PyObject *self)
{
    Resource *resource = ((Lease *)self)->resource;
    PyObject_Free(self);
    resource_release(resource);
}

static PyTypeObject LeaseType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext._core.Lease",
    .tp_basicsize = sizeof(Lease),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = lease_dealloc,
};

int lease_register(void)
{
    return PyType_Ready(&LeaseType);
}

Lease *lease_new(Resource *resource)
{
    Lease *lease = resource ? PyObject_New(Lease, &LeaseType) : NULL;
    if (!lease) {
        resource_release(resource);
        return NULL;
    }
    lease->resource = resource;
    lease->device = resource->device;
    lease->exports = 0;
    return lease;
}

int lease_close(Lease *lease, const char *what)
{
    if (lease->exports)
        return raise_error(
            PyExc_BufferError,
            "the %s cannot be closed while its memory is exported (%zd arrays, tensors or "
            "memoryviews); delete those first",
            what, lease->exports);
    Resource *resource = lease->resource;
    lease->resource = NULL;
    resource_release(resource);
    return 0;
}

static void end_export(PyObject *capsule)
{
    Lease *lease = PyCapsule_GetPointer(capsule, EXPORT_NAME);
    lease->exports--;
    Py_DECREF(lease);
}

PyObject *lease_export(Lease *lease)
{
    PyObject *capsule = PyCapsule_New(lease, EXPORT_NAME, end_export);
    if (capsule) {
        Py_INCREF(lease);
        lease->exports++;
    }
    return capsule;
}
