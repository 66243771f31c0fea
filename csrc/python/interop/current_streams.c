#include "python/interop/current_streams.h"

#include "python/glue.h"
#include "python/types/stream.h"

static int note_stream(LeaseObject *lease, PyObject *description)
{
    unsigned long long handle;
    int lasts;
    if (!PyArg_Parse(description, "(Kp)", &handle, &lasts))
        return -1;
    StreamObject *stream =
        adopt_stream(lease->device, (ForeignStream){(void *)(uintptr_t)handle, lasts});
    int status = stream ? checked(runtime_lease_note_use(lease->handle, stream->stream)) : -1;
    Py_XDECREF(stream);
    return status;
}

int note_current_streams(LeaseObject *lease)
{
    if (runtime_is_cpu() || !runtime_lease_is_shared(lease->handle))
        return 0;
    PyObject *streams = glue_current_streams(lease->ordinal);
    int status = streams ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(streams); i++)
        status = note_stream(lease, PyTuple_GET_ITEM(streams, i));
    Py_XDECREF(streams);
    return status;
}
