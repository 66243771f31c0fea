#include "python/runtime_calls.h"

#include "python/frames.h"
#include "python/glue.h"
#include "python/interop/probes.h"
#include "python/output.h"

static void *release_interpreter(void)
{
    return PyEval_SaveThread();
}

static void acquire_interpreter(void *state)
{
    PyEval_RestoreThread(state);
}

/* Ctrl-C may have come while the progress was shown. */
static bool is_interrupted(void)
{
    return PyErr_Occurred() || PyErr_CheckSignals() < 0;
}

static void show_progress(const char *kernel, uint64_t finished, uint64_t blocks, double seconds)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(glue_show_progress(kernel, finished, blocks, seconds));
    if (type || !kernel)
        PyErr_Restore(type, value, traceback);
}

static bool is_exiting(void)
{
    return !Py_IsInitialized();
}

static void retain_owner(void *owner)
{
    Py_INCREF((PyObject *)owner);
}

static bool is_last_owner(void *owner)
{
    return Py_REFCNT((PyObject *)owner) == 1;
}

/* Dropping one owner can leave the next; a loop in place of recursion bounds the stack. */
static void drain_leftovers(void)
{
    static _Thread_local bool draining;
    if (draining)
        return;
    draining = true;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    while (runtime_has_leftovers()) {
        Leftover leftover = runtime_take_leftover();
        if (leftover.output)
            show_output(leftover.output, leftover.output_bytes);
        free(leftover.output);
        Py_XDECREF((PyObject *)leftover.owner);
    }
    PyErr_Restore(type, value, traceback);
    draining = false;
}

static int drain_when_pending(void *Py_UNUSED(unused))
{
    drain_leftovers();
    return 0;
}

static int join_interpreter(void)
{
    return (int)PyGILState_Ensure();
}

static void leave_interpreter(int joined)
{
    if (!has_arrays_bound_to_threads())
        drain_leftovers();
    else if (runtime_has_leftovers())
        Py_AddPendingCall(drain_when_pending, NULL);
    PyGILState_Release((PyGILState_STATE)joined);
}

static PyObject *stop_sweeping(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused))
{
    runtime_stop_sweeping();
    Py_RETURN_NONE;
}

/* No thread may enter an interpreter that is shutting down. */
static int stop_sweeping_at_exit(void)
{
    static PyMethodDef definition = {"stop_sweeping", stop_sweeping, METH_NOARGS, NULL};
    PyObject *module = PyImport_ImportModule("atexit");
    PyObject *result =
        module ? PyObject_CallMethod(module, "register", "N", PyCFunction_New(&definition, NULL))
               : NULL;
    Py_XDECREF(module);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

int warn_of_stale_pointer(void)
{
    return PyErr_WarnEx(ArgumentWarning,
                        "a stored pointer that the kernel can reach leads to memory that PyTorch "
                        "freed when its tensor was resized; store the tensor again, or None",
                        user_stack_level());
}

int finish_runtime_call(int status)
{
    if (status < 0)
        raise_runtime_error(runtime_take_error());
    if (runtime_has_leftovers())
        drain_leftovers();
    return status;
}

void *allocate_or_raise(size_t nbytes)
{
    void *memory = runtime_malloc(nbytes);
    if (!memory)
        raise_error(PyExc_MemoryError, "out of host memory");
    return memory;
}

int refuse_during_capture(const char *what)
{
    if (!runtime_is_recording(NULL))
        return 0;
    return raise_error(
        PyExc_ValueError,
        "%s is not possible during graph capture, where nothing runs; move it out of the "
        "`with cx.Graph()` block",
        what);
}

static PyObject *fail_allocation(PyObject *Py_UNUSED(module), PyObject *argument)
{
    Py_ssize_t count = PyNumber_AsSsize_t(argument, PyExc_OverflowError);
    return count == -1 && PyErr_Occurred() ? NULL
                                           : PyLong_FromSsize_t(runtime_fail_allocation(count));
}

int runtime_calls_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_fail_allocation", fail_allocation, METH_O,
         "_fail_allocation(n, /)\n--\n\nFor tests: fail the nth host allocation from now; 0 for "
         "none. Returns what was left of the last count."},
        {0},
    };
    const RuntimeHooks hooks = {release_interpreter, acquire_interpreter, is_interrupted,
                                show_progress,       is_exiting,          retain_owner,
                                is_last_owner,       join_interpreter,    leave_interpreter};
    return checked(runtime_init(&hooks)) < 0 || stop_sweeping_at_exit() < 0
               ? -1
               : PyModule_AddFunctions(module, functions);
}
