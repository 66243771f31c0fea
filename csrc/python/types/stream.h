/* cuda_ext.Stream, and the `stream=` argument. */
#ifndef CX_PYTHON_TYPES_STREAM_H
#define CX_PYTHON_TYPES_STREAM_H

#include "python/runtime_calls.h"

/* Users see only our own streams and the default one. Others are wrapped for the length of a call.
 */
typedef struct {
    PyObject ob_base;
    Stream *stream;
    PyObject *weak_references;
} StreamObject;

int stream_register(PyObject *module);

/* The stream that the user chose for work on `device`, by `argument` (which may be NULL or None) or
 * by `with stream:`. `*chosen` is a new reference, or NULL if there is no choice. */
int choose_stream(PyObject *argument, Device *device, StreamObject **chosen);
StreamObject *adopt_stream(Device *device, ForeignStream foreign);

static inline Stream *stream_of(const StreamObject *chosen)
{
    return chosen ? chosen->stream : NULL;
}

#endif
