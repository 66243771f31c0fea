#include "python/interop/device_context.h"

#include "python/runtime_calls.h"
#include "python/startup.h"

static PyObject *call_in_context(PyObject *Py_UNUSED(module), PyObject *args)
{
    int ordinal;
    PyObject *function;
    if (!PyArg_ParseTuple(args, "iO", &ordinal, &function) || ensure_started() < 0)
        return NULL;
    if (ordinal < 0 || ordinal >= runtime_device_count())
        return PyErr_Format(PyExc_ValueError, "there is no device %d", ordinal);
    void *previous;
    Device *device = checked_handle(runtime_device(ordinal));
    if (!device || checked(runtime_enter_context(device, &previous)) < 0)
        return NULL;
    PyObject *result = PyObject_CallNoArgs(function);
    runtime_leave_context(device, previous);
    return result;
}

int device_context_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_call_in_context", call_in_context, METH_VARARGS,
         "_call_in_context(ordinal, function, /)\n--\n\nCalls it with that device's context "
         "current."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
