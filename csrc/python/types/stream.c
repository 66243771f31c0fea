#include "python/types/stream.h"

#include "python/glue.h"
#include "python/types/device.h"
#include "python/types/event.h"
#include "python/types/scope.h"

enum { LAST_SPECIAL_HANDLE = 2, LOWEST_HANDLE = 1 << 16 };

static PyTypeObject StreamType;

static Stream *own_stream(PyObject *self)
{
    return ((StreamObject *)self)->stream;
}

static int ordinal_of(PyObject *self)
{
    return runtime_device_ordinal(runtime_stream_device(own_stream(self)));
}

/* Takes over the result of a runtime call. */
static PyObject *stream_object(Stream *stream)
{
    StreamObject *self = checked_handle(stream) ? PyObject_New(StreamObject, &StreamType) : NULL;
    if (self) {
        self->stream = stream;
        self->weak_references = NULL;
    } else if (stream)
        runtime_stream_release(stream);
    return (PyObject *)self;
}

StreamObject *adopt_stream(Device *device, ForeignStream foreign)
{
    return (StreamObject *)stream_object(runtime_stream_adopt(device, foreign));
}

typedef struct {
    PyObject *object;
    ForeignStream stream;
    int ordinal; /* -1 unless it is a default stream that names its device */
} NamedStream;

/* The last that is never destroyed, whose object can therefore be kept. */
static NamedStream last_lasting;
static Guard last_guard;

static int ask_for_handle(NamedStream *named)
{
    PyObject *found = glue_stream_handle(named->object);
    unsigned long long handle;
    int lasts;
    int parsed = found && PyArg_ParseTuple(found, "Kpi", &handle, &lasts, &named->ordinal);
    Py_XDECREF(found);
    if (!parsed)
        return -1;
    named->stream = (ForeignStream){(void *)(uintptr_t)handle, lasts};
    if (lasts) {
        guard_lock(&last_guard);
        PyObject *former = last_lasting.object;
        last_lasting = *named;
        Py_INCREF(named->object);
        guard_unlock(&last_guard);
        Py_XDECREF(former);
    }
    return 0;
}

static int find_handle(NamedStream *named)
{
    /* DLPack's consumers give a bare handle each time. The glue refuses one that cannot be. */
    int overflow = 1;
    long long bare = PyLong_CheckExact(named->object)
                         ? PyLong_AsLongLongAndOverflow(named->object, &overflow)
                         : 0;
    if (!overflow && ((bare >= 0 && bare <= LAST_SPECIAL_HANDLE) || bare >= LOWEST_HANDLE)) {
        named->stream.handle = (void *)(uintptr_t)bare;
        return 0;
    }
    guard_lock(&last_guard);
    bool is_last = last_lasting.object == named->object;
    if (is_last)
        *named = last_lasting;
    guard_unlock(&last_guard);
    return is_last ? 0 : ask_for_handle(named);
}

__attribute__((noinline)) static StreamObject *foreign_stream(PyObject *argument, Device *device)
{
    NamedStream named = {.object = argument, .ordinal = -1};
    if (find_handle(&named) < 0)
        return NULL;
    if (named.ordinal >= runtime_device_count())
        return (StreamObject *)PyErr_Format(PyExc_ValueError,
                                            "the stream is on device %d, and this process sees %d",
                                            named.ordinal, runtime_device_count());
    if (named.ordinal >= 0 && !(device = checked_handle(runtime_device(named.ordinal))))
        return NULL;
    return adopt_stream(device, named.stream);
}

int choose_stream(PyObject *argument, Device *device, StreamObject **chosen)
{
    if (likely(!is_given(argument))) {
        *chosen = (StreamObject *)Py_XNewRef(scope_stream(device));
        return 0;
    }
    *chosen = Py_IS_TYPE(argument, &StreamType) ? (StreamObject *)Py_NewRef(argument)
                                                : foreign_stream(argument, device);
    return *chosen ? 0 : -1;
}

static PyObject *stream_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs)
{
    int priority = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|i:Stream", (char *[]){"priority", NULL},
                                     &priority))
        return NULL;
    Device *device = scope_device();
    return device ? stream_object(runtime_stream_create(device, priority)) : NULL;
}

static void stream_dealloc(PyObject *self)
{
    PyObject_ClearWeakRefs(self);
    runtime_stream_release(own_stream(self));
    PyObject_Free(self);
}

static PyObject *get_handle(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromVoidPtr(runtime_stream_handle(own_stream(self), true));
}

static PyObject *cuda_stream(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return Py_BuildValue("iN", 0, get_handle(self, NULL));
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure))
{
    return device_object(ordinal_of(self));
}

static PyObject *get_done(PyObject *self, void *Py_UNUSED(closure))
{
    int done = refuse_during_capture("stream.done") < 0
                   ? -1
                   : checked(runtime_stream_is_done(own_stream(self)));
    return done < 0 ? NULL : PyBool_FromLong(done);
}

static PyObject *synchronize(PyObject *self, PyObject *Py_UNUSED(unused))
{
    if (refuse_during_capture("stream.synchronize()") < 0)
        return NULL;
    return none_unless_failed(checked(runtime_stream_synchronize(own_stream(self))));
}

static PyObject *record(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return refuse_during_capture("stream.record()") < 0 ? NULL
                                                        : event_object_record(own_stream(self));
}

static PyObject *await_stream(PyObject *self)
{
    return refuse_during_capture("waiting for a stream") < 0
               ? NULL
               : glue_await_event(event_object_record(own_stream(self)));
}

static PyObject *wait_for(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *other;
    Stream *stream = own_stream(self);
    StreamObject *leader;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O:wait", (char *[]){"event_or_stream", NULL},
                                     &other) ||
        refuse_during_capture("stream.wait()") < 0)
        return NULL;
    if (is_event(other))
        return none_unless_failed(event_object_lead(other, stream));
    if (other == Py_None)
        return PyErr_Format(PyExc_TypeError, "wait() takes an Event or a stream, not None");
    if (choose_stream(other, runtime_stream_device(stream), &leader) < 0)
        return NULL;
    int status = checked(runtime_stream_follow(stream, leader->stream));
    Py_DECREF(leader);
    return none_unless_failed(status);
}

static PyObject *join(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(checked(runtime_stream_follow(own_stream(self), NULL)));
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return scope_enter(self, ordinal_of(self), SCOPE_STREAM) < 0 ? NULL : Py_NewRef(self);
}

static PyObject *leave(PyObject *self, PyObject *Py_UNUSED(args))
{
    return none_unless_failed(scope_exit(self));
}

static PyObject *stream_repr(PyObject *self)
{
    void *handle = runtime_stream_handle(own_stream(self), false);
    if (!handle)
        return PyUnicode_FromFormat("<cuda_ext.Stream: the default one of device %d>",
                                    ordinal_of(self));
    return PyUnicode_FromFormat("<cuda_ext.Stream %p on device %d>", handle, ordinal_of(self));
}

static PyObject *stream_compare(PyObject *self, PyObject *other, int operation)
{
    bool comparable = Py_IS_TYPE(other, &StreamType);
    return equality(operation, comparable, comparable && own_stream(self) == own_stream(other));
}

static Py_hash_t stream_hash(PyObject *self)
{
    return hash_address(own_stream(self));
}

static PyGetSetDef properties[] = {
    {"handle", get_handle, NULL, "The CUstream as an int; 0 for the default stream.", NULL},
    {"device", get_device, NULL, "The device that it runs on.", NULL},
    {"done", get_done, NULL, "Whether all its work is complete. Does not wait.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"synchronize", synchronize, METH_NOARGS,
     "synchronize($self, /)\n--\n\nWait for all its work."},
    {"record", record, METH_NOARGS,
     "record($self, /)\n--\n\nAn Event that is done when the work queued so far is."},
    {"wait", METHOD(wait_for), METH_VARARGS | METH_KEYWORDS,
     "wait($self, /, event_or_stream)\n--\n\nMake later work on this stream wait for the event, or "
     "for "
     "what is on the other stream now. The host goes on."},
    {"_join", join, METH_NOARGS,
     "_join($self, /)\n--\n\nWait for our work on every other stream of the device."},
    {"__cuda_stream__", cuda_stream, METH_NOARGS, "__cuda_stream__($self, /)\n--\n\n(0, handle)."},
    {"__enter__", enter, METH_NOARGS,
     "__enter__($self, /)\n--\n\nMake it, and its device, current for this thread or asyncio "
     "task."},
    {"__exit__", leave, METH_VARARGS, "__exit__($self, /, *args)\n--\n\n"},
    {0},
};

static PyTypeObject StreamType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Stream",
    .tp_doc =
        "Stream(priority=0)\n--\n\nA queue of work on the current device. Lower priorities "
        "run first. `await stream` waits for its work so far without blocking the event loop.",
    .tp_as_async = &(PyAsyncMethods){.am_await = await_stream},
    .tp_basicsize = sizeof(StreamObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_weaklistoffset = offsetof(StreamObject, weak_references),
    .tp_new = stream_new,
    .tp_dealloc = stream_dealloc,
    .tp_repr = stream_repr,
    .tp_richcompare = stream_compare,
    .tp_hash = stream_hash,
    .tp_getset = properties,
    .tp_methods = methods,
};

static PyObject *current_stream(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    Device *device = scope_device();
    if (!device)
        return NULL;
    PyObject *entered = scope_stream(device);
    return entered ? Py_NewRef(entered) : stream_object(runtime_default_stream(device));
}

int stream_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"current_stream", current_stream, METH_NOARGS,
         "current_stream()\n--\n\nThe stream of the innermost `with stream:`, else the default "
         "stream."},
        {0},
    };
    return add_advising_type(module, &StreamType) < 0 ? -1
                                                      : PyModule_AddFunctions(module, functions);
}
