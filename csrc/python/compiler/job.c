/* The type `Job`: a compile that starts when it is made. Its fields never change after that, so
 * threads share one without a lock. */
#include "python/compiler/compiler.h"

#define SIGNAL_CHECK_INTERVAL (50 * MILLISECOND)
#define MAX_ARCHITECTURES 256

typedef struct {
    PyObject ob_base;
    CompileJob *job;
    const char *(*error_string)(int);
} JobObject;

static PyObject *supported_architectures(const NvrtcTable *nvrtc)
{
    int count = 0;
    int architectures[MAX_ARCHITECTURES];
    if (nvrtc->count_architectures(&count) != NVRTC_OK || count < 1 || count > MAX_ARCHITECTURES ||
        nvrtc->list_architectures(architectures) != NVRTC_OK)
        return PyErr_Format(PyExc_OSError, "NVRTC does not list its architectures");
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLong(architectures[i]);
        if (number)
            PyTuple_SET_ITEM(tuple, i, number);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* The thread stays attached to the interpreter, so that none forks with the library half open: with
 * no GIL, a fork first stops all attached threads. The loader keeps two openings apart. */
static int open_table(PyObject *library, NvrtcTable *nvrtc)
{
    char *path = NULL;
    char reason[512];
    if (PyBytes_AsStringAndSize(library, &path, NULL) < 0)
        return -1;
    if (nvrtc_open(path, nvrtc, reason, sizeof reason) == 0)
        return 0;
    PyErr_Format(PyExc_OSError, "%s", reason);
    return -1;
}

PyObject *open_nvrtc(PyObject *module, PyObject *library)
{
    (void)module;
    NvrtcTable nvrtc;
    if (open_table(library, &nvrtc) < 0)
        return NULL;
    int major = 0;
    int minor = 0;
    if (nvrtc.version(&major, &minor) != NVRTC_OK)
        return PyErr_Format(PyExc_OSError, "NVRTC does not give its version");
    return Py_BuildValue("(ii)N", major, minor, supported_architectures(&nvrtc));
}

static int read_request(PyObject *args, CompileRequest *request)
{
    PyObject *library, *source, *name, *header_names, *headers, *options, *expressions;
    if (!PyArg_ParseTuple(args, "SSSO!O!O!O!:Job", &library, &source, &name, &PyTuple_Type,
                          &header_names, &PyTuple_Type, &headers, &PyTuple_Type, &options,
                          &PyTuple_Type, &expressions) ||
        open_table(library, &request->nvrtc) < 0)
        return -1;
    if (PyTuple_GET_SIZE(headers) != PyTuple_GET_SIZE(header_names)) {
        PyErr_SetString(PyExc_ValueError, "each header needs one name");
        return -1;
    }
    request->source = copy_string(source);
    request->name = request->source ? copy_string(name) : NULL;
    if (!request->name || copy_strings(header_names, &request->header_names) < 0 ||
        copy_strings(headers, &request->headers) < 0 ||
        copy_strings(options, &request->options) < 0)
        return -1;
    return copy_strings(expressions, &request->expressions);
}

static PyObject *job_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    if (keywords && PyDict_GET_SIZE(keywords))
        return PyErr_Format(PyExc_TypeError, "Job() takes no keyword arguments");
    CompileRequest request = {0};
    JobObject *self = read_request(args, &request) < 0 ? NULL : PyObject_New(JobObject, type);
    if (!self) {
        compile_request_free(&request);
        return NULL;
    }
    self->error_string = request.nvrtc.error_string;
    self->job = compile_job_start(&request);
    if (!self->job) {
        PyErr_SetFromErrno(PyExc_OSError);
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void job_dealloc(JobObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    if (self->job)
        compile_job_release(self->job);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *binary(CompileOutput output)
{
    return PyBytes_FromStringAndSize(output.data, (Py_ssize_t)output.size);
}

static PyObject *text(CompileOutput output)
{
    output.size = output.data ? strnlen(output.data, output.size) : 0;
    return binary(output);
}

static PyObject *names(const StringList *list)
{
    PyObject *tuple = PyTuple_New(list->count);
    for (int i = 0; tuple && i < list->count; i++) {
        PyObject *name = PyUnicode_DecodeFSDefault(list->items[i]);
        if (name)
            PyTuple_SET_ITEM(tuple, i, name);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *job_wait(JobObject *self, PyObject *unused)
{
    (void)unused;
    const CompileResult *result = NULL;
    while (!result) {
        if (PyErr_CheckSignals() < 0)
            return NULL;
        PyThreadState *thread = PyEval_SaveThread();
        result = compile_job_wait(self->job, SIGNAL_CHECK_INTERVAL);
        PyEval_RestoreThread(thread);
    }
    if (result->code == NVRTC_NO_MEMORY)
        return PyErr_NoMemory();
    return Py_BuildValue("sNNNNN", result->code == NVRTC_OK ? "" : self->error_string(result->code),
                         text(result->log), text(result->ptx), binary(result->cubin),
                         binary(result->ltoir), names(&result->lowered_names));
}

static PyMethodDef METHODS[] = {
    {"wait", (PyCFunction)job_wait, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot SLOTS[] = {
    {Py_tp_new, job_new},
    {Py_tp_dealloc, job_dealloc},
    {Py_tp_methods, METHODS},
    {0},
};

static PyType_Spec SPEC = {
    .name = "cuda_ext._compiler.Job",
    .basicsize = sizeof(JobObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = SLOTS,
};

int add_job_type(PyObject *module)
{
    PyObject *type = PyType_FromModuleAndSpec(module, &SPEC, NULL);
    if (!type)
        return -1;
    int status = PyModule_AddType(module, (PyTypeObject *)type);
    Py_DECREF(type);
    return status;
}
