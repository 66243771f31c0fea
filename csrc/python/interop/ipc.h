/* CUDA IPC: the calls behind cuda_ext.SharedBuffer. */
#ifndef CX_PYTHON_INTEROP_IPC_H
#define CX_PYTHON_INTEROP_IPC_H

#include "python/types/buffer.h"

int ipc_register(PyObject *module);
PyObject *buffer_share(PyObject *self, PyObject *unused);
PyObject *buffer_ipc_handle(PyObject *object, PyObject *unused);

#endif
