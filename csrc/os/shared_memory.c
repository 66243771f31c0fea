#include "os/shared_memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const int SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

static int write_all(int file, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, bytes + done, size - done);
        if (written <= 0)
            return -1;
        done += (size_t)written;
    }
    return 0;
}

int shared_memory_create(void *pages, size_t size)
{
    int file = memfd_create("cuda_ext", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0)
        return -1;
    if (write_all(file, pages, size) < 0 || fcntl(file, F_ADD_SEALS, SEALS) < 0 ||
        shared_memory_map(file, pages, size) < 0) {
        close(file);
        return -1;
    }
    return file;
}

int shared_memory_name(int file, SharedMemoryName *name)
{
    struct stat status;
    if (fstat(file, &status) < 0)
        return -1;
    *name = (SharedMemoryName){getpid(), file, status.st_ino, (uint64_t)status.st_size};
    return 0;
}

bool shared_memory_is_own(const SharedMemoryName *name)
{
    return name->process == getpid();
}

/* By now the descriptor may stand for some other file, which must not even be opened. */
int shared_memory_open(const SharedMemoryName *name)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name->process, name->file);
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_ino != name->inode ||
        (uint64_t)status.st_size != name->size)
        return -1;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file >= 0 && (fcntl(file, F_GET_SEALS) != SEALS || fstat(file, &status) < 0 ||
                      status.st_ino != name->inode)) {
        close(file);
        return -1;
    }
    return file;
}

int shared_memory_map(int file, void *pages, size_t size)
{
    void *mapped = mmap(pages, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0);
    return mapped == MAP_FAILED ? -1 : 0;
}

void shared_memory_close(int file)
{
    close(file);
}
