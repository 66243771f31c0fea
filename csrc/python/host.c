#include "python/host.h"

#include "runtime/host.h"

/* For tests: counts down to the allocation that fails. */
static Py_ssize_t allocations_until_failure;

static bool must_fail(void)
{
    return allocations_until_failure > 0 && --allocations_until_failure == 0;
}

void *host_allocate(size_t nbytes)
{
    /* glibc's calloc bypasses the thread cache, and a compiler turns malloc and memset into it. */
    void *memory = must_fail() ? NULL : malloc(nbytes ? nbytes : 1);
    if (memory)
        explicit_bzero(memory, nbytes);
    return memory;
}

void *host_reallocate(void *memory, size_t nbytes)
{
    return must_fail() ? NULL : realloc(memory, nbytes ? nbytes : 1);
}

void *host_unlock(void)
{
    return PyEval_SaveThread();
}

void host_lock(void *unlocked)
{
    PyEval_RestoreThread(unlocked);
}

int host_check_interrupt(void)
{
    return PyErr_CheckSignals();
}

bool host_is_exiting(void)
{
    return !Py_IsInitialized();
}

void host_drop_owner(void *owner)
{
    Py_DECREF((PyObject *)owner);
}

bool host_is_last_owner(void *owner)
{
    return Py_REFCNT((PyObject *)owner) == 1;
}

static PyObject *fail_allocation(PyObject *Py_UNUSED(module), PyObject *argument)
{
    Py_ssize_t count = PyNumber_AsSsize_t(argument, PyExc_OverflowError),
               left = allocations_until_failure;
    if (count == -1 && PyErr_Occurred())
        return NULL;
    allocations_until_failure = count;
    return PyLong_FromSsize_t(left);
}

int host_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_fail_allocation", fail_allocation, METH_O,
         "_fail_allocation(n, /)\n--\n\nFor tests: fail the nth host allocation from now; 0 for "
         "none. "
         "Returns what was left of the last count."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
