#include "python/types/texture.h"

static void texture_dealloc(PyObject *object)
{
    TextureObject *self = (TextureObject *)object;
    PyObject_ClearWeakRefs(object);
    Py_DECREF(self->lease);
    Py_DECREF(self->dtype);
    PyObject_Free(self);
}

#define TEXTURE_SLOTS                                                                              \
    .ob_base = {PyObject_HEAD_INIT(NULL) 0}, .tp_basicsize = sizeof(TextureObject),                \
    .tp_flags = Py_TPFLAGS_DEFAULT, .tp_weaklistoffset = offsetof(TextureObject, weak_references), \
    .tp_dealloc = texture_dealloc

PyTypeObject TextureType = {TEXTURE_SLOTS, .tp_name = "cuda_ext.Texture"};
PyTypeObject SurfaceType = {TEXTURE_SLOTS, .tp_name = "cuda_ext.Surface"};
