#include "python/types/graph.h"

#include "python/keywords.h"
#include "python/output.h"
#include "python/types/lease.h"
#include "python/types/scope.h"
#include "python/types/stream.h"

typedef enum { GRAPH_EMPTY, GRAPH_RECORDING, GRAPH_READY, GRAPH_DISCARDED } GraphState;

typedef struct {
    PyObject ob_base;
    _Atomic(GraphState) state;
    _Atomic(Lease *) lease; /* NULL until its capture has begun */
    PyObject *block;        /* stands for its `with` block, which must not keep it alive */
    bool prints;
    PyObject *weak_references;
} GraphObject;

static PyObject *graph_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, ":Graph", (char *[]){NULL}))
        return NULL;
    GraphObject *self = (GraphObject *)type->tp_alloc(type, 0);
    if (self && !(self->block = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static bool is_recorded_here(GraphObject *self)
{
    Lease *lease = self->lease;
    return lease && runtime_is_recording(lease);
}

/* Keeps an exception that is set. */
static void leave_block(GraphObject *self)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (scope_exit(self->block) < 0)
        PyErr_WriteUnraisable(NULL);
    PyErr_Restore(type, value, traceback);
}

static void graph_dealloc(PyObject *object)
{
    GraphObject *self = (GraphObject *)object;
    PyObject_ClearWeakRefs(object);
    if (is_recorded_here(self)) {
        runtime_graph_end(self->lease, false);
        leave_block(self);
    }
    Py_XDECREF(self->block);
    lease_handle_free(self->lease);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *enter(PyObject *object, PyObject *Py_UNUSED(unused))
{
    GraphObject *self = (GraphObject *)object;
    Device *device = scope_device();
    if (!device)
        return NULL;
    GraphState empty = GRAPH_EMPTY;
    if (!atomic_compare_exchange_strong(&self->state, &empty, GRAPH_RECORDING))
        return PyErr_Format(PyExc_ValueError, "a graph is captured once; make a new cx.Graph()");
    if (refuse_during_capture("starting another capture") == 0 &&
        scope_enter(self->block, 0, SCOPE_GRAPH) == 0) {
        self->lease = checked_handle(runtime_graph_begin(device, scope_is_graph, self->block));
        if (self->lease)
            return Py_NewRef(object);
        leave_block(self);
    }
    self->state = GRAPH_EMPTY;
    return NULL;
}

static PyObject *leave(PyObject *object, PyObject *args)
{
    GraphObject *self = (GraphObject *)object;
    if (!is_recorded_here(self))
        return PyErr_Format(PyExc_ValueError, "this thread is not capturing that graph");
    bool succeeded = PyTuple_GET_SIZE(args) == 0 || PyTuple_GET_ITEM(args, 0) == Py_None;
    int prints = runtime_graph_end(self->lease, succeeded);
    self->prints = prints > 0;
    self->state = succeeded && prints >= 0 ? GRAPH_READY : GRAPH_DISCARDED;
    if (self->state == GRAPH_DISCARDED)
        runtime_lease_close(self->lease);
    checked(prints);
    leave_block(self);
    return none_unless_failed(prints);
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
    StreamObject *stream;
    if (keywords_parse(&keywords, args, nargs, kwnames, argument) < 0)
        return NULL;
    GraphState state = self->state;
    if (state != GRAPH_READY)
        return PyErr_Format(PyExc_ValueError, "the graph cannot be launched: %s", WHY_NOT[state]);
    if (choose_stream(argument[0], runtime_lease_device(self->lease), &stream) < 0)
        return NULL;
    int status = refuse_during_capture("launching a graph");
    if (status == 0)
        status = checked_launch(runtime_graph_launch(self->lease, stream_of(stream),
                                                     self->prints && prepare_for_output()));
    Py_XDECREF(stream);
    return none_unless_failed(status);
}

static PyMethodDef methods[] = {
    {"launch", METHOD(launch), FASTCALL,
     "launch($self, /, stream=None)\n--\n\nReplay the captured work."},
    {"__enter__", enter, METH_NOARGS,
     "__enter__($self, /)\n--\n\nStart capturing the work of this thread or asyncio task."},
    {"__exit__", leave, METH_VARARGS, "__exit__($self, /, *args)\n--\n\n"},
    {0},
};

static PyTypeObject GraphType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Graph",
    .tp_doc =
        "Graph()\n--\n\n`with Graph() as graph:` records the launches, fills and copies of "
        "this thread or asyncio task, and runs nothing; graph.launch() replays them in that "
        "order. It keeps alive all that it uses.\n\nAnother library's calls in the block run at "
        "once, and are not replayed. To replay both, capture with that library, as in `with "
        "torch.cuda.graph(g):`, and give each cuda_ext call the capturing stream as stream=.",
    .tp_basicsize = sizeof(GraphObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_weaklistoffset = offsetof(GraphObject, weak_references),
    .tp_new = graph_new,
    .tp_dealloc = graph_dealloc,
    .tp_methods = methods,
};

int graph_register(PyObject *module)
{
    return add_advising_type(module, &GraphType);
}
