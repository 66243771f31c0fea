#include "python/glue.h"

#include "python/frames.h"

#define AS_INDEX(name, ...) ENTRY_##name,
enum { GLUE_TABLE(AS_INDEX) ENTRY_COUNT };

/* A tuple in the table's order. It is set once and never freed, so reading it takes no lock. */
static _Atomic(PyObject *) functions;
static PyObject *CudaError;

PyObject *glue_expect(PyObject *result, PyTypeObject *type)
{
    if (!result || PyObject_TypeCheck(result, type))
        return result;
    PyErr_Format(PyExc_TypeError, "expected %s from cuda_ext's Python side, got %s", type->tp_name,
                 type_name(result));
    Py_DECREF(result);
    return NULL;
}

/* Takes `arguments` over; passes NULL on. */
static PyObject *call(int entry, PyTypeObject *result_type, PyObject *arguments)
{
    PyObject *table = atomic_load_explicit(&functions, memory_order_acquire), *result = NULL;
    if (!table)
        PyErr_SetString(PyExc_ImportError, "cuda_ext._core cannot be used without its package");
    else if (arguments)
        result = PyObject_Call(PyTuple_GET_ITEM(table, entry), arguments, NULL);
    Py_XDECREF(arguments);
    /* These are about the user's input, and no bug of the Python side. */
    if (!result && (PyErr_ExceptionMatches(CudaError) || PyErr_ExceptionMatches(PyExc_OSError)))
        hide_own_frames();
    return glue_expect(result, result_type);
}

int glue_refused(PyObject *result)
{
    Py_XDECREF(result);
    hide_own_frames();
    return -1;
}

#define TYPE_ANY PyBaseObject_Type
#define TYPE_ARRAY PyArray_Type
#define TYPE_BYTES PyBytes_Type
#define TYPE_DICT PyDict_Type
#define TYPE_DTYPE PyArrayDescr_Type
#define TYPE_STR PyUnicode_Type
#define TYPE_TUPLE PyTuple_Type
#define AS_FUNCTION(name, result, parameters, ...)                                                 \
    Glue_##result *glue_##name parameters                                                          \
    {                                                                                              \
        return (Glue_##result *)call(ENTRY_##name, &TYPE_##result, Py_BuildValue(__VA_ARGS__));    \
    }
GLUE_TABLE(AS_FUNCTION)

PyObject *glue_reduce_method(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return glue_reduce(self);
}

PyObject *glue_repr_html_method(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return glue_repr_html(self);
}

#define FORMAT_OF(format, ...) format
#define AS_SIGNATURE(name, result, parameters, ...)                                                \
    {#name, (int)sizeof(FORMAT_OF(__VA_ARGS__, )) - (int)sizeof "()"},
static const struct {
    const char *name;
    int argument_count;
} SIGNATURES[] = {GLUE_TABLE(AS_SIGNATURE)};

static PyObject *set_glue(PyObject *Py_UNUSED(module), PyObject *entries)
{
    PyObject *table = PyTuple_New(ENTRY_COUNT);
    for (int i = 0; table && i < ENTRY_COUNT; i++) {
        PyObject *function = PyMapping_GetItemString(entries, SIGNATURES[i].name);
        PyTuple_SET_ITEM(table, i, function);
        if (!function || !PyFunction_Check(function) ||
            ((PyCodeObject *)PyFunction_GetCode(function))->co_argcount !=
                SIGNATURES[i].argument_count) {
            Py_DECREF(table);
            return PyErr_Format(PyExc_ImportError,
                                "cuda_ext's extension needs %s() with %d arguments from its Python "
                                "side; rebuild or reinstall cuda_ext",
                                SIGNATURES[i].name, SIGNATURES[i].argument_count);
        }
    }
    if (!table)
        return NULL;
    if (PyObject_Size(entries) != ENTRY_COUNT) {
        Py_DECREF(table);
        return PyErr_Format(PyExc_ImportError, "cuda_ext's Python side has functions that its "
                                               "extension lacks; rebuild or reinstall cuda_ext");
    }
    publish_once(&functions, table);
    Py_RETURN_NONE;
}

int glue_register(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"_set_glue", set_glue, METH_O, "_set_glue(entries, /)\n--\n\n"},
        {0},
    };
    CudaError = PyObject_GetAttrString(module, "CudaError");
    return CudaError ? PyModule_AddFunctions(module, methods) : -1;
}
