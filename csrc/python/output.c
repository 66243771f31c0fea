#include "python/output.h"

#include "os/stdout_capture.h"
#include "python/glue.h"

/* sys.stdout as a new reference; or NULL, having flushed it, if it is the process's own. */
static PyObject *replaced_stdout(void)
{
    PyObject *output = glue_replaced_stdout();
    if (!output)
        PyErr_Clear();
    else if (output == Py_None)
        Py_CLEAR(output);
    return output;
}

bool prepare_for_output(void)
{
    PyObject *replaced = replaced_stdout();
    Py_XDECREF(replaced);
    return replaced != NULL;
}

void show_output(const char *bytes, size_t nbytes)
{
    PyObject *target = replaced_stdout();
    if (!target) {
        stdout_write(bytes, nbytes);
        return;
    }
    PyObject *text = PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)nbytes, "replace");
    if (!text || PyFile_WriteObject(text, target, Py_PRINT_RAW) < 0)
        PyErr_WriteUnraisable(target);
    Py_DECREF(target);
    Py_XDECREF(text);
}
