/* cuda_ext.Texture and cuda_ext.Surface. */
#ifndef CX_PYTHON_TYPES_TEXTURE_H
#define CX_PYTHON_TYPES_TEXTURE_H

#include "python/types/lease.h"

#include "runtime/texture.h"

int texture_register(PyObject *module);
/* NULL, raising nothing, if `object` is neither a Texture nor a Surface. */
Lease *texture_lease(PyObject *object);
bool is_surface_object(PyObject *object);

#endif
