/* The object behind cuda_ext.Texture and cuda_ext.Surface. */
#ifndef CX_PYTHON_TYPES_TEXTURE_H
#define CX_PYTHON_TYPES_TEXTURE_H

#include "python/types/lease.h"

typedef struct {
    PyObject ob_base;
    LeaseObject *lease;
    PyArray_Descr *dtype;
    TextureKind kind;
    bool scales_integers;
    int ndim; /* the axis of the channels included */
    ptrdiff_t shape[LAYOUT_MAX_DIMS];
    struct {
        uintptr_t address;
        Memory memory;
        bool readonly;
    } texels;          /* where a buffer texture reads them */
    PyObject *foreign; /* another library's array that a buffer texture reads; else NULL */
    PyObject *weak_references;
} TextureObject;

/* texture_type.c gives them their methods. */
extern PyTypeObject TextureType, SurfaceType;

static inline bool is_surface_object(PyObject *object)
{
    return Py_IS_TYPE(object, &SurfaceType);
}

/* NULL, raising nothing, if `object` is neither a Texture nor a Surface. */
static inline LeaseObject *texture_lease(PyObject *object)
{
    return Py_IS_TYPE(object, &TextureType) || is_surface_object(object)
               ? ((TextureObject *)object)->lease
               : NULL;
}

#endif
