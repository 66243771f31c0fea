/* The cache checks hundreds of CUDA's headers on a hit, which `os.stat` is too slow for. */
#include "python/compiler/compiler.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

/* All zero for a path that is absent. A folder counts only as being there. */
typedef struct {
    int64_t kind, inode, size, modified_ns, changed_ns;
} Stamp;

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec);
}

static Stamp stamp_of(int folder, const char *path)
{
    struct stat status;
    if (fstatat(folder, path, &status, 0) < 0)
        return (Stamp){0};
    if (S_ISDIR(status.st_mode))
        return (Stamp){.kind = 2};
    return (Stamp){S_ISREG(status.st_mode) ? 1 : 3, (int64_t)status.st_ino, status.st_size,
                   nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

/* The folder of the last path, kept open so that the kernel need not walk to it again. */
typedef struct {
    char path[PATH_MAX];
    int descriptor;
} Folder;

static void close_folder(Folder *folder)
{
    if (folder->descriptor >= 0)
        close(folder->descriptor);
}

static Stamp stamp_via_folder(Folder *folder, const char *path)
{
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash + 1 - path) : 0;
    if (!slash || !slash[1] || length >= sizeof folder->path)
        return stamp_of(AT_FDCWD, path);
    if (strncmp(folder->path, path, length) != 0 || folder->path[length]) {
        close_folder(folder);
        memcpy(folder->path, path, length);
        folder->path[length] = '\0';
        folder->descriptor = open(folder->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return folder->descriptor < 0 ? stamp_of(AT_FDCWD, path)
                                  : stamp_of(folder->descriptor, slash + 1);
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
    Folder folder = {.descriptor = -1};
    char *next = PyBytes_AS_STRING(stamps);
    for (const char *path = text; path < text + length; path += strlen(path) + 1) {
        Stamp stamp = stamp_via_folder(&folder, path);
        memcpy(next, &stamp, sizeof stamp);
        next += sizeof stamp;
    }
    close_folder(&folder);
    return stamps;
}
