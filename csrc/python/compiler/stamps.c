/* The cache checks hundreds of CUDA's headers on a hit, which `os.stat` is too slow for. */
#include "python/compiler/compiler.h"

#include "os/file_stamp.h"

PyObject *file_stamps(PyObject *module, PyObject *paths)
{
    (void)module;
    char *text = NULL;
    Py_ssize_t length = 0;
    if (PyBytes_AsStringAndSize(paths, &text, &length) < 0)
        return NULL;
    Py_ssize_t count = 0;
    for (const char *path = text; path < text + length; path += strlen(path) + 1)
        count++;
    PyObject *stamps = PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(FileStamp));
    if (!stamps)
        return NULL;
    stamp_files(text, (size_t)count, PyBytes_AS_STRING(stamps));
    return stamps;
}
