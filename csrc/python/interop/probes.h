/* Requests through the buffer protocol by libraries that want the device's memory. */
#ifndef CX_PYTHON_INTEROP_PROBES_H
#define CX_PYTHON_INTEROP_PROBES_H

#include "python/core.h"

/* Numba's dispatcher tells arrays apart by their buffers where it can. A snapshot would cost each
 * launch a download, and pass a strided view for a packed one. Refused, it uses DLPack. */
static inline bool is_probe_for_device_array(int flags)
{
    PyObject *globals = flags == PyBUF_RECORDS_RO ? PyEval_GetGlobals() : NULL;
    PyObject *name = globals ? PyDict_GetItemString(globals, "__name__") : NULL;
    return name && PyUnicode_Check(name) &&
           PyUnicode_CompareWithASCIIString(name, "numba.cuda.dispatcher") == 0;
}

#endif
