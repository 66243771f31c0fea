#include "python/types/event.h"

#include "python/glue.h"

typedef struct {
    PyObject ob_base;
    Event *event;
} EventObject;

static PyTypeObject EventType;

bool is_event(PyObject *object)
{
    return Py_IS_TYPE(object, &EventType);
}

static Event *event_of(PyObject *self)
{
    return ((EventObject *)self)->event;
}

PyObject *event_object_record(Stream *stream)
{
    Event *event = checked_handle(runtime_event_record(stream));
    EventObject *self = event ? PyObject_New(EventObject, &EventType) : NULL;
    if (self)
        self->event = event;
    else if (event)
        runtime_event_free(event);
    return (PyObject *)self;
}

int event_object_lead(PyObject *event, Stream *follower)
{
    return checked(runtime_event_lead(event_of(event), follower));
}

static void event_dealloc(PyObject *self)
{
    runtime_event_free(event_of(self));
    PyObject_Free(self);
}

static PyObject *synchronize(PyObject *self, PyObject *Py_UNUSED(unused))
{
    if (refuse_during_capture("waiting for an event") < 0)
        return NULL;
    return none_unless_failed(checked(runtime_event_synchronize(event_of(self))));
}

static PyObject *await_event(PyObject *self)
{
    return refuse_during_capture("waiting for an event") < 0 ? NULL
                                                             : glue_await_event(Py_NewRef(self));
}

static PyObject *is_over(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(runtime_event_is_over(event_of(self)));
}

static PyObject *finish(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(checked(runtime_event_finish(event_of(self))));
}

static PyObject *get_done(PyObject *self, void *Py_UNUSED(closure))
{
    int done = checked(runtime_event_is_done(event_of(self)));
    return done < 0 ? NULL : PyBool_FromLong(done);
}

static PyObject *elapsed_ms(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *end;
    float milliseconds = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!:elapsed_ms", (char *[]){"end", NULL},
                                     &EventType, &end) ||
        refuse_during_capture("waiting for an event") < 0 ||
        checked(runtime_event_elapsed_ms(event_of(self), event_of(end), &milliseconds)) < 0)
        return NULL;
    return PyFloat_FromDouble(milliseconds);
}

static PyGetSetDef properties[] = {
    {"done", get_done, NULL, "Whether the work before it is complete. Does not wait.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"synchronize", synchronize, METH_NOARGS,
     "synchronize($self, /)\n--\n\nWait for the work before it."},
    {"_is_over", is_over, METH_NOARGS,
     "_is_over($self, /)\n--\n\nWhether a wait would end at once. Raises nothing."},
    {"_finish", finish, METH_NOARGS,
     "_finish($self, /)\n--\n\nThat wait. It frees nothing that could block."},
    {"elapsed_ms", METHOD(elapsed_ms), METH_VARARGS | METH_KEYWORDS,
     "elapsed_ms($self, /, end)\n--\n\nWait for both events, and give the device's time from this "
     "one to `end`."},
    {0},
};

static PyObject *refuse_new(PyTypeObject *Py_UNUSED(type), PyObject *Py_UNUSED(args),
                            PyObject *Py_UNUSED(kwargs))
{
    return PyErr_Format(PyExc_TypeError, "an Event comes from current_stream().record(), or from "
                                         "the record() of another stream");
}

static PyTypeObject EventType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Event",
    .tp_doc = "A point in a stream, made by Stream.record(). `await event` waits for it without "
              "blocking the event loop.",
    .tp_as_async = &(PyAsyncMethods){.am_await = await_event},
    .tp_basicsize = sizeof(EventObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = refuse_new,
    .tp_dealloc = event_dealloc,
    .tp_getset = properties,
    .tp_methods = methods,
};

int event_register(PyObject *module)
{
    return add_advising_type(module, &EventType);
}
