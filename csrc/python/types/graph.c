#include "python/types/graph.h"

#include "python/keywords.h"
#include "python/types/scope.h"
#include "python/types/stream.h"
#include "runtime/graph.h"

typedef enum { GRAPH_EMPTY, GRAPH_RECORDING, GRAPH_READY, GRAPH_DISCARDED } GraphState;

typedef struct {
    PyObject ob_base;
    Graph *graph;
    GraphState state;
    PyObject *weak_references;
} GraphObject;

static PyObject *graph_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, ":Graph", (char *[]){NULL}))
        return NULL;
    return type->tp_alloc(type, 0);
}

static void discard(GraphObject *self)
{
    Graph *graph = self->graph;
    self->graph = NULL;
    self->state = GRAPH_DISCARDED;
    if (graph)
        resource_release(&graph->base);
}

static void graph_dealloc(PyObject *object)
{
    GraphObject *self = (GraphObject *)object;
    if (self->weak_references)
        PyObject_ClearWeakRefs(object);
    if (self->graph && self->graph == graph_being_recorded())
        graph_end(self->graph, false);
    else if (self->state == GRAPH_RECORDING)
        self->graph = NULL; /* another thread still records into it */
    discard(self);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *enter(PyObject *object, PyObject *Py_UNUSED(unused))
{
    GraphObject *self = (GraphObject *)object;
    Device *device = scope_device();
    if (!device)
        return NULL;
    if (self->state != GRAPH_EMPTY)
        return PyErr_Format(PyExc_ValueError, "a graph is captured once; make a new cx.Graph()");
    self->graph = graph_begin(device);
    if (!self->graph)
        return NULL;
    self->state = GRAPH_RECORDING;
    return Py_NewRef(object);
}

static PyObject *leave(PyObject *object, PyObject *args)
{
    GraphObject *self = (GraphObject *)object;
    if (self->state != GRAPH_RECORDING || self->graph != graph_being_recorded())
        return PyErr_Format(PyExc_ValueError, "this thread is not capturing that graph");
    bool succeeded = PyTuple_GET_SIZE(args) == 0 || PyTuple_GET_ITEM(args, 0) == Py_None;
    int status = graph_end(self->graph, succeeded);
    if (succeeded && status == 0)
        self->state = GRAPH_READY;
    else
        discard(self);
    return none_unless_failed(status);
}

static PyObject *launch(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                        PyObject *kwnames)
{
    static const char *const WHY_NOT[] = {
        [GRAPH_EMPTY] = "nothing has been captured; use `with cx.Graph() as graph:`",
        [GRAPH_RECORDING] = "it is still being captured; leave the `with` block first",
        [GRAPH_DISCARDED] = "its capture failed, so it was discarded",
    };
    static Keywords keywords = {.function = "launch()", .positional = 1, .names = {"stream"}};
    GraphObject *self = (GraphObject *)object;
    PyObject *argument[1] = {0};
    Stream *stream;
    if (keywords_parse(&keywords, args, nargs, kwnames, argument) < 0)
        return NULL;
    if (self->state != GRAPH_READY)
        return PyErr_Format(PyExc_ValueError, "the graph cannot be launched: %s",
                            WHY_NOT[self->state]);
    if (chosen_stream(argument[0], self->graph->base.device, &stream) < 0)
        return NULL;
    int status = graph_launch(self->graph, stream);
    stream_release(stream);
    return none_unless_failed(status);
}

static PyMethodDef methods[] = {
    {"launch", METHOD(launch), FASTCALL,
     "launch($self, /, stream=None)\n--\n\nReplay the captured work."},
    {"__enter__", enter, METH_NOARGS,
     "__enter__($self, /)\n--\n\nStart capturing this thread's work."},
    {"__exit__", leave, METH_VARARGS, "__exit__($self, /, *args)\n--\n\n"},
    {0},
};

static PyTypeObject GraphType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Graph",
    .tp_doc =
        "Graph()\n--\n\n`with Graph() as graph:` records this thread's launches, fills and copies, "
        "and "
        "runs nothing; graph.launch() replays them in that order. It keeps alive all that it uses.",
    .tp_basicsize = sizeof(GraphObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_weaklistoffset = offsetof(GraphObject, weak_references),
    .tp_new = graph_new,
    .tp_dealloc = graph_dealloc,
    .tp_methods = methods,
};

int graph_register(PyObject *module)
{
    return PyModule_AddType(module, &GraphType);
}
