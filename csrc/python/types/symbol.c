#include "python/types/symbol.h"

#include "python/specs.h"

static PyTypeObject SymbolType;

/* `dtype` is None for bytes. */
static BufferObject *over_variable(ModuleObject *module, size_t part, const char *entry,
                                   Memory memory, PyObject *dtype, PyObject *shape_argument)
{
    ptrdiff_t shape[LAYOUT_MAX_DIMS];
    Layout layout = {.ndim = shape_parse(shape_argument, shape), .shape = shape};
    size_t nbytes = 0, declared = 0;
    if (layout.ndim < 0 || module_check_open(module) < 0 ||
        checked(runtime_find_variable(module->lease->handle, part, entry, &layout.address,
                                      &nbytes)) < 0)
        return NULL;
    if (!PyArray_DescrCheck(dtype)) {
        layout.ndim = 1;
        shape[0] = (ptrdiff_t)nbytes;
    }
    PyArray_Descr *element = PyArray_DescrCheck(dtype) ? (PyArray_Descr *)Py_NewRef(dtype)
                                                       : PyArray_DescrFromType(NPY_UBYTE);
    BufferObject *symbol = NULL;
    int status = shape_nbytes(shape, layout.ndim, dtype_size(element), &declared);
    if (status == 0 && (declared != nbytes || !dtype_size(element)))
        raise_error(PyExc_ValueError,
                    "%s has %zu bytes in the loaded module, but its dtype and shape have %zu",
                    entry, nbytes, declared);
    else if (status == 0)
        symbol = buffer_new(&SymbolType, module->lease, memory, element, &layout);
    Py_DECREF(element);
    return symbol;
}

PyObject *symbol_new(ModuleObject *module, PyObject *spec)
{
    PyObject *name, *ctype, *dtype, *shape;
    const char *entry, *space;
    int is_const, unused;
    Py_ssize_t part;
    if (!PyArg_ParseTuple(spec, "UssUOOppn", &name, &entry, &space, &ctype, &dtype, &shape,
                          &is_const, &unused, &part))
        return NULL;
    BufferObject *self =
        over_variable(module, (size_t)part, entry,
                      strcmp(space, "managed") == 0 ? MEMORY_MANAGED : MEMORY_DEVICE, dtype, shape);
    if (self) {
        self->readonly = is_const;
        self->untyped = dtype == Py_None;
        self->unused = unused;
        self->variable = Py_NewRef(spec);
        self->module = Py_NewRef(module);
    }
    return (PyObject *)self;
}

static PyObject *get_field(PyObject *self, void *index)
{
    return Py_NewRef(PyTuple_GET_ITEM(((BufferObject *)self)->variable, (Py_ssize_t)index));
}

static PyObject *get_typed(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(!((BufferObject *)self)->untyped);
}

static PyObject *symbol_repr(PyObject *object)
{
    BufferObject *self = (BufferObject *)object;
    PyObject *type = buffer_type_text(self);
    PyObject *text =
        type ? PyUnicode_FromFormat(
                   "<cuda_ext.Symbol %R: %s%U in %U memory of device %d%s>",
                   PyTuple_GET_ITEM(self->variable, VARIABLE_NAME), self->untyped ? "untyped " : "",
                   type, PyTuple_GET_ITEM(self->variable, VARIABLE_SPACE), self->lease->ordinal,
                   lease_is_open(self->lease) ? "" : ", closed")
             : NULL;
    Py_XDECREF(type);
    return text;
}

static PyMemberDef members[] = {
    {"module", T_OBJECT, offsetof(BufferObject, module), READONLY,
     "The Module that it belongs to."},
    {"_spec", T_OBJECT, offsetof(BufferObject, variable), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"name", get_field, NULL, "Its name in the source.", (void *)VARIABLE_NAME},
    {"space", get_field, NULL, "'constant', 'global' or 'managed'.", (void *)VARIABLE_SPACE},
    {"typed", get_typed, NULL, "False if its type is unknown, so that it takes only bytes.", NULL},
    {0},
};

static PyTypeObject SymbolType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Symbol",
    .tp_doc =
        "A Buffer over a __constant__, __device__ or __managed__ variable, from Module.get_global.",
    .tp_base = &BufferType,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_repr = symbol_repr,
    .tp_members = members,
    .tp_getset = properties,
};

int symbol_register(PyObject *module)
{
    return PyModule_AddType(module, &SymbolType);
}
