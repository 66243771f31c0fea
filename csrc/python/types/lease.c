#include "python/types/lease.h"

#include "python/errors.h"

static const char EXPORT_NAME[] = "cuda_ext.export";

static void lease_dealloc(PyObject *self)
{
    Resource *resource = ((Lease *)self)->resource;
    PyObject_GC_UnTrack(self);
    PyObject_GC_Del(self);
    resource_release(resource);
}

/* An owner can refer to its own buffer. It must not be collected while anything else needs its
 * memory. */
static int lease_traverse(PyObject *self, visitproc visit, void *arg)
{
    const Resource *resource = ((Lease *)self)->resource;
    if (resource && resource->references == 1 && resource_is_idle(resource))
        Py_VISIT(resource->owner);
    return 0;
}

static PyTypeObject LeaseType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext._core.Lease",
    .tp_basicsize = sizeof(Lease),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = lease_traverse,
    .tp_dealloc = lease_dealloc,
};

int lease_register(void)
{
    return PyType_Ready(&LeaseType);
}

Lease *lease_new(Resource *resource)
{
    Lease *lease = resource ? PyObject_GC_New(Lease, &LeaseType) : NULL;
    if (!lease) {
        resource_release(resource);
        return NULL;
    }
    lease->resource = resource;
    lease->device = resource->device;
    lease->exports = 0;
    if (resource->owner)
        PyObject_GC_Track(lease);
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
