#include "python/types/batch.h"

#include "python/runtime_calls.h"

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(checked(runtime_batch_begin(self)));
}

static PyObject *leave(PyObject *self, PyObject *Py_UNUSED(args))
{
    int ended = checked(runtime_batch_end(self));
    if (!ended)
        return PyErr_Format(PyExc_ValueError, "that batch has not been entered");
    return none_unless_failed(ended);
}

/* It may have been entered by hand, and never left. */
static void batch_dealloc(PyObject *self)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (int ended; (ended = checked(runtime_batch_end(self)));)
        if (ended < 0)
            PyErr_WriteUnraisable(NULL);
    PyErr_Restore(type, value, traceback);
    PyObject_Free(self);
}

static PyMethodDef methods[] = {
    {"__enter__", enter, METH_NOARGS, "__enter__($self, /)\n--\n\n"},
    {"__exit__", leave, METH_VARARGS,
     "__exit__($self, /, *args)\n--\n\nHand the rest of the work to the driver, without waiting."},
    {0},
};

static PyTypeObject BatchType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext._core.Batch",
    .tp_doc = "What batch() returns, for a `with` statement.",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = batch_dealloc,
    .tp_methods = methods,
};

static PyObject *batch(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyObject_New(PyObject, &BatchType);
}

int batch_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"batch", batch, METH_NOARGS,
         "batch()\n--\n\n`with batch():` makes a loop of small launches, writes, fills and copies "
         "faster, and means what it would without. Each call of this thread is checked at once, "
         "and handed to the driver in a group. Whatever needs earlier work hands it over first. "
         "Work on memory or a stream that another library can see is never held back."},
        {0},
    };
    return PyModule_AddType(module, &BatchType) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
