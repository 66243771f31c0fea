#include "python/types/lease.h"

static const char EXPORT_NAME[] = "cuda_ext.export";

void lease_handle_free(Lease *handle)
{
    if (handle) {
        runtime_lease_free(handle);
        take_leftovers();
    }
}

static void lease_dealloc(PyObject *self)
{
    Lease *handle = ((LeaseObject *)self)->handle;
    PyObject_GC_UnTrack(self);
    PyObject_GC_Del(self);
    lease_handle_free(handle);
}

/* An owner can refer to its own buffer. It must not be collected while anything else needs its
 * memory. */
static int lease_traverse(PyObject *self, visitproc visit, void *arg)
{
    PyObject *owner = runtime_lease_sole_owner(((LeaseObject *)self)->handle);
    Py_VISIT(owner);
    return 0;
}

static PyTypeObject LeaseType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext._core.Lease",
    .tp_basicsize = sizeof(LeaseObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = lease_traverse,
    .tp_dealloc = lease_dealloc,
};

int lease_register(void)
{
    return PyType_Ready(&LeaseType);
}

bool is_lease_object(PyObject *object)
{
    return Py_IS_TYPE(object, &LeaseType);
}

LeaseObject *lease_object_new(Lease *handle, bool has_owner)
{
    LeaseObject *lease = checked_handle(handle) ? PyObject_GC_New(LeaseObject, &LeaseType) : NULL;
    if (!lease) {
        lease_handle_free(handle);
        return NULL;
    }
    lease->handle = handle;
    lease->device = runtime_lease_device(handle);
    lease->ordinal = runtime_device_ordinal(lease->device);
    lease->is_column_major = lease->is_pin = false;
    lease->has_owner = has_owner;
    if (has_owner)
        PyObject_GC_Track(lease);
    return lease;
}

int lease_close_or_raise(LeaseObject *lease, const char *what)
{
    size_t exports = runtime_lease_close(lease->handle);
    take_leftovers();
    if (exports == 0)
        return 0;
    return raise_error(
        PyExc_BufferError,
        "the %s cannot be closed while its memory is exported (%zu arrays, tensors or "
        "memoryviews); delete those first",
        what, exports);
}

static void end_export(PyObject *capsule)
{
    LeaseObject *lease = PyCapsule_GetPointer(capsule, EXPORT_NAME);
    runtime_export_end(lease->handle);
    Py_DECREF(lease);
}

PyObject *lease_export(LeaseObject *lease)
{
    if (checked(runtime_export_begin(lease->handle)) < 0)
        return NULL;
    PyObject *capsule = PyCapsule_New(lease, EXPORT_NAME, end_export);
    if (capsule)
        Py_INCREF(lease);
    else
        runtime_export_end(lease->handle);
    return capsule;
}
