/* cuda_ext.Texture and cuda_ext.Surface. */
#ifndef CX_PYTHON_TYPES_TEXTURE_TYPE_H
#define CX_PYTHON_TYPES_TEXTURE_TYPE_H

#include "python/core.h"

int texture_register(PyObject *module);

#endif
