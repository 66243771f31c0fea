#include "python/interop/operator_launch.h"

static _Thread_local bool is_launching;
static atomic_bool has_operators; /* which spares all other programs the thread-local */

bool is_launching_operator(void)
{
    return unlikely(atomic_load_explicit(&has_operators, memory_order_relaxed)) && is_launching;
}

static PyObject *launch_operator(PyObject *Py_UNUSED(module), PyObject *const *args,
                                 Py_ssize_t nargs)
{
    if (nargs != 3 || !PyTuple_Check(args[1]) || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "expected a kernel, a tuple and a dict");
    if (!atomic_load_explicit(&has_operators, memory_order_relaxed))
        has_operators = true;
    bool was_launching = is_launching;
    is_launching = true;
    PyObject *result = PyObject_Call(args[0], args[1], args[2]);
    is_launching = was_launching;
    return result;
}

int operator_launch_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_launch_operator", METHOD(launch_operator), METH_FASTCALL,
         "_launch_operator(kernel, args, named, /)\n--\n\nA launch that leaves the lifetime of "
         "tensors to their library."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
