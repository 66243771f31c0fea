#include "python/startup.h"

#include "python/errors.h"
#include "python/glue.h"

static const char NVIDIA_DRIVER[] = "libcuda.so.1";

static int fail_to_open(const DriverOpening *opening)
{
    return fail_with_code(FAIL_CUDA, opening->code,
                          "CUDA cannot be used: %s. `python -m cuda_ext info` says more, and "
                          "CUDA_EXT_DRIVER=cpu runs kernels without a GPU",
                          opening->reason);
}

static int open_cpu_device(void)
{
    PyObject *path = glue_cpu_driver_path();
    if (!path)
        return -1;
    DriverOpening opening = {.state = DRIVER_READY};
    if (!runtime.started) /* another thread may have got there while Python code ran */
        driver_open(PyBytes_AS_STRING(path), &opening);
    Py_DECREF(path);
    if (opening.state != DRIVER_READY)
        return fail_with_code(FAIL_CUDA, opening.code, "the CPU device cannot start: %s",
                              opening.reason);
    return runtime.started ? 0 : runtime_start();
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
        return fail(FAIL_VALUE, "CUDA_EXT_DRIVER must be 'auto', 'cuda' or 'cpu', not '%s'",
                    choice);
    DriverOpening opening;
    driver_open(NVIDIA_DRIVER, &opening);
    if (opening.state == DRIVER_READY)
        return runtime_start();
    if (opening.state == DRIVER_BROKEN || !automatic)
        return fail_to_open(&opening);
    static bool warned;
    if (open_cpu_device() < 0)
        return -1;
    if (warned)
        return 0;
    warned = true;
    return PyErr_WarnFormat(
        NoGpuWarning, 1,
        "%s, so kernels run on the CPU device. Set CUDA_EXT_DRIVER=cpu to choose it "
        "quietly, or CUDA_EXT_DRIVER=cuda to make this an error",
        opening.reason);
}

static PyObject *driver(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return ensure_started() < 0 ? NULL : PyUnicode_FromString(driver_is_cpu() ? "cpu" : "cuda");
}

static PyObject *driver_version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return ensure_started() < 0 ? NULL : PyLong_FromLong(runtime.driver_version);
}

static PyObject *is_started(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(runtime.started);
}

static PyObject *keep_spare_blocks(PyObject *Py_UNUSED(module), PyObject *argument)
{
    if (ensure_started() < 0)
        return NULL;
    bool before = runtime.keeps_spare_blocks;
    runtime.keeps_spare_blocks = argument == Py_True;
    return PyBool_FromLong(before);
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
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
