#include "os/stdout_capture.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/lock.h"
#include "os/thread.h"

static Mutex lock = MUTEX_INIT;
static int spool = -1; /* a memory file with the captured text */
/* Never closed, since any library may have kept the value of `stdout`. Its descriptor leads to the
 * spool during a capture, and to the real output after it. */
static FILE *stand_in;
static FILE *original;
static bool capturing;

static FILE *current_stdout(void)
{
    return __atomic_load_n(&stdout, __ATOMIC_ACQUIRE);
}

static bool redirect_stand_in(int file)
{
    flockfile(stand_in);
    fflush(stand_in);
    bool redirected = dup3(file, fileno(stand_in), O_CLOEXEC) >= 0;
    funlockfile(stand_in);
    return redirected;
}

static void end_capture(void)
{
    if (!capturing)
        return;
    capturing = false;
    if (current_stdout() == stand_in)
        __atomic_store_n(&stdout, original, __ATOMIC_RELEASE);
    redirect_stand_in(fileno(original));
}

static void before_fork(void)
{
    mutex_lock(&lock);
    if (stand_in)
        fflush(stand_in); /* or both processes would write what it holds */
}

static void after_fork_in_parent(void)
{
    mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    end_capture();
    if (spool >= 0)
        close(spool);
    spool = -1;
    mutex_unlock(&lock);
}

static void write_untaken_text(void)
{
    stdout_capture_end();
    size_t length;
    char *text = stdout_capture_take(&length);
    if (text)
        stdout_write(text, length);
    free(text);
}

static void watch_fork_and_exit(void)
{
    at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    atexit(write_untaken_text);
}

static bool open_files(void)
{
    if (spool < 0) {
        if ((spool = memfd_create("captured stdout", MFD_CLOEXEC)) < 0)
            return false;
        fcntl(spool, F_SETFL, O_APPEND);
    }
    if (!stand_in) {
        int file = fcntl(spool, F_DUPFD_CLOEXEC, 0);
        if (file >= 0 && !(stand_in = fdopen(file, "a")))
            close(file);
    }
    return stand_in != NULL;
}

void stdout_capture_begin(void)
{
    static Once once = ONCE_INIT;
    run_once(&once, watch_fork_and_exit);
    mutex_lock(&lock);
    if (!capturing && open_files()) {
        FILE *current = current_stdout();
        fflush(current);
        if (current != stand_in)
            original = current;
        capturing = redirect_stand_in(spool);
        if (capturing)
            __atomic_store_n(&stdout, stand_in, __ATOMIC_RELEASE);
    }
    mutex_unlock(&lock);
}

void stdout_capture_end(void)
{
    mutex_lock(&lock);
    end_capture();
    mutex_unlock(&lock);
}

static char *empty_spool(size_t *length)
{
    struct stat status;
    *length = fstat(spool, &status) == 0 ? (size_t)status.st_size : 0;
    char *text = *length ? malloc(*length) : NULL;
    if (text && pread(spool, text, *length, 0) == (ssize_t)*length && ftruncate(spool, 0) == 0)
        return text;
    free(text);
    return NULL;
}

char *stdout_capture_take(size_t *length)
{
    char *text = NULL;
    mutex_lock(&lock);
    if (stand_in && spool >= 0) {
        flockfile(stand_in);
        fflush(stand_in);
        text = empty_spool(length);
        funlockfile(stand_in);
    }
    mutex_unlock(&lock);
    return text;
}

void stdout_write(const char *text, size_t length)
{
    FILE *file = current_stdout();
    fwrite(text, 1, length, file);
    fflush(file);
}
