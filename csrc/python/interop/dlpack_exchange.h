/* DLPack's table of C functions, which describes an array with no call into Python. */
#ifndef CX_PYTHON_INTEROP_DLPACK_EXCHANGE_H
#define CX_PYTHON_INTEROP_DLPACK_EXCHANGE_H

#include "python/interop/dlpack_import.h"

/* 1 if it is a PyTorch tensor, of any type, and 0 if not. */
int has_tensor_storage(PyObject *object);
/* Raises if a PyTorch tensor is the negative or the conjugate of its memory. */
int refuse_lazy_signs(PyObject *tensor);
/* 1 if the table has settled what `object` is, and 0 if the other protocols have to. */
int exchange_describe(PyObject *object, bool lasting, AskedStream *asked, ForeignArray *array);
/* For one launch: 1 if it is a tensor that tensor_fields.h reads, and 0 if not. */
int describe_usual_tensor(PyObject *object, AskedStream *asked, ForeignArray *array);

#endif
