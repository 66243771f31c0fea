#include "python/glue.h"

static PyObject *glue;

PyObject *glue_function(const char *name)
{
    if (glue)
        return PyObject_GetAttrString(glue, name);
    PyErr_SetString(PyExc_ImportError, "cuda_ext._core cannot be used without its package");
    return NULL;
}

PyObject *glue_call(const char *name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *function = arguments ? glue_function(name) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    return result;
}

PyObject *glue_expect(PyObject *result, PyTypeObject *type)
{
    if (!result || PyObject_TypeCheck(result, type))
        return result;
    PyErr_Format(PyExc_TypeError, "expected %s from cuda_ext's Python side, got %s", type->tp_name,
                 type_name(result));
    Py_DECREF(result);
    return NULL;
}

PyObject *glue_reduce(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return glue_call("reduce", "(O)", self);
}

PyObject *glue_repr_html(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return glue_call("repr_html", "(O)", self);
}

static PyObject *set_glue(PyObject *Py_UNUSED(module), PyObject *argument)
{
    Py_XSETREF(glue, Py_NewRef(argument));
    Py_RETURN_NONE;
}

int glue_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_set_glue", set_glue, METH_O, "_set_glue(namespace, /)\n--\n\n"},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
