/* Reads a contiguous PyTorch tensor from its own fields, for a launch. Asking PyTorch takes three
 * calls for each tensor, one of which gives up the GIL.
 *
 * The fields are private, so their layout is first checked on samples. Then a tensor is read only
 * if it is of the same kind as one that PyTorch has described: with the same dtype, device, flags
 * and dispatch keys, none of which is decoded. Any other is left to DLPack. */
#ifndef CX_PYTHON_INTEROP_TENSOR_FIELDS_H
#define CX_PYTHON_INTEROP_TENSOR_FIELDS_H

#include "python/interop/dlpack.h"
#include "python/interop/foreign_array.h"

/* Whether this PyTorch has the layout that the other two need. `type` is that of a tensor. */
__attribute__((cold)) int tensor_fields_check(PyTypeObject *type);
/* After PyTorch has said that it is `described`, and neither negated nor conjugated. */
__attribute__((noinline)) void tensor_fields_learn(PyObject *tensor, const DLTensor *described,
                                                   PyArray_Descr *dtype);
/* Fills in the measured array, but for where it is and its stream. The owner is its storage, or
 * while that has no Python object, the tensor. */
bool tensor_fields_read(PyObject *tensor, ForeignArray *array, DLDevice *device);

#endif
