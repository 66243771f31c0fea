#include "python/frames.h"

/* The package's `with` blocks run under contextlib, and its cached properties under functools. */
static bool is_own_frame(PyObject *frame)
{
    PyObject *globals = PyObject_GetAttrString(frame, "f_globals");
    PyObject *module = globals ? PyMapping_GetItemString(globals, "__name__") : NULL;
    const char *name = module ? PyUnicode_AsUTF8(module) : NULL;
    bool is_own = name && (strncmp(name, "cuda_ext.", strlen("cuda_ext.")) == 0 ||
                           strcmp(name, "contextlib") == 0 || strcmp(name, "functools") == 0);
    PyErr_Clear();
    Py_XDECREF(module);
    Py_XDECREF(globals);
    return is_own;
}

Py_ssize_t user_stack_level(void)
{
    Py_ssize_t level = 1;
    PyObject *frame = Py_XNewRef((PyObject *)PyEval_GetFrame());
    for (; frame && is_own_frame(frame); level++)
        Py_SETREF(frame, PyObject_GetAttrString(frame, "f_back"));
    PyErr_Clear();
    Py_XDECREF(frame);
    return level;
}

void hide_own_frames(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyTracebackObject *entry = (PyTracebackObject *)traceback;
    while (entry && is_own_frame((PyObject *)entry->tb_frame))
        entry = entry->tb_next;
    if (traceback && !entry) {
        Py_CLEAR(traceback);
        PyErr_NormalizeException(&type, &value, &traceback);
        PyException_SetTraceback(value, Py_None);
    }
    PyErr_Restore(type, value, traceback);
}

static PyObject *warn(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *message, *category;
    if (!PyArg_ParseTuple(args, "UO", &message, &category))
        return NULL;
    return none_unless_failed(PyErr_WarnFormat(category, user_stack_level(), "%U", message));
}

int frames_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_warn", warn, METH_VARARGS,
         "_warn(message, category, /)\n--\n\nWarn at the line that called the package."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
