#include "python/compiler/compiler.h"

char *copy_string(PyObject *bytes)
{
    char *text = NULL;
    if (PyBytes_AsStringAndSize(bytes, &text, NULL) < 0) /* refuses an embedded NUL */
        return NULL;
    char *copy = strdup(text);
    if (!copy)
        PyErr_NoMemory();
    return copy;
}

int copy_strings(PyObject *tuple, StringList *list)
{
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    list->items = count < INT_MAX ? (char **)calloc((size_t)count + 1, sizeof(char *)) : NULL;
    if (!list->items) {
        PyErr_NoMemory();
        return -1;
    }
    for (; list->count < count; list->count++) {
        list->items[list->count] = copy_string(PyTuple_GET_ITEM(tuple, list->count));
        if (!list->items[list->count])
            return -1;
    }
    return 0;
}
