#include "python/startup.h"

#include "python/frames.h"
#include "python/glue.h"

static const char NVIDIA_DRIVER[] = "libcuda.so.1";

static int raise_refusal(const DriverRefusal *refusal, const char *before, const char *after)
{
    RuntimeError error = {FAIL_CUDA, refusal->code, refusal->code_name, NULL};
    if (asprintf(&error.message, "%s: %s%s", before, refusal->reason, after) < 0)
        error.message = NULL;
    return raise_runtime_error(error);
}

static int open_cpu_device(void)
{
    PyObject *path = glue_cpu_driver_path();
    DriverRefusal refusal;
    int started = path ? checked(runtime_start(PyBytes_AS_STRING(path), &refusal)) : -1;
    Py_XDECREF(path);
    return started == 0  ? raise_refusal(&refusal, "the CPU device cannot start", "")
           : started < 0 ? -1
                         : 0;
}

int start_driver(void)
{
    const char *choice = getenv("CUDA_EXT_DRIVER");
    if (!choice || !*choice)
        choice = "auto";
    if (strcasecmp(choice, "cpu") == 0)
        return open_cpu_device();
    bool automatic = strcasecmp(choice, "auto") == 0;
    if (!automatic && strcasecmp(choice, "cuda") != 0)
        return raise_error(PyExc_ValueError,
                           "CUDA_EXT_DRIVER must be 'auto', 'cuda' or 'cpu', not '%s'", choice);
    DriverRefusal refusal;
    int started = checked(runtime_start(NVIDIA_DRIVER, &refusal));
    if (started)
        return started < 0 ? -1 : 0;
    if (!refusal.is_absent || !automatic)
        return raise_refusal(&refusal, "CUDA cannot be used",
                             ". `python -m cuda_ext info` says more, and CUDA_EXT_DRIVER=cpu runs "
                             "kernels without a GPU");
    static atomic_bool warned;
    if (open_cpu_device() < 0)
        return -1;
    if (atomic_exchange(&warned, true))
        return 0;
    return PyErr_WarnFormat(
        NoGpuWarning, user_stack_level(),
        "%s, so kernels run on the CPU device. Set CUDA_EXT_DRIVER=cpu to choose it "
        "quietly, or CUDA_EXT_DRIVER=cuda to make this an error",
        refusal.reason);
}

static PyObject *driver(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return ensure_started() < 0 ? NULL : PyUnicode_FromString(runtime_is_cpu() ? "cpu" : "cuda");
}

static PyObject *driver_version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return ensure_started() < 0 ? NULL : PyLong_FromLong(runtime_driver_version());
}

static PyObject *is_started(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(runtime_is_started());
}

static PyObject *keep_spare_blocks(PyObject *Py_UNUSED(module), PyObject *argument)
{
    if (ensure_started() < 0)
        return NULL;
    return PyBool_FromLong(runtime_keep_spare_blocks(argument == Py_True));
}

static PyObject *sweep(PyObject *Py_UNUSED(module), PyObject *argument)
{
    return ensure_started() < 0 ? NULL : PyBool_FromLong(runtime_sweep(argument == Py_True));
}

int startup_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"driver", driver, METH_NOARGS,
         "driver()\n--\n\n'cuda' or 'cpu', as CUDA_EXT_DRIVER=auto|cuda|cpu chose at first use."},
        {"_driver_version", driver_version, METH_NOARGS,
         "_driver_version()\n--\n\n13000 for CUDA 13.0."},
        {"_is_started", is_started, METH_NOARGS,
         "_is_started()\n--\n\nWhether a driver has been chosen."},
        {"_keep_spare_blocks", keep_spare_blocks, METH_O,
         "_keep_spare_blocks(on, /)\n--\n\nFor tests: reuse freed blocks as on a GPU. Returns the "
         "old setting."},
        {"_sweep", sweep, METH_O,
         "_sweep(on, /)\n--\n\nFor tests: free dead memory in the background as on a GPU. Returns "
         "the old setting."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
