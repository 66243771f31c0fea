/* cuda_ext.Stream, and the `stream=` argument. */
#ifndef CX_PYTHON_TYPES_STREAM_H
#define CX_PYTHON_TYPES_STREAM_H

#include "python/core.h"

#include "runtime/stream.h"

int stream_register(PyObject *module);

/* The stream that the user chose for work on `device`, by `argument` (which may be NULL or None) or
 * by `with stream:`. `*stream` is a new reference, or NULL if there is no choice. */
int chosen_stream(PyObject *argument, Device *device, Stream **stream);

/* Borrowed; NULL for anything but a cx.Stream. */
Stream *stream_if_ours(PyObject *object);

#endif
