/* cuda_ext.TensorMap: the bytes of a CUtensorMap, and the array that they describe. */
#ifndef CX_PYTHON_TYPES_TENSOR_MAP_H
#define CX_PYTHON_TYPES_TENSOR_MAP_H

#include "python/types/buffer.h"

typedef struct {
    PyObject ob_base;
    BufferObject *buffer;
    PyObject *foreign; /* the array as it came, if it is another library's; else NULL */
    TensorMapFormat format;
    char encoded[TENSOR_MAP_BYTES];
    PyObject *weak_references;
} TensorMapObject;

extern PyTypeObject TensorMapType;

static inline bool is_tensor_map(PyObject *object)
{
    return Py_IS_TYPE(object, &TensorMapType);
}

int tensor_map_register(PyObject *module);

#endif
