#include "python/types/buffer.h"

#include "python/glue.h"
#include "python/specs.h"

const char *const MEMORY_NAMES[] = {"device", "pinned", "managed", "ipc", NULL};

BufferObject *buffer_new(PyTypeObject *type, LeaseObject *lease, Memory memory,
                         PyArray_Descr *dtype, const Layout *layout)
{
    int ndim = layout->ndim;
    BufferObject *self = PyObject_GC_NewVar(BufferObject, type, 2 * (Py_ssize_t)ndim);
    if (!self)
        return NULL;
    ptrdiff_t *shape = self->dimensions, *strides = shape + ndim;
    for (int axis = 0; axis < ndim; axis++) {
        shape[axis] = layout->shape[axis];
        strides[axis] = layout->strides ? layout->strides[axis] : 0;
    }
    if (!layout->strides)
        set_contiguous_strides(strides, shape, ndim, dtype_size(dtype));
    self->lease = (LeaseObject *)Py_NewRef(lease);
    self->dtype = (PyArray_Descr *)Py_NewRef(dtype);
    self->layout = (Layout){layout->address, dtype_size(dtype), ndim, shape, strides};
    self->nbytes = layout_count(&self->layout) * self->layout.itemsize;
    self->memory = memory;
    self->contiguous = !layout->strides || layout_is_contiguous(&self->layout);
    self->readonly = self->untyped = self->unused = false;
    self->variable = self->module = self->weak_references = NULL;
    atomic_init(&self->own_lease, NULL);
    if (lease->has_owner)
        PyObject_GC_Track(self);
    return self;
}

BufferObject *buffer_over(LeaseObject *lease, Memory memory, PyArray_Descr *dtype,
                          const Layout *layout)
{
    BufferObject *self = lease ? buffer_new(&BufferType, lease, memory, dtype, layout) : NULL;
    Py_XDECREF(lease);
    return self;
}

BufferObject *buffer_derive(BufferObject *base, PyArray_Descr *dtype, const Layout *layout)
{
    if (buffer_check_open(base) < 0)
        return NULL;
    BufferObject *self = buffer_new(&BufferType, base->lease, base->memory, dtype, layout);
    if (self) {
        self->readonly = base->readonly;
        self->untyped = base->untyped;
        self->unused = base->unused;
        self->variable = Py_XNewRef(base->variable);
    }
    return self;
}

static void buffer_dealloc(PyObject *object)
{
    BufferObject *self = (BufferObject *)object;
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs(object);
    lease_handle_free(self->own_lease);
    Py_DECREF(self->lease);
    Py_DECREF(self->dtype);
    Py_XDECREF(self->variable);
    Py_XDECREF(self->module);
    PyObject_GC_Del(self);
}

static int buffer_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((BufferObject *)self)->lease);
    return 0;
}

PyObject *buffer_type_text(BufferObject *buffer)
{
    char shape[LAYOUT_MAX_DIMS * 22] = "";
    size_t used = 0;
    for (int axis = 0; axis < buffer->layout.ndim; axis++)
        used += (size_t)snprintf(shape + used, sizeof shape - used, "%s%td", axis ? ", " : "",
                                 buffer->layout.shape[axis]);
    PyObject *name = glue_dtype_text(buffer->dtype);
    PyObject *text = name ? PyUnicode_FromFormat("%S[%s]", name, shape) : NULL;
    Py_XDECREF(name);
    return text;
}

PyObject *buffer_subject(BufferObject *buffer)
{
    if (buffer->variable)
        return PyUnicode_FromFormat("symbol %R", PyTuple_GET_ITEM(buffer->variable, VARIABLE_NAME));
    PyObject *type = buffer_type_text(buffer);
    PyObject *text = type ? PyUnicode_FromFormat("buffer %U", type) : NULL;
    Py_XDECREF(type);
    return text;
}

int buffer_refuse_closed(BufferObject *buffer)
{
    return raise_about(buffer_subject(buffer), PyExc_ValueError, "%s has been closed",
                       buffer->variable ? "its module" : "it");
}

int buffer_keep_memory(BufferObject *buffer)
{
    if (buffer->own_lease)
        return 0;
    Lease *none = NULL, *lease = checked_handle(runtime_lease_duplicate(buffer->lease->handle));
    if (lease && !atomic_compare_exchange_strong(&buffer->own_lease, &none, lease))
        lease_handle_free(lease);
    return lease ? 0 : -1;
}

PyTypeObject BufferType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Buffer",
    .tp_basicsize = sizeof(BufferObject),
    .tp_itemsize = sizeof(ptrdiff_t),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = buffer_traverse,
    .tp_weaklistoffset = offsetof(BufferObject, weak_references),
    .tp_dealloc = buffer_dealloc,
};
