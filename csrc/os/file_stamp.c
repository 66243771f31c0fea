#include "os/file_stamp.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec);
}

static FileStamp stamp_of(int folder, const char *path)
{
    struct stat status;
    if (fstatat(folder, path, &status, 0) < 0)
        return (FileStamp){.kind = FILE_ABSENT};
    if (S_ISDIR(status.st_mode))
        return (FileStamp){.kind = FILE_FOLDER};
    return (FileStamp){S_ISREG(status.st_mode) ? FILE_REGULAR : FILE_OTHER, (int64_t)status.st_ino,
                       status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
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

static FileStamp stamp_via_folder(Folder *folder, const char *path)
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

void stamp_files(const char *paths, size_t count, void *stamps)
{
    Folder folder = {.descriptor = -1};
    for (size_t i = 0; i < count; i++, paths += strlen(paths) + 1) {
        FileStamp stamp = stamp_via_folder(&folder, paths);
        memcpy((char *)stamps + i * sizeof stamp, &stamp, sizeof stamp);
    }
    close_folder(&folder);
}
