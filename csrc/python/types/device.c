#include "python/types/device.h"

#include "python/keywords.h"
#include "python/startup.h"
#include "python/types/scope.h"

/* One object for each ordinal. It opens no context until something needs one. */
typedef struct {
    PyObject ob_base;
    int ordinal;
    _Atomic(PyObject *) attributes; /* read on first need */
} DeviceObject;

static PyTypeObject DeviceType, *MemoryInfoType;
static DeviceObject *objects[MAX_DEVICES];

PyObject *device_object(int ordinal)
{
    return Py_NewRef(objects[ordinal]);
}

static int ordinal_of(PyObject *self)
{
    return ((DeviceObject *)self)->ordinal;
}

static Device *open_device(PyObject *self)
{
    return checked_handle(runtime_device(ordinal_of(self)));
}

static PyObject *device_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs)
{
    Py_ssize_t ordinal = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|n:Device", (char *[]){"ordinal", NULL},
                                     &ordinal) ||
        ensure_started() < 0)
        return NULL;
    if (ordinal >= 0 && ordinal < runtime_device_count())
        return device_object((int)ordinal);
    return PyErr_Format(PyExc_ValueError,
                        "there is no device %zd: this process sees %d, counted from 0", ordinal,
                        runtime_device_count());
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure))
{
    char name[256];
    if (checked(runtime_device_name(ordinal_of(self), name, sizeof name)) < 0)
        return NULL;
    return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "replace");
}

static PyObject *get_compute_capability(PyObject *self, void *Py_UNUSED(closure))
{
    int major, minor;
    if (checked(runtime_compute_capability(ordinal_of(self), &major, &minor)) < 0)
        return NULL;
    return Py_BuildValue("ii", major, minor);
}

/* Those that this driver knows, by name. */
static PyObject *read_attributes(int ordinal)
{
    PyObject *values = PyDict_New();
    for (const DeviceAttribute *each = DEVICE_ATTRIBUTES; values && each->name; each++) {
        int value;
        int known = checked(runtime_device_attribute(ordinal, each->number, &value));
        if (!known)
            continue;
        char name[DEVICE_ATTRIBUTE_NAME_SIZE] = {0};
        for (size_t i = 0; each->name[i] && i + 1 < sizeof name; i++)
            name[i] = (char)Py_TOLOWER(each->name[i]);
        PyObject *number = known < 0 ? NULL : PyLong_FromLong(value);
        if (!number || PyDict_SetItemString(values, name, number) < 0)
            Py_CLEAR(values);
        Py_XDECREF(number);
    }
    return values;
}

static PyObject *get_attributes(PyObject *self, void *Py_UNUSED(closure))
{
    _Atomic(PyObject *) *kept = &((DeviceObject *)self)->attributes;
    if (!atomic_load(kept)) {
        PyObject *values = read_attributes(ordinal_of(self));
        PyObject *proxy = values ? PyDictProxy_New(values) : NULL;
        Py_XDECREF(values);
        if (!proxy)
            return NULL;
        publish_once(kept, proxy);
    }
    return Py_NewRef(atomic_load(kept));
}

/* An owner that a call drops may be another library's array over a buffer of ours, whose memory
 * the same call can then let go of too. */
static bool frees_more(int status)
{
    bool dropped = runtime_has_leftovers();
    return checked(status) == 0 && dropped;
}

static PyObject *get_memory_in_use(PyObject *self, void *Py_UNUSED(closure))
{
    size_t nbytes = 0;
    if (frees_more(runtime_memory_in_use(ordinal_of(self), &nbytes)))
        checked(runtime_memory_in_use(ordinal_of(self), &nbytes));
    return PyErr_Occurred() ? NULL : PyLong_FromSize_t(nbytes);
}

typedef struct {
    Limit limit;
    const char *name;
} NamedLimit;

static PyObject *get_limit(PyObject *self, void *closure)
{
    Device *device = open_device(self);
    size_t value = 0;
    if (!device || checked(runtime_get_limit(device, ((NamedLimit *)closure)->limit, &value)) < 0)
        return NULL;
    return PyLong_FromSize_t(value);
}

static int set_limit(PyObject *self, PyObject *value, void *closure)
{
    const NamedLimit *limit = closure;
    uint64_t nbytes;
    if (!value)
        return raise_error(PyExc_TypeError, "%s cannot be deleted", limit->name);
    if (parse_count(value, limit->name, &nbytes) < 0 ||
        refuse_during_capture("changing a limit") < 0)
        return -1;
    Device *device = open_device(self);
    return device ? checked(runtime_set_limit(device, limit->limit, limit->name, nbytes)) : -1;
}

static PyObject *memory_info(PyObject *self, PyObject *Py_UNUSED(unused))
{
    Device *device = open_device(self);
    size_t free_bytes = 0, total_bytes = 0;
    if (!device || checked(runtime_memory_info(device, &free_bytes, &total_bytes)) < 0)
        return NULL;
    return PyObject_CallFunction((PyObject *)MemoryInfoType, "((kk))", free_bytes, total_bytes);
}

static PyObject *trim(PyObject *self, PyObject *Py_UNUSED(unused))
{
    Device *device = refuse_during_capture("trim()") < 0 ? NULL : open_device(self);
    if (device && frees_more(runtime_trim(device)))
        checked(runtime_trim(device));
    return none_unless_failed(PyErr_Occurred() ? -1 : 0);
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return scope_enter(self, ordinal_of(self), SCOPE_DEVICE) < 0 ? NULL : Py_NewRef(self);
}

static PyObject *leave(PyObject *self, PyObject *Py_UNUSED(args))
{
    return none_unless_failed(scope_exit(self));
}

static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return Py_BuildValue("O(i)", Py_TYPE(self), ordinal_of(self));
}

static PyObject *device_repr(PyObject *self)
{
    PyObject *name =
        runtime_is_forked() ? PyUnicode_FromString("unusable after fork") : get_name(self, NULL);
    PyObject *text =
        name ? PyUnicode_FromFormat("<cuda_ext.Device %d: %U>", ordinal_of(self), name) : NULL;
    Py_XDECREF(name);
    return text;
}

static NamedLimit HEAP = {LIMIT_HEAP, "heap_size"};
static NamedLimit STACK = {LIMIT_STACK, "stack_size"};
static NamedLimit PRINTF = {LIMIT_PRINTF, "printf_buffer_size"};

static PyGetSetDef properties[] = {
    {"name", get_name, NULL, "The product's name.", NULL},
    {"compute_capability", get_compute_capability, NULL, "(major, minor).", NULL},
    {"attributes", get_attributes, NULL, "The driver's attributes, by their names in lower case.",
     NULL},
    {"memory_in_use", get_memory_in_use, NULL, "The bytes held by live buffers.", NULL},
    {"heap_size", get_limit, set_limit,
     "Bytes for device malloc; set it before a kernel calls that.", &HEAP},
    {"stack_size", get_limit, set_limit, "Bytes of stack for each thread.", &STACK},
    {"printf_buffer_size", get_limit, set_limit, "Bytes for device printf between two waits.",
     &PRINTF},
    {0},
};

static PyMemberDef members[] = {
    {"ordinal", T_INT, offsetof(DeviceObject, ordinal), READONLY, "The device's number."},
    {0},
};

static PyMethodDef methods[] = {
    {"memory_info", memory_info, METH_NOARGS,
     "memory_info($self, /)\n--\n\n(free, total), in bytes."},
    {"trim", trim, METH_NOARGS,
     "trim($self, /)\n--\n\nWait for the device, and give back the memory that is kept for reuse."},
    {"__enter__", enter, METH_NOARGS,
     "__enter__($self, /)\n--\n\nMake it current for this thread or asyncio task."},
    {"__exit__", leave, METH_VARARGS, "__exit__($self, /, *args)\n--\n\n"},
    {"__reduce__", reduce, METH_NOARGS, "__reduce__($self, /)\n--\n\n"},
    {0},
};

static PyTypeObject DeviceType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Device",
    .tp_doc = "Device(ordinal=0)\n--\n\nA GPU, or the CPU device. `with device:` makes it current "
              "for this thread or asyncio task.",
    .tp_basicsize = sizeof(DeviceObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = device_new,
    .tp_repr = device_repr,
    .tp_getset = properties,
    .tp_members = members,
    .tp_methods = methods,
};

static PyObject *devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    PyObject *list = ensure_started() < 0 ? NULL : PyList_New(runtime_device_count());
    for (int ordinal = 0; list && ordinal < runtime_device_count(); ordinal++)
        PyList_SET_ITEM(list, ordinal, device_object(ordinal));
    return list;
}

static PyObject *current_device(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return ensure_started() < 0 ? NULL : device_object(scope_ordinal());
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (refuse_during_capture("synchronize()") < 0 || !scope_device())
        return NULL;
    return none_unless_failed(checked(runtime_synchronize()));
}

int device_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"devices", devices, METH_NOARGS, "devices()\n--\n\nAll devices that this process sees."},
        {"current_device", current_device, METH_NOARGS,
         "current_device()\n--\n\nThe device of the innermost `with device:` or `with "
         "stream:`, else device 0."},
        {"synchronize", synchronize, METH_NOARGS,
         "synchronize()\n--\n\nWait for all queued work on every device in use, and raise a "
         "kernel's fault."},
        {0},
    };
    static PyStructSequence_Field fields[] = {{"free", "bytes"}, {"total", "bytes"}, {0}};
    static PyStructSequence_Desc info = {"cuda_ext._core.MemoryInfo", "A device's memory.", fields,
                                         2};
    MemoryInfoType = PyStructSequence_NewType(&info);
    if (!MemoryInfoType || PyModule_AddType(module, MemoryInfoType) < 0 ||
        add_advising_type(module, &DeviceType) < 0)
        return -1;
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        objects[ordinal] = (DeviceObject *)DeviceType.tp_alloc(&DeviceType, 0);
        if (!objects[ordinal])
            return -1;
        objects[ordinal]->ordinal = ordinal;
    }
    return PyModule_AddFunctions(module, functions);
}
