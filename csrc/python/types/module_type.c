#include "python/types/module_type.h"

#include "python/arguments/dtypes.h"
#include "python/glue.h"
#include "python/keywords.h"
#include "python/types/device.h"
#include "python/types/kernel.h"
#include "python/types/scope.h"
#include "python/types/symbol.h"

static PyTypeObject ModuleType;

static int find_tag(ModuleObject *self, PyObject *program, uint64_t *tag)
{
    *tag = 0;
    if (!runtime_is_cpu())
        return 0;
    PyObject *number = glue_program_tag(program, module_program(self), runtime_is_watching());
    if (number)
        *tag = PyLong_AsUnsignedLongLong(number);
    Py_XDECREF(number);
    return PyErr_Occurred() ? -1 : 0;
}

/* Loads the images of `program` that the module does not have yet. */
static int load_parts(ModuleObject *self, PyObject *program)
{
    PyObject *images = glue_program_images(program);
    PyObject *prints = images ? glue_program_prints(program) : NULL;
    PyObject *name =
        prints ? PyUnicode_AsEncodedString(self->name, "utf-8", "backslashreplace") : NULL;
    uint64_t tag = 0;
    int status = name && find_tag(self, program, &tag) == 0 ? module_check_open(self) : -1;
    if (prints == Py_True)
        self->prints = true;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(images); i++) {
        const char *image = PyBytes_AsString(PyTuple_GET_ITEM(images, i));
        status = image
                     ? checked(runtime_module_load(self->lease->handle, (size_t)i, image,
                                                   PyBytes_AS_STRING(name), prints == Py_True, tag))
                     : -1;
    }
    Py_XDECREF(images);
    Py_XDECREF(prints);
    Py_XDECREF(name);
    return status;
}

/* Takes `program` over; passes NULL on. */
static PyObject *from_program(PyObject *program)
{
    ModuleObject *self = program ? (ModuleObject *)ModuleType.tp_alloc(&ModuleType, 0) : NULL;
    if (!self) {
        Py_XDECREF(program);
        return NULL;
    }
    self->program = program;
    self->name = glue_program_name(program);
    self->plans = self->name ? PyDict_New() : NULL;
    self->variables = self->plans ? PyDict_New() : NULL;
    Device *device = self->variables ? scope_device() : NULL;
    self->lease = device ? lease_object_new(runtime_module_create(device), false) : NULL;
    if (!self->lease || load_parts(self, program) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *extend(PyObject *object, PyObject *program)
{
    ModuleObject *self = (ModuleObject *)object;
    if (load_parts(self, program) < 0)
        return NULL;
    guard_lock(&self->guard);
    PyObject *earlier = self->program;
    self->program = Py_NewRef(program);
    guard_unlock(&self->guard);
    Py_DECREF(earlier);
    Py_RETURN_NONE;
}

static PyObject *module_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs)
{
    PyObject *image;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O:Module", (char *[]){"image", NULL}, &image))
        return NULL;
    return from_program(glue_program_from_image(image));
}

static PyObject *from_file(PyObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs)
{
    return from_program(glue_program_from_file(args, kwargs ? kwargs : Py_None));
}

static PyObject *load_program(PyObject *Py_UNUSED(module), PyObject *program)
{
    return from_program(Py_NewRef(program));
}

static void module_dealloc(PyObject *object)
{
    ModuleObject *self = (ModuleObject *)object;
    PyObject_ClearWeakRefs(object);
    Py_XDECREF(self->lease);
    Py_XDECREF(self->program);
    Py_XDECREF(self->name);
    Py_XDECREF(self->plans);
    Py_XDECREF(self->variables);
    Py_XDECREF(self->instances);
    PyObject_Free(self);
}

static int check_name(PyObject *name)
{
    return PyUnicode_Check(name)
               ? 0
               : raise_error(PyExc_TypeError, "a name must be a str, not %s", type_name(name));
}

static PyObject *find_plan(ModuleObject *self, PyObject *name, PyObject *signature)
{
    if (is_given(signature) && !PyUnicode_Check(signature))
        return PyErr_Format(PyExc_TypeError, "signature must be a str, not %s",
                            type_name(signature));
    PyObject *key = is_given(signature) ? PyTuple_Pack(2, name, signature) : Py_NewRef(name);
    PyObject *plan = key ? Py_XNewRef(PyDict_GetItemWithError(self->plans, key)) : NULL;
    if (!plan && !PyErr_Occurred()) {
        PyObject *program = module_program(self),
                 *spec = glue_kernel_spec(program, name, signature);
        Py_DECREF(program);
        plan = spec ? (PyObject *)plan_new(self, spec, signature) : NULL;
        Py_XDECREF(spec);
        if (plan)
            Py_SETREF(plan, Py_XNewRef(PyDict_SetDefault(self->plans, key, plan)));
    }
    Py_XDECREF(key);
    return plan;
}

static PyObject *get_function(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                              PyObject *kwnames)
{
    static Keywords keywords = {"get_function()", 1, 2, .names = {"name", "signature"}};
    ModuleObject *self = (ModuleObject *)object;
    PyObject *given[2] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0 || check_name(given[0]) < 0 ||
        module_check_open(self) < 0)
        return NULL;
    PyObject *plan = find_plan(self, given[0], given[1] ? given[1] : Py_None);
    PyObject *kernel = plan ? kernel_new(self, (Plan *)plan) : NULL;
    Py_XDECREF(plan);
    return kernel;
}

static PyObject *find_variable(ModuleObject *self, PyObject *name, PyObject *dtype, PyObject *shape)
{
    bool as_declared = dtype == Py_None && shape == Py_None;
    PyObject *spec =
        as_declared ? Py_XNewRef(PyDict_GetItemWithError(self->variables, name)) : NULL;
    if (spec || PyErr_Occurred() || (dtype != Py_None && dtype_check_native(dtype) < 0))
        return spec;
    PyObject *program = module_program(self);
    spec = glue_variable_spec(program, name, dtype, shape);
    Py_DECREF(program);
    if (spec && as_declared)
        Py_SETREF(spec, Py_XNewRef(PyDict_SetDefault(self->variables, name, spec)));
    return spec;
}

static PyObject *get_global(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                            PyObject *kwnames)
{
    static Keywords keywords = {"get_global()", 1, 3, .names = {"name", "dtype", "shape"}};
    ModuleObject *self = (ModuleObject *)object;
    PyObject *given[3] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0 || check_name(given[0]) < 0 ||
        module_check_open(self) < 0)
        return NULL;
    PyObject *spec =
        find_variable(self, given[0], given[1] ? given[1] : Py_None, given[2] ? given[2] : Py_None);
    PyObject *symbol = spec ? symbol_new(self, spec) : NULL;
    Py_XDECREF(spec);
    return symbol;
}

static PyObject *find_dtype(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *name;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "U:dtype", (char *[]){"name", NULL}, &name) ||
        module_check_open((ModuleObject *)self) < 0)
        return NULL;
    PyObject *program = module_program((ModuleObject *)self),
             *dtype = glue_program_dtype(program, name);
    Py_DECREF(program);
    return dtype;
}

static PyObject *get_kernels(PyObject *self, void *Py_UNUSED(closure))
{
    return module_check_open((ModuleObject *)self) < 0 ? NULL : glue_kernels(self);
}

static PyObject *get_symbols(PyObject *self, void *Py_UNUSED(closure))
{
    return module_check_open((ModuleObject *)self) < 0 ? NULL : glue_symbols(self);
}

static PyObject *instantiate(PyObject *self, PyObject *args)
{
    return module_check_open((ModuleObject *)self) < 0 ? NULL : glue_instantiate(self, args);
}

static PyObject *get_from_program(PyObject *self, void *getter)
{
    PyObject *program = module_program((ModuleObject *)self);
    if (getter)
        Py_SETREF(program, ((PyObject * (*)(PyObject *)) getter)(program));
    return program;
}

static PyObject *get_handle(PyObject *object, void *Py_UNUSED(closure))
{
    ModuleObject *self = (ModuleObject *)object;
    void *handle = module_check_open(self) < 0
                       ? NULL
                       : checked_handle(runtime_module_handle(self->lease->handle));
    return handle ? PyLong_FromVoidPtr(handle) : NULL;
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure))
{
    return device_object(((ModuleObject *)self)->lease->ordinal);
}

static PyObject *module_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(lease_close_or_raise(((ModuleObject *)self)->lease, "module"));
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return module_check_open((ModuleObject *)self) < 0 ? NULL : Py_NewRef(self);
}

static PyObject *module_repr(PyObject *object)
{
    ModuleObject *self = (ModuleObject *)object;
    return PyUnicode_FromFormat("<cuda_ext.Module %R on device %d%s>", self->name,
                                self->lease->ordinal, lease_is_open(self->lease) ? "" : ", closed");
}

static PyMemberDef members[] = {
    {"_instances", T_OBJECT, offsetof(ModuleObject, instances), 0, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"kernels", get_kernels, NULL, "A read-only mapping from source name to Kernel.", NULL},
    {"symbols", get_symbols, NULL, "A read-only mapping from source name to Symbol.", NULL},
    {"log", get_from_program, NULL, "The warnings of the compiler and the linker.",
     glue_program_log},
    {"compiler", get_from_program, NULL, "'nvrtc' or 'nvcc'; None unless it was built from source.",
     glue_program_compiler},
    {"ptx", get_from_program, NULL, "Its PTX as a str, or None if it has none.", glue_program_ptx},
    {"cubin", get_from_program, NULL, "Its machine code as bytes, or None if it has none.",
     glue_program_cubin},
    {"handle", get_handle, NULL,
     "The CUmodule as an int. It is valid until the module is closed or dropped.", NULL},
    {"_program", get_from_program, NULL, NULL, NULL},
    {"device", get_device, NULL, "The device that its kernels run on.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"from_file", METHOD(from_file), METH_VARARGS | METH_KEYWORDS | METH_CLASS,
     "from_file($type, /, path, **keywords)\n--\n\nLoad an image, the kernels of an object, a "
     "library or an executable, or CUDA C++, which takes the keywords of compile()."},
    {"instantiate", instantiate, METH_VARARGS,
     "instantiate($self, name, /, *arguments)\n--\n\nThe Kernel of a template instance, built on "
     "first need. An argument is a dtype, an integer, a bool or C++ text."},
    {"_extend", extend, METH_O,
     "_extend($self, program, /)\n--\n\nTake on a program that adds to the present one."},
    {"get_function", METHOD(get_function), FASTCALL,
     "get_function($self, /, name, signature=None)\n--\n\nA Kernel, by its source name. "
     "`signature` is a C "
     "parameter list, for an image that has no types."},
    {"get_global", METHOD(get_global), FASTCALL,
     "get_global($self, /, name, dtype=None, shape=None)\n--\n\nA Symbol, by its source name. "
     "`dtype` and `shape` "
     "are for an image that has no types."},
    {"dtype", METHOD(find_dtype), METH_VARARGS | METH_KEYWORDS,
     "dtype($self, /, name)\n--\n\nThe NumPy dtype of a C++ type in the source, with the "
     "compiler's offsets."},
    {"close", module_close, METH_NOARGS,
     "close($self, /)\n--\n\nUnload it once its queued work is over. Its kernels and symbols then "
     "raise ValueError."},
    {"_repr_html_", glue_repr_html_method, METH_NOARGS, "_repr_html_($self, /)\n--\n\n"},
    {"__reduce__", glue_reduce_method, METH_NOARGS, "__reduce__($self, /)\n--\n\n"},
    {"__enter__", enter, METH_NOARGS, "__enter__($self, /)\n--\n\n"},
    {"__exit__", module_close, METH_VARARGS, "__exit__($self, /, *args)\n--\n\n"},
    {0},
};

static PyTypeObject ModuleType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Module",
    .tp_doc = "Module(image)\n--\n\nPTX, a cubin or a fatbin, validated and loaded on the current "
              "device. compile() "
              "and link() make modules too.",
    .tp_basicsize = sizeof(ModuleObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_weaklistoffset = offsetof(ModuleObject, weak_references),
    .tp_new = module_new,
    .tp_dealloc = module_dealloc,
    .tp_repr = module_repr,
    .tp_members = members,
    .tp_getset = properties,
    .tp_methods = methods,
};

int module_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_load_program", load_program, METH_O,
         "_load_program(program, /)\n--\n\nA Module on the current device."},
        {0},
    };
    return add_advising_type(module, &ModuleType) < 0 ? -1
                                                      : PyModule_AddFunctions(module, functions);
}
