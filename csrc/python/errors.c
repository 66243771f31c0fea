#include "python/errors.h"

PyObject *NoGpuWarning, *UnusedSymbolWarning;

static PyObject *exceptions[FAIL_KERNEL_FAULT + 1];

PyObject *exception_for(Failure failure)
{
    if (failure == FAIL_VALUE)
        return PyExc_ValueError;
    return failure == FAIL_HOST_MEMORY ? PyExc_MemoryError : exceptions[failure];
}

static int set_owned(PyObject *object, const char *name, PyObject *value)
{
    int status = value ? PyObject_SetAttrString(object, name, value) : -1;
    Py_XDECREF(value);
    return status;
}

static int set_driver_code(PyObject *error, CUresult code)
{
    const char *name = NULL;
    if (set_owned(error, "code", PyLong_FromLong(code)) < 0)
        return -1;
    if (!cu.cuGetErrorName || cu.cuGetErrorName(code, &name) != CUDA_SUCCESS || !name)
        return 0;
    return set_owned(error, "name", PyUnicode_FromString(name));
}

void host_raise(Failure failure, CUresult code, const char *message)
{
    PyErr_Clear();
    PyObject *type = exception_for(failure);
    PyObject *text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
    PyObject *error = text ? PyObject_CallOneArg(type, text) : NULL;
    if (error && (code == CUDA_SUCCESS || set_driver_code(error, code) == 0) &&
        (failure != FAIL_COMPILE || PyObject_SetAttrString(error, "log", text) == 0))
        PyErr_SetObject(type, error);
    Py_XDECREF(error);
    Py_XDECREF(text);
}

int raise_error(PyObject *type, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(type, format, arguments);
    va_end(arguments);
    return -1;
}

int raise_about(PyObject *subject, PyObject *type, const char *format, ...)
{
    if (!subject)
        return -1;
    va_list arguments;
    va_start(arguments, format);
    PyObject *problem = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (problem)
        PyErr_Format(type, "%S: %U", subject, problem);
    Py_XDECREF(problem);
    Py_DECREF(subject);
    return -1;
}

static PyObject *add_class(PyObject *module, const char *name, const char *doc, PyObject *base,
                           PyObject *second_base)
{
    PyObject *bases = PyTuple_Pack(second_base ? 2 : 1, base, second_base);
    PyObject *type = bases ? PyErr_NewExceptionWithDoc(name, doc, bases, NULL) : NULL;
    Py_XDECREF(bases);
    if (type && PyModule_AddObjectRef(module, strchr(name, '.') + 1, type) < 0)
        Py_CLEAR(type);
    return type;
}

static int add_subclasses(PyObject *module, PyObject *base)
{
    const struct {
        Failure failure;
        const char *name, *doc;
        PyObject *also;
    } subclasses[] = {
        {FAIL_COMPILE, "cuda_ext.CompileError",
         "NVRTC or the linker refused; `log` holds its messages.", NULL},
        {FAIL_IMAGE, "cuda_ext.ImageError",
         "Not a loadable image: truncated, for another architecture, or too new.", NULL},
        {FAIL_NOT_SUPPORTED, "cuda_ext.NotSupportedError",
         "This device or driver lacks the feature.", NULL},
        {FAIL_NOT_FOUND, "cuda_ext.NotFoundError", "No such kernel, symbol or type.",
         PyExc_KeyError},
        {FAIL_LAUNCH, "cuda_ext.LaunchError", "A launch is past a limit; the context is unharmed.",
         NULL},
        {FAIL_OUT_OF_MEMORY, "cuda_ext.OutOfMemoryError",
         "An allocation failed; the context is unharmed.", PyExc_MemoryError},
        {FAIL_KERNEL_FAULT, "cuda_ext.KernelFault",
         "A kernel crashed. On a GPU the process must restart.", NULL},
    };
    for (size_t i = 0; i < sizeof subclasses / sizeof *subclasses; i++) {
        PyObject *type =
            add_class(module, subclasses[i].name, subclasses[i].doc, base, subclasses[i].also);
        if (!type)
            return -1;
        exceptions[subclasses[i].failure] = type;
    }
    return 0;
}

int errors_register(PyObject *module)
{
    PyObject *base = exceptions[FAIL_CUDA] =
        add_class(module, "cuda_ext.CudaError",
                  "An error of CUDA, with the driver's `code` and `name` where it gave one.",
                  PyExc_RuntimeError, NULL);
    if (!base || PyObject_SetAttrString(base, "code", Py_None) < 0 ||
        PyObject_SetAttrString(base, "name", Py_None) < 0 || add_subclasses(module, base) < 0 ||
        set_owned(exceptions[FAIL_COMPILE], "log", PyUnicode_FromString("")) < 0)
        return -1;
    /* KeyError would show the message in quotes, with its line breaks escaped. */
    if (set_owned(exceptions[FAIL_NOT_FOUND], "__str__",
                  PyObject_GetAttrString(PyExc_BaseException, "__str__")) < 0)
        return -1;
    NoGpuWarning =
        add_class(module, "cuda_ext.NoGpuWarning",
                  "There is no GPU, so kernels run on the CPU device.", PyExc_UserWarning, NULL);
    if (!NoGpuWarning)
        return -1;
    UnusedSymbolWarning =
        add_class(module, "cuda_ext.UnusedSymbolWarning",
                  "A write to a variable that no code reads.", PyExc_UserWarning, NULL);
    return UnusedSymbolWarning ? 0 : -1;
}
