#include "python/errors.h"

#include "python/frames.h"
#include "python/glue.h"

PyObject *ArgumentWarning, *NoGpuWarning, *UnusedSymbolWarning;

static PyObject *exceptions[FAIL_HAZARD + 1];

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

static int set_driver_code(PyObject *exception, const RuntimeError *error)
{
    if (error->code && set_owned(exception, "code", PyLong_FromLong(error->code)) < 0)
        return -1;
    return error->code_name ? set_owned(exception, "name", PyUnicode_FromString(error->code_name))
                            : 0;
}

static int raise_hazard(RuntimeError error)
{
    PyObject *exception = glue_hazard_error(error.message);
    free(error.message);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return -1;
}

int raise_runtime_error(RuntimeError error)
{
    /* A signal handler's exception goes before whatever failed in its wake. */
    if (PyErr_Occurred() || !error.message) {
        free(error.message);
        return PyErr_Occurred() ? -1 : raise_error(PyExc_MemoryError, "out of host memory");
    }
    if (error.failure == FAIL_HAZARD)
        return raise_hazard(error);
    PyObject *type = exception_for(error.failure);
    PyObject *text =
        PyUnicode_DecodeUTF8(error.message, (Py_ssize_t)strlen(error.message), "replace");
    free(error.message);
    PyObject *exception = text ? PyObject_CallOneArg(type, text) : NULL;
    if (exception && set_driver_code(exception, &error) == 0 &&
        (error.failure != FAIL_COMPILE || PyObject_SetAttrString(exception, "log", text) == 0))
        PyErr_SetObject(type, exception);
    Py_XDECREF(exception);
    Py_XDECREF(text);
    return -1;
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

int warn_about(PyObject *subject, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *problem = subject ? PyUnicode_FromFormatV(format, arguments) : NULL;
    va_end(arguments);
    int status =
        problem ? PyErr_WarnFormat(ArgumentWarning, user_stack_level(), "%S: %U", subject, problem)
                : -1;
    Py_XDECREF(problem);
    Py_XDECREF(subject);
    return status;
}

static void add_advice(PyObject *object, PyObject *name)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *advice = glue_attribute_advice(object, name);
    if (advice && !PyUnicode_GET_LENGTH(advice))
        PyErr_Restore(Py_NewRef(type), Py_NewRef(error), Py_XNewRef(traceback));
    else if (advice)
        PyErr_Format(PyExc_AttributeError, "%S; %U", error, advice);
    Py_XDECREF(advice);
    Py_DECREF(type);
    Py_DECREF(error);
    Py_XDECREF(traceback);
}

/* Other libraries probe for private names and protocols on their hot paths. */
static bool may_be_guess(PyObject *name)
{
    return PyUnicode_GET_LENGTH(name) &&
           (PyUnicode_READ_CHAR(name, 0) != '_' ||
            PyUnicode_CompareWithASCIIString(name, "__array_interface__") == 0);
}

static PyObject *get_attribute_or_advise(PyObject *self, PyObject *name)
{
    PyObject *value = PyObject_GenericGetAttr(self, name);
    if (unlikely(!value) && PyErr_ExceptionMatches(PyExc_AttributeError) && may_be_guess(name))
        add_advice(self, name);
    return value;
}

int add_advising_type(PyObject *module, PyTypeObject *type)
{
    if (PyModule_AddType(module, type) < 0)
        return -1;
    /* Only now, or the type would get a `__getattribute__`, and IPython would stop completing. */
    type->tp_getattro = get_attribute_or_advise;
    PyType_Modified(type);
    return 0;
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
         "The compiler or the linker refused; `log` holds its messages.", NULL},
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
         "A kernel crashed or was stopped. On a GPU the process must restart.", NULL},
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

static int add_hazard_error(PyObject *module)
{
    PyObject *type = exceptions[FAIL_HAZARD] =
        add_class(module, "cuda_ext.HazardError",
                  "What check() has found. `kind` is 'race', 'uninitialized' or 'stream', and "
                  "`lines` holds a (file, number) pair for each access whose line is known.",
                  exceptions[FAIL_KERNEL_FAULT], NULL);
    if (!type || set_owned(type, "kind", PyUnicode_FromString("")) < 0)
        return -1;
    return set_owned(type, "lines", PyTuple_New(0));
}

static int add_warnings(PyObject *module)
{
    const struct {
        PyObject **type;
        const char *name, *doc;
    } warnings[] = {
        {&ArgumentWarning, "cuda_ext.ArgumentWarning",
         "An argument that is probably a mistake, but that a right program could pass too."},
        {&NoGpuWarning, "cuda_ext.NoGpuWarning",
         "There is no GPU, so kernels run on the CPU device."},
        {&UnusedSymbolWarning, "cuda_ext.UnusedSymbolWarning",
         "A write to a variable that no code reads."},
    };
    for (size_t i = 0; i < sizeof warnings / sizeof *warnings; i++) {
        *warnings[i].type =
            add_class(module, warnings[i].name, warnings[i].doc, PyExc_UserWarning, NULL);
        if (!*warnings[i].type)
            return -1;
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
    return add_hazard_error(module) < 0 ? -1 : add_warnings(module);
}
