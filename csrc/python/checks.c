#include "python/checks.h"

#include "python/startup.h"

static PyObject *watch(PyObject *Py_UNUSED(module), PyObject *argument)
{
    unsigned modes;
    if (!PyArg_Parse(argument, "I", &modes) || ensure_started() < 0)
        return NULL;
    return none_unless_failed(checked(runtime_watch(modes)));
}

static PyObject *take_counts(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    char *counts = runtime_take_counts();
    PyObject *result = checked(counts ? 0 : -1) < 0 ? NULL : PyBytes_FromString(counts);
    free(counts);
    return result;
}

int checks_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_watch", watch, METH_O,
         "_watch(modes, /)\n--\n\nWhat the CPU device does with the work that is queued from now "
         "on."},
        {"_take_counts", take_counts, METH_NOARGS,
         "_take_counts()\n--\n\nWhat the CPU device has counted since the last call, as JSON."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
