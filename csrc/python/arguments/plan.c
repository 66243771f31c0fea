#include "python/arguments/plan.h"

#include "python/glue.h"

enum { MAX_PARAMETER_BYTES = 32764, SLOT_ALIGNMENT = 16 };

static void plan_dealloc(PyObject *object)
{
    Plan *self = (Plan *)object;
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        PyObject *subject = self->parameters[i].subject;
        Py_XDECREF(subject);
        ctype_clear(&self->parameters[i].type);
    }
    Py_XDECREF(atomic_load(&self->keyword_slots));
    Py_XDECREF(atomic_load(&self->texture_sources));
    free(self->function);
    Py_DECREF(self->spec);
    Py_DECREF(self->signature);
    PyObject_Free(self);
}

static PyTypeObject PlanType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext._core.Plan",
    .tp_basicsize = sizeof(Plan),
    .tp_itemsize = sizeof(Parameter),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = plan_dealloc,
};

int plan_register(void)
{
    return PyType_Ready(&PlanType);
}

static PyObject *parameter_subject(void *owner)
{
    Parameter *parameter = owner;
    PyObject *subject = parameter->subject;
    if (!subject && (subject = glue_parameter_subject(parameter->kernel, parameter->index)))
        subject = publish_once(&parameter->subject, subject);
    return Py_XNewRef(subject);
}

static int parse_parameter(Plan *plan, Py_ssize_t index, PyObject *spec)
{
    Parameter *parameter = &plan->parameters[index];
    parameter->place = (Place){.subject = parameter_subject, .owner = parameter};
    parameter->kernel = plan->spec;
    parameter->index = index;
    if (ctype_from_parameter(&parameter->type, spec) < 0)
        return -1;
    if (parameter->type.size > MAX_PARAMETER_BYTES)
        return raise_error(exception_for(FAIL_IMAGE),
                           "a parameter of %zd bytes is past the limit of %d",
                           (Py_ssize_t)parameter->type.size, MAX_PARAMETER_BYTES);
    return 0;
}

/* The sizes of the parameters, or None if the driver is too old to tell. */
static PyObject *driver_sizes(ModuleObject *module, const Function *function, const char *name)
{
    /* Asking past the end is the only way to count, but compute-sanitizer reports it as
     * an error. */
    PyObject *program = module_program(module), *known = glue_parameter_count(program, name);
    Py_DECREF(program);
    if (!known)
        return NULL;
    size_t count = known == Py_None ? SIZE_MAX : PyLong_AsSize_t(known);
    Py_DECREF(known);
    PyObject *sizes = PyList_New(0);
    for (size_t index = 0, size = 0; sizes && index < count; index++) {
        int answer = checked(runtime_parameter_size(module->lease->handle, function, index, &size));
        if (answer == PARAMETER_UNKNOWN)
            Py_SETREF(sizes, Py_NewRef(Py_None));
        if (answer == PARAMETER_UNKNOWN || answer == PARAMETER_PAST_END)
            break;
        PyObject *item = answer == PARAMETER_FOUND ? PyLong_FromSize_t(size) : NULL;
        if (!item || PyList_Append(sizes, item) < 0)
            Py_CLEAR(sizes);
        Py_XDECREF(item);
    }
    return sizes;
}

/* Takes `spec`, which is NULL if making it raised, and `function` over. */
static Plan *from_checked_spec(PyObject *spec, PyObject *signature, Function *function)
{
    const char *name, *entry;
    PyObject *params;
    Py_ssize_t part;
    int finds_pointers = 0;
    Plan *self = NULL;
    if (spec && PyArg_ParseTuple(spec, "ssO!np", &name, &entry, &PyTuple_Type, &params, &part,
                                 &finds_pointers))
        self = (Plan *)PlanType.tp_alloc(&PlanType, PyTuple_GET_SIZE(params));
    if (!self) {
        Py_XDECREF(spec);
        free(function);
        return NULL;
    }
    self->spec = spec;
    self->signature = Py_NewRef(signature);
    self->function = function;
    self->finds_pointers = finds_pointers;
    self->facts = runtime_function_facts(function);
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        Parameter *parameter = &self->parameters[i];
        if (parse_parameter(self, i, PyTuple_GET_ITEM(params, i)) < 0) {
            Py_DECREF(self);
            return NULL;
        }
        parameter->offset = self->block_bytes;
        self->block_bytes +=
            (parameter->type.size + SLOT_ALIGNMENT - 1) / SLOT_ALIGNMENT * SLOT_ALIGNMENT;
        self->parameter_bytes += parameter->type.size;
        self->has_structs |= parameter->type.kind == CTYPE_STRUCT || parameter->type.members;
        self->has_wide_integers |= is_wide_integer(&parameter->type);
    }
    return self;
}

Plan *plan_new(ModuleObject *module, PyObject *spec, PyObject *signature)
{
    const char *name, *entry;
    PyObject *params;
    Py_ssize_t part;
    int finds_pointers;
    if (!PyArg_Parse(spec, "(ssOnp)", &name, &entry, &params, &part, &finds_pointers) ||
        module_check_open(module) < 0)
        return NULL;
    Function *function =
        checked_handle(runtime_find_function(module->lease->handle, (size_t)part, entry, name));
    if (!function)
        return NULL;
    return from_checked_spec(glue_check_sizes(spec, driver_sizes(module, function, name)),
                             signature, function);
}
