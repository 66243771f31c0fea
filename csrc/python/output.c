/* Device printf goes to the C standard output. Where Python's has been replaced, as in a notebook
 * or under pytest, it is caught and written there instead.
 *
 * It is the C library's `stdout` variable that is replaced, and not the file descriptor, which
 * those tools move about themselves. */
#include "python/core.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/host.h"

static FILE *catcher;  /* never closed: a thread of the driver may be about to write to it */
static FILE *original; /* NULL unless output is being caught */

static void stop_catching(void)
{
    if (original && stdout == catcher)
        stdout = original;
    original = NULL;
}

static void forget_catcher(void)
{
    stop_catching();
    catcher = NULL;
}

static bool open_catcher(void)
{
    int file = memfd_create("device printf", MFD_CLOEXEC);
    catcher = file < 0 ? NULL : fdopen(file, "a+");
    if (catcher)
        pthread_atfork(NULL, NULL, forget_catcher);
    else if (file >= 0)
        close(file);
    return catcher != NULL;
}

void host_expect_output(void)
{
    PyObject *output = Py_XNewRef(PySys_GetObject("stdout"));
    if (is_given(output) && output == PySys_GetObject("__stdout__")) {
        PyObject *flushed = PyObject_CallMethod(output, "flush", NULL);
        if (!flushed)
            PyErr_Clear();
        Py_XDECREF(flushed);
    } else if (is_given(output) && !original && (catcher || open_catcher())) {
        fflush(stdout);
        original = stdout;
        stdout = catcher;
    }
    Py_XDECREF(output);
}

/* NULL if there is none. */
static PyObject *take_caught_text(void)
{
    struct stat status;
    flockfile(catcher);
    fflush(catcher);
    int file = fileno(catcher);
    size_t size = fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
    char *bytes = size ? malloc(size) : NULL;
    bool taken = bytes && pread(file, bytes, size, 0) == (ssize_t)size && ftruncate(file, 0) == 0;
    funlockfile(catcher);
    PyObject *text = taken ? PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)size, "replace") : NULL;
    free(bytes);
    return text;
}

void host_show_output(bool expects_more)
{
    if (!expects_more)
        stop_catching();
    fflush(stdout);
    PyObject *text = catcher ? take_caught_text() : NULL;
    PyObject *target = Py_XNewRef(PySys_GetObject("stdout"));
    if (text && is_given(target))
        PyFile_WriteObject(text, target, Py_PRINT_RAW);
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(target);
    Py_XDECREF(target);
    Py_XDECREF(text);
}
