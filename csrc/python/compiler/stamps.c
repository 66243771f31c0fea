/* The cache checks hundreds of CUDA's headers on a hit, which `os.stat` is too slow for. */
#include "python/compiler/compiler.h"

#include <stdint.h>
#include <sys/stat.h>

/* All zero for a path that is absent. A folder counts only as being there. */
typedef struct {
    int64_t kind, inode, size, modified_ns, changed_ns;
} Stamp;

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec);
}

static Stamp stamp_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return (Stamp){0};
    if (S_ISDIR(status.st_mode))
        return (Stamp){.kind = 2};
    return (Stamp){S_ISREG(status.st_mode) ? 1 : 3, (int64_t)status.st_ino, status.st_size,
                   nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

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
    PyObject *stamps = PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(Stamp));
    if (!stamps)
        return NULL;
    char *next = PyBytes_AS_STRING(stamps);
    for (const char *path = text; path < text + length; path += strlen(path) + 1) {
        Stamp stamp = stamp_of(path);
        memcpy(next, &stamp, sizeof stamp);
        next += sizeof stamp;
    }
    return stamps;
}
