#include "python/types/event.h"

#include "runtime/wait.h"

typedef struct {
    PyObject ob_base;
    CUevent handle;
    Stream *stream;
    uint64_t tick;
} EventObject;

static PyTypeObject EventType;

bool is_event(PyObject *object)
{
    return Py_IS_TYPE(object, &EventType);
}

static int record_entered(EventObject *self)
{
    Stream *stream = self->stream;
    CUevent handle = NULL;
    if (stream_is_captured(stream))
        return fail_driver(NULL, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "stream.record()");
    if (DRIVER(stream->device, cuEventCreate, &handle, CU_EVENT_DEFAULT) < 0)
        return -1;
    self->handle = handle;
    self->tick = stream->queued;
    return DRIVER(stream->device, cuEventRecord, handle, stream->handle);
}

PyObject *event_record(Stream *stream)
{
    EventObject *self = PyObject_New(EventObject, &EventType);
    if (!self)
        return NULL;
    self->handle = NULL;
    self->stream = stream_retain(stream);
    CUcontext previous;
    int status = device_enter(stream->device, &previous);
    if (status == 0) {
        status = record_entered(self);
        device_leave(stream->device, previous);
    }
    if (status < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

int event_lead(PyObject *event, Stream *follower)
{
    const EventObject *self = (EventObject *)event;
    Device *device = follower->device;
    CUcontext previous;
    if (device_check(self->stream->device) < 0 || device_enter(device, &previous) < 0)
        return -1;
    int status = DRIVER(device, cuStreamWaitEvent, follower->handle, self->handle, 0);
    device_leave(device, previous);
    return status;
}

static void event_dealloc(PyObject *object)
{
    EventObject *self = (EventObject *)object;
    Device *device = self->stream->device;
    CUcontext previous;
    if (self->handle && !host_is_exiting() && device_enter_to_free(device, &previous)) {
        cu.cuEventDestroy(self->handle);
        device_leave(device, previous);
    }
    stream_release(self->stream);
    PyObject_Free(self);
}

static int wait_for(const EventObject *self)
{
    if (refuse_during_capture("waiting for an event") < 0)
        return -1;
    return wait_for_event(self->handle, self->stream, self->tick);
}

static PyObject *synchronize(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(wait_for((EventObject *)self));
}

static PyObject *get_done(PyObject *object, void *Py_UNUSED(closure))
{
    const EventObject *self = (EventObject *)object;
    int done = event_is_done(self->handle, self->stream, self->tick);
    return done < 0 ? NULL : PyBool_FromLong(done);
}

static PyObject *elapsed_ms(PyObject *object, PyObject *args, PyObject *kwargs)
{
    const EventObject *start = (EventObject *)object, *end;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!:elapsed_ms", (char *[]){"end", NULL},
                                     &EventType, &end))
        return NULL;
    Device *device = start->stream->device;
    if (end->stream->device != device)
        return PyErr_Format(PyExc_ValueError,
                            "elapsed_ms() needs two events of one device, and got %d and %d",
                            device->ordinal, end->stream->device->ordinal);
    CUcontext previous;
    if (wait_for(end) < 0 || wait_for(start) < 0 || device_enter(device, &previous) < 0)
        return NULL;
    float milliseconds = 0;
    int status = DRIVER(device, cuEventElapsedTime, &milliseconds, start->handle, end->handle);
    device_leave(device, previous);
    return status < 0 ? NULL : PyFloat_FromDouble(milliseconds);
}

static PyGetSetDef properties[] = {
    {"done", get_done, NULL, "Whether the work before it is complete. Does not wait.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"synchronize", synchronize, METH_NOARGS,
     "synchronize($self, /)\n--\n\nWait for the work before it."},
    {"elapsed_ms", METHOD(elapsed_ms), METH_VARARGS | METH_KEYWORDS,
     "elapsed_ms($self, /, end)\n--\n\nWait for both events, and give the device's time from this "
     "one to `end`."},
    {0},
};

static PyTypeObject EventType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Event",
    .tp_doc = "A point in a stream, made by Stream.record().",
    .tp_basicsize = sizeof(EventObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = event_dealloc,
    .tp_getset = properties,
    .tp_methods = methods,
};

int event_register(PyObject *module)
{
    return PyModule_AddType(module, &EventType);
}
