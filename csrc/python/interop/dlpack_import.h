/* Buffers over DLPack tensors. `*buffer` is left NULL for one that the device cannot reach. */
#ifndef CX_PYTHON_INTEROP_DLPACK_IMPORT_H
#define CX_PYTHON_INTEROP_DLPACK_IMPORT_H

#include "python/types/buffer.h"

/* Through the C exchange API; returns 0 if the type lacks it, and 1 if it served. A buffer that is
 * not `lasting` is for the current call alone. */
int dlpack_import_directly(PyObject *object, bool lasting, BufferObject **buffer);
/* Through __dlpack__. With `lasting`, pinned host memory counts as within reach. */
int dlpack_import(PyObject *object, bool lasting, BufferObject **buffer);

typedef struct {
    uintptr_t address;
    size_t nbytes;
    PyArray_Descr *dtype; /* lives for good */
} PackedTensor;

/* 1 for a PyTorch tensor of real numbers, packed in C order on `device`; with `on_default_stream`,
 * only if that is PyTorch's current one. 0 for anything else. This can run Python code. */
int describe_packed_tensor(PyObject *object, const Device *device, bool on_default_stream,
                           PackedTensor *packed);

#endif
