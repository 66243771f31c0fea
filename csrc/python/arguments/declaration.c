#include "python/arguments/declaration.h"

#include "python/keywords.h"

static const char *const FORMS[] = {"plain",      "integer", "text",  "enum",  "e4m3", "e5m2",
                                    "bit-fields", "union",   "array", "tuple", "span", NULL};

/* NumPy copies and frees this along with the dtype, and otherwise uses the slot only for dates. */
typedef struct {
    NpyAuxData base;
    PyObject *tuple;
    Declaration declaration;
    npy_intp size; /* of the dtype that it was made for; NumPy can repack a copy */
} Rider;

static void rider_free(NpyAuxData *data)
{
    Py_DECREF(((Rider *)data)->tuple);
    PyMem_RawFree(data);
}

static NpyAuxData *rider_clone(NpyAuxData *data)
{
    Rider *copy = PyMem_RawMalloc(sizeof *copy);
    if (copy) {
        *copy = *(Rider *)data;
        Py_INCREF(copy->tuple);
    }
    return (NpyAuxData *)copy;
}

static const Rider *rider_of(const PyArray_Descr *dtype)
{
    const Rider *rider = (const Rider *)PyDataType_C_METADATA(dtype);
    return rider && rider->base.free == rider_free && rider->size == PyDataType_ELSIZE(dtype)
               ? rider
               : NULL;
}

Declaration dtype_declaration(const PyArray_Descr *dtype)
{
    const Rider *rider = rider_of(dtype);
    return rider ? rider->declaration : (Declaration){FORM_PLAIN, NULL, NULL};
}

static NpyAuxData **slot_of(PyArray_Descr *dtype)
{
    return PyArray_RUNTIME_VERSION >= NPY_2_0_API_VERSION
               ? &((_PyArray_LegacyDescr *)dtype)->c_metadata
               : &((PyArray_DescrProto *)dtype)->c_metadata;
}

static PyObject *declare(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArray_Descr *dtype;
    PyObject *tuple, *form_name, *identity, *detail, *name;
    if (!PyArg_ParseTuple(args, "O!O!", &PyArrayDescr_Type, &dtype, &PyTuple_Type, &tuple) ||
        !PyArg_ParseTuple(tuple, "OUOU", &form_name, &identity, &detail, &name))
        return NULL;
    int form = parse_choice(form_name, "a form", FORMS);
    if (form < 0)
        return NULL;
    if (!PyDataType_ISLEGACY(dtype) || PyDataType_C_METADATA(dtype))
        return PyErr_Format(PyExc_TypeError, "%R cannot take a declaration", dtype);
    Rider rider = {{.free = rider_free, .clone = rider_clone},
                   tuple,
                   {(Form)form, PyUnicode_GET_LENGTH(identity) ? identity : NULL, detail},
                   PyDataType_ELSIZE(dtype)};
    PyArray_Descr *declared = PyArray_DescrNew(dtype);
    if (declared && !(*slot_of(declared) = rider_clone(&rider.base))) {
        Py_DECREF(declared);
        return PyErr_NoMemory();
    }
    return (PyObject *)declared;
}

static PyObject *declaration(PyObject *Py_UNUSED(module), PyObject *dtype)
{
    const Rider *rider = PyArray_DescrCheck(dtype) ? rider_of((PyArray_Descr *)dtype) : NULL;
    return Py_NewRef(rider ? rider->tuple : Py_None);
}

int declaration_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_declare", declare, METH_VARARGS,
         "_declare(dtype, declaration, /)\n--\n\nAn equal dtype that carries the Declaration."},
        {"_declaration", declaration, METH_O,
         "_declaration(dtype, /)\n--\n\nThe Declaration that a dtype carries, or None."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
