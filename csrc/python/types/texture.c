#include "python/types/texture.h"

static void texture_dealloc(PyObject *object)
{
    TextureObject *self = (TextureObject *)object;
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs(object);
    Py_XDECREF(self->foreign);
    Py_DECREF(self->lease);
    Py_DECREF(self->dtype);
    PyObject_GC_Del(self);
}

static int texture_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((TextureObject *)self)->foreign);
    return 0;
}

#define TEXTURE_SLOTS                                                                              \
    .ob_base = {PyObject_HEAD_INIT(NULL) 0}, .tp_basicsize = sizeof(TextureObject),                \
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, .tp_traverse = texture_traverse,          \
    .tp_weaklistoffset = offsetof(TextureObject, weak_references), .tp_dealloc = texture_dealloc

PyTypeObject TextureType = {TEXTURE_SLOTS, .tp_name = "cuda_ext.Texture"};
PyTypeObject SurfaceType = {TEXTURE_SLOTS, .tp_name = "cuda_ext.Surface"};
