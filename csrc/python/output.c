/* Device printf goes to the C standard output. Where Python's has been replaced, as in a notebook
 * or under pytest, it is captured and written there instead. */
#include "python/core.h"

#include "os/stdout_capture.h"
#include "runtime/host.h"

/* A new reference, or NULL with no error. */
static PyObject *sys_attribute(const char *name)
{
#ifdef Py_GIL_DISABLED /* another thread could free what PySys_GetObject lends */
    PyObject *sys = PyImport_AddModuleRef("sys");
    PyObject *value = sys ? PyObject_GetAttrString(sys, name) : NULL;
    if (!value)
        PyErr_Clear();
    Py_XDECREF(sys);
    return value;
#else
    return Py_XNewRef(PySys_GetObject(name));
#endif
}

void host_expect_output(void)
{
    PyObject *output = sys_attribute("stdout"), *original = sys_attribute("__stdout__");
    if (is_given(output) && output == original) {
        PyObject *flushed = PyObject_CallMethod(output, "flush", NULL);
        if (!flushed)
            PyErr_Clear();
        Py_XDECREF(flushed);
    } else if (is_given(output)) {
        stdout_capture_begin();
    }
    Py_XDECREF(output);
    Py_XDECREF(original);
}

void host_show_output(bool expects_more)
{
    if (!expects_more)
        stdout_capture_end();
    stdout_flush();
    size_t length;
    char *bytes = stdout_capture_take(&length);
    if (!bytes)
        return;
    PyObject *target = sys_attribute("stdout");
    PyObject *text = PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)length, "replace");
    free(bytes);
    if (text && is_given(target))
        PyFile_WriteObject(text, target, Py_PRINT_RAW);
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(target);
    Py_XDECREF(target);
    Py_XDECREF(text);
}
