/* Reads DLPack tensors. `array->device` stays NULL for one that no device can reach. */
#ifndef CX_PYTHON_INTEROP_DLPACK_IMPORT_H
#define CX_PYTHON_INTEROP_DLPACK_IMPORT_H

#include "python/interop/dlpack.h"
#include "python/interop/foreign_array.h"

/* Through __dlpack__. With `lasting`, pinned host memory counts as within reach. */
int dlpack_describe(PyObject *object, bool lasting, ForeignArray *array);

static inline bool dlpack_is_on_gpu(DLDevice device)
{
    return device.device_type == DL_CUDA || device.device_type == DL_CUDA_MANAGED;
}

/* Fills in `device` and `memory`, given the address and the shape. */
int dlpack_place(DLDevice device, ForeignArray *array);
/* These fill in all but the owner and the stream. Only the second knows what is read-only. */
int dlpack_read(const DLTensor *tensor, ForeignArray *array);
int dlpack_read_versioned(const DLManagedTensorVersioned *managed, ForeignArray *array);
/* An object that deletes the tensor in the end. Takes it over, also on failure. */
PyObject *dlpack_owner(DLManagedTensorVersioned *managed);

#endif
