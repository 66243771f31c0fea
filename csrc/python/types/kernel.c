#include "python/types/kernel.h"

#include "python/errors.h"
#include "python/glue.h"
#include "python/keywords.h"
#include "python/specs.h"
#include "python/types/launch.h"

typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    ModuleObject *module;
    Plan *plan;
    PyObject *weak_references;
} KernelObject;

typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    KernelObject *kernel;
    PyObject *stream; /* may be NULL */
    LaunchShape shape;
} BoundLaunch;

static PyTypeObject KernelType;

static Keywords launch_keywords = {
    .names = {"grid", "block", "stream", "shared", "threads", "cooperative", "cluster", "pdl"},
};

static inline bool goes_with_brackets(Py_ssize_t keyword)
{
    return keyword == GIVEN_STREAM || keyword == GIVEN_PDL;
}

/* With its own sizes unless it is `bound`. There is one value for each parameter. */
__attribute__((always_inline)) static inline PyObject *launch(KernelObject *kernel,
                                                              const BoundLaunch *bound,
                                                              PyObject *const *given,
                                                              PyObject *const *values)
{
    LaunchShape shape;
    if (!bound && parse_launch_shape(kernel->plan, given, &shape) < 0)
        return NULL;
    const LaunchShape *chosen = bound ? &bound->shape : &shape;
    if (bound && unlikely(given[GIVEN_PDL])) {
        shape = bound->shape;
        chosen = &shape;
        if (parse_flag(given[GIVEN_PDL], &shape.pdl) < 0)
            return NULL;
    }
    PyObject *stream = given[GIVEN_STREAM];
    return none_unless_failed(launch_kernel(kernel->module, kernel->plan, chosen,
                                            bound && !is_given(stream) ? bound->stream : stream,
                                            values));
}

/* Fills `slots`, which start as NULLs: first the launch's keywords, then the parameters. Returns
 * whether the call is right, or -1. */
static int fill_slots(Plan *plan, bool is_bound, PyObject *const *args, Py_ssize_t count,
                      PyObject *kwnames, PyObject **slots)
{
    if (!kwnames || count > Py_SIZE(plan))
        return false;
    PyObject *by_name = plan->keyword_slots;
    if (!by_name) {
        by_name = glue_expect(glue_keyword_slots(plan->spec), &PyDict_Type);
        if (!by_name)
            return -1;
        by_name = publish_once(&plan->keyword_slots, by_name);
    }
    for (Py_ssize_t i = 0; i < count; i++)
        slots[GIVEN_COUNT + i] = args[i];
    Py_ssize_t filled = count;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(kwnames); i++) {
        PyObject *found = PyDict_GetItemWithError(by_name, PyTuple_GET_ITEM(kwnames, i));
        Py_ssize_t slot = found ? PyLong_AsSsize_t(found) : -1;
        if (slot < 0 || slot >= GIVEN_COUNT + Py_SIZE(plan) || slots[slot] ||
            (is_bound && slot < GIVEN_COUNT && !goes_with_brackets(slot)))
            return PyErr_Occurred() ? -1 : false;
        slots[slot] = args[count + i];
        filled += slot >= GIVEN_COUNT;
    }
    return filled == Py_SIZE(plan);
}

/* Any call that does not give each of the kernel's arguments by position. */
__attribute__((noinline)) static PyObject *call_by_name(KernelObject *kernel,
                                                        const BoundLaunch *bound,
                                                        PyObject *const *args, Py_ssize_t count,
                                                        PyObject *kwnames)
{
    Plan *plan = kernel->plan;
    PyObject *on_stack[GIVEN_COUNT + STACK_SLOTS] = {0}, **slots = on_stack, *result = NULL;
    if (Py_SIZE(plan) > STACK_SLOTS &&
        !(slots = allocate_or_raise((GIVEN_COUNT + (size_t)Py_SIZE(plan)) * sizeof(PyObject *))))
        return NULL;
    int is_right = fill_slots(plan, bound != NULL, args, count, kwnames, slots);
    if (is_right > 0)
        result = launch(kernel, bound, slots, slots + GIVEN_COUNT);
    else if (is_right == 0)
        glue_refused(glue_refuse_call(
            plan->spec, count, kwnames ? Py_NewRef(kwnames) : PyTuple_New(0), bound != NULL));
    if (slots != on_stack)
        free((void *)slots);
    return result;
}

__attribute__((always_inline)) static inline PyObject *call(KernelObject *kernel,
                                                            const BoundLaunch *bound,
                                                            PyObject *const *args, Py_ssize_t count,
                                                            PyObject *kwnames)
{
    PyObject *given[GIVEN_COUNT] = {0};
    if (unlikely(count != Py_SIZE(kernel->plan)))
        return call_by_name(kernel, bound, args, count, kwnames);
    for (Py_ssize_t i = 0; kwnames && i < PyTuple_GET_SIZE(kwnames); i++) {
        int index = keywords_find_interned(&launch_keywords, PyTuple_GET_ITEM(kwnames, i));
        if (unlikely(bound ? !goes_with_brackets(index) : index < 0))
            return call_by_name(kernel, bound, args, count, kwnames);
        given[index] = args[count + i];
    }
    return launch(kernel, bound, given, args);
}

static PyObject *bound_call(PyObject *object, PyObject *const *args, size_t flagged_count,
                            PyObject *kwnames)
{
    BoundLaunch *self = (BoundLaunch *)object;
    return call(self->kernel, self, args, PyVectorcall_NARGS(flagged_count), kwnames);
}

static int bound_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((BoundLaunch *)self)->stream);
    return 0;
}

static void bound_dealloc(PyObject *object)
{
    BoundLaunch *self = (BoundLaunch *)object;
    PyObject_GC_UnTrack(object);
    Py_DECREF(self->kernel);
    Py_XDECREF(self->stream);
    PyObject_GC_Del(self);
}

static PyObject *bound_repr(PyObject *object)
{
    BoundLaunch *self = (BoundLaunch *)object;
    const uint64_t *grid = self->shape.grid, *block = self->shape.block;
    return PyUnicode_FromFormat("<launch of %s: grid (%lu, %lu, %lu), block (%lu, %lu, %lu)>",
                                self->kernel->plan->facts->name, grid[0], grid[1], grid[2],
                                block[0], block[1], block[2]);
}

static PyTypeObject BoundLaunchType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext._core.BoundLaunch",
    .tp_doc = "A kernel with its sizes. Call it with the kernel's arguments.",
    .tp_basicsize = sizeof(BoundLaunch),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_HAVE_GC,
    .tp_vectorcall_offset = offsetof(BoundLaunch, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_traverse = bound_traverse,
    .tp_dealloc = bound_dealloc,
    .tp_repr = bound_repr,
};

static PyObject *bind(PyObject *object, PyObject *key)
{
    KernelObject *self = (KernelObject *)object;
    PyObject *given[GIVEN_COUNT] = {0};
    LaunchShape shape;
    if (!PyTuple_Check(key) || PyTuple_GET_SIZE(key) < 2 ||
        PyTuple_GET_SIZE(key) > GIVEN_SHARED + 1)
        return PyErr_Format(
            PyExc_TypeError,
            "kernel %s: the brackets take [grid, block] or [grid, block, stream, shared]",
            self->plan->facts->name);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key); i++)
        given[i] = PyTuple_GET_ITEM(key, i);
    if (module_check_open(self->module) < 0 || parse_launch_shape(self->plan, given, &shape) < 0)
        return NULL;
    BoundLaunch *bound = PyObject_GC_New(BoundLaunch, &BoundLaunchType);
    if (!bound)
        return NULL;
    bound->vectorcall = bound_call;
    bound->kernel = (KernelObject *)Py_NewRef(object);
    bound->stream = Py_XNewRef(given[GIVEN_STREAM]);
    bound->shape = shape;
    if (bound->stream)
        PyObject_GC_Track(bound);
    return (PyObject *)bound;
}

static PyObject *kernel_call(PyObject *object, PyObject *const *args, size_t flagged_count,
                             PyObject *kwnames)
{
    return call((KernelObject *)object, NULL, args, PyVectorcall_NARGS(flagged_count), kwnames);
}

PyObject *kernel_new(ModuleObject *module, Plan *plan)
{
    KernelObject *self = PyObject_New(KernelObject, &KernelType);
    if (self) {
        self->vectorcall = kernel_call;
        self->module = (ModuleObject *)Py_NewRef(module);
        self->plan = (Plan *)Py_NewRef(plan);
        self->weak_references = NULL;
    }
    return (PyObject *)self;
}

static void kernel_dealloc(PyObject *object)
{
    KernelObject *self = (KernelObject *)object;
    PyObject_ClearWeakRefs(object);
    Py_DECREF(self->module);
    Py_DECREF(self->plan);
    PyObject_Free(self);
}

static Plan *plan_of(PyObject *self)
{
    return ((KernelObject *)self)->plan;
}

static PyObject *occupancy(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames)
{
    static Keywords keywords = {"occupancy()", 1, 2, .names = {"block", "shared"}};
    KernelObject *self = (KernelObject *)object;
    PyObject *named[2] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, named) < 0)
        return NULL;
    PyObject *given[GIVEN_COUNT] = {[GIVEN_BLOCK] = named[0], [GIVEN_SHARED] = named[1]};
    LaunchShape shape;
    int blocks = 0;
    if (parse_launch_shape(self->plan, given, &shape) < 0 || module_check_open(self->module) < 0 ||
        checked(runtime_occupancy(self->module->lease->handle, self->plan->function, &shape,
                                  &blocks)) < 0)
        return NULL;
    return PyLong_FromLong(blocks);
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(PyTuple_GET_ITEM(plan_of(self)->spec, KERNEL_NAME));
}

static PyObject *get_params(PyObject *self, void *Py_UNUSED(closure))
{
    return glue_public_params(plan_of(self)->spec);
}

static PyObject *get_origin(PyObject *self, void *Py_UNUSED(closure))
{
    return PyTuple_Pack(2, plan_of(self)->spec, plan_of(self)->signature);
}

static PyObject *get_figure(PyObject *self, void *offset)
{
    if (module_check_open(((KernelObject *)self)->module) < 0)
        return NULL;
    return PyLong_FromLong(*(const int *)((const char *)plan_of(self)->facts + (size_t)offset));
}

static PyObject *get_handle(PyObject *self, void *Py_UNUSED(closure))
{
    ModuleObject *module = ((KernelObject *)self)->module;
    if (module_check_open(module) < 0 ||
        !checked_handle(runtime_module_handle(module->lease->handle)))
        return NULL;
    return PyLong_FromSize_t((uintptr_t)plan_of(self)->facts->handle);
}

static PyObject *get_carveout(PyObject *self, void *Py_UNUSED(closure))
{
    ModuleObject *module = ((KernelObject *)self)->module;
    int percent = NO_CARVEOUT;
    if (module_check_open(module) < 0 ||
        checked(runtime_get_carveout(module->lease->handle, plan_of(self)->function, &percent)) < 0)
        return NULL;
    return percent == NO_CARVEOUT ? Py_NewRef(Py_None) : PyLong_FromLong(percent);
}

static int set_carveout(PyObject *self, PyObject *value, void *Py_UNUSED(closure))
{
    ModuleObject *module = ((KernelObject *)self)->module;
    if (!value)
        return raise_error(PyExc_AttributeError, "carveout cannot be deleted; set it to None");
    Py_ssize_t percent = value == Py_None ? NO_CARVEOUT : PyNumber_AsSsize_t(value, NULL);
    if (PyErr_Occurred() || module_check_open(module) < 0)
        return -1;
    if (value != Py_None && (percent < 0 || percent > 100))
        return raise_error(PyExc_ValueError,
                           "carveout is a percentage from 0 to 100, or None for the driver's "
                           "choice, and got %R",
                           value);
    return checked(
        runtime_set_carveout(module->lease->handle, plan_of(self)->function, (int)percent));
}

static PyObject *kernel_repr(PyObject *self)
{
    PyObject *text = glue_kernel_text(plan_of(self)->spec);
    PyObject *shown =
        text ? PyUnicode_FromFormat(
                   "<cuda_ext.Kernel %S%s>", text,
                   lease_is_open(((KernelObject *)self)->module->lease) ? "" : ", closed")
             : NULL;
    Py_XDECREF(text);
    return shown;
}

static PyObject *kernel_compare(PyObject *self, PyObject *other, int operation)
{
    bool comparable = Py_IS_TYPE(other, &KernelType);
    int equal = comparable && ((KernelObject *)self)->module == ((KernelObject *)other)->module &&
                plan_of(self)->facts->handle == plan_of(other)->facts->handle;
    if (equal)
        equal =
            PyObject_RichCompareBool(plan_of(self)->signature, plan_of(other)->signature, Py_EQ);
    return equal < 0 ? NULL : equality(operation, comparable, equal);
}

static Py_hash_t kernel_hash(PyObject *self)
{
    return hash_address(plan_of(self)->facts->handle);
}

static PyMemberDef members[] = {
    {"module", T_OBJECT, offsetof(KernelObject, module), READONLY,
     "The Module that it belongs to."},
    {0},
};

static PyGetSetDef properties[] = {
    {"name", get_name, NULL, "Its name in the source.", NULL},
    {"params", get_params, NULL, "Its parameters, each with `name`, `ctype` and `size`.", NULL},
    {"registers", get_figure, NULL, "Registers for each thread.",
     (void *)offsetof(FunctionFacts, registers)},
    {"static_shared", get_figure, NULL, "Bytes of static shared memory.",
     (void *)offsetof(FunctionFacts, static_shared)},
    {"local_memory", get_figure, NULL, "Bytes of local memory for each thread.",
     (void *)offsetof(FunctionFacts, local_bytes)},
    {"max_block", get_figure, NULL, "The most threads in a block.",
     (void *)offsetof(FunctionFacts, max_threads)},
    {"carveout", get_carveout, set_carveout,
     "The preferred share of shared memory in a multiprocessor's cache, in percent; None for the "
     "driver's choice.",
     NULL},
    {"handle", get_handle, NULL, "The CUfunction as an int. It is valid while its module is open.",
     NULL},
    {"_origin", get_origin, NULL, "(its KernelSpec, the signature given for it).", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"occupancy", METHOD(occupancy), FASTCALL,
     "occupancy($self, /, block, shared=0)\n--\n\nHow many such blocks fit on one multiprocessor."},
    {"_repr_html_", glue_repr_html_method, METH_NOARGS, "_repr_html_($self, /)\n--\n\n"},
    {"__reduce__", glue_reduce_method, METH_NOARGS, "__reduce__($self, /)\n--\n\n"},
    {0},
};

static PyMappingMethods as_mapping = {.mp_subscript = bind};

static PyTypeObject KernelType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Kernel",
    .tp_doc = "A __global__ function, from Module.get_function. Each launch checks its arguments "
              "against the "
              "parameters' types.\n\n"
              "    kernel(*args, grid=1, block=, shared=0, stream=None, cooperative=False, "
              "cluster=None,\n"
              "           pdl=False)\n"
              "    kernel(*args, threads=n)      # rounded up to whole blocks\n"
              "    kernel[grid, block](*args)    # or [grid, block, stream, shared]\n\n"
              "Arguments may also be given by name, unless that is a keyword of the launch.",
    .tp_basicsize = sizeof(KernelObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(KernelObject, vectorcall),
    .tp_weaklistoffset = offsetof(KernelObject, weak_references),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = kernel_dealloc,
    .tp_repr = kernel_repr,
    .tp_richcompare = kernel_compare,
    .tp_hash = kernel_hash,
    .tp_as_mapping = &as_mapping,
    .tp_members = members,
    .tp_getset = properties,
    .tp_methods = methods,
};

int kernel_register(PyObject *module)
{
    if (keywords_intern(&launch_keywords) < 0 || PyModule_AddType(module, &BoundLaunchType) < 0)
        return -1;
    return add_advising_type(module, &KernelType);
}
