#include "python/types/device.h"

#include "python/errors.h"
#include "python/keywords.h"
#include "python/startup.h"
#include "python/types/scope.h"
#include "runtime/device_attributes.h"
#include "runtime/holds.h"
#include "runtime/storage.h"
#include "runtime/wait.h"

/* One object for each ordinal. It opens no context until something needs one. */
typedef struct {
    PyObject ob_base;
    int ordinal;
    _Atomic(PyObject *) attributes; /* read on first need */
} DeviceObject;

static PyTypeObject DeviceType, *MemoryInfoType;

PyObject *device_object(int ordinal)
{
    static DeviceObject *objects[MAX_DEVICES];
    if (!objects[ordinal]) {
        objects[ordinal] = PyObject_New(DeviceObject, &DeviceType);
        if (!objects[ordinal])
            return NULL;
        objects[ordinal]->ordinal = ordinal;
        atomic_init(&objects[ordinal]->attributes, NULL);
    }
    return Py_NewRef(objects[ordinal]);
}

static int ordinal_of(PyObject *self)
{
    return ((DeviceObject *)self)->ordinal;
}

static PyObject *device_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs)
{
    Py_ssize_t ordinal = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|n:Device", (char *[]){"ordinal", NULL},
                                     &ordinal) ||
        ensure_started() < 0)
        return NULL;
    if (ordinal >= 0 && ordinal < runtime.device_count)
        return device_object((int)ordinal);
    return PyErr_Format(PyExc_ValueError,
                        "there is no device %zd: this process sees %d, counted from 0", ordinal,
                        runtime.device_count);
}

static int get_handle(PyObject *self, CUdevice *handle)
{
    return runtime_check_process() < 0 ? -1 : DRIVER(NULL, cuDeviceGet, handle, ordinal_of(self));
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure))
{
    CUdevice handle = 0;
    char name[256] = "";
    if (get_handle(self, &handle) < 0 ||
        DRIVER(NULL, cuDeviceGetName, name, sizeof name - 1, handle) < 0)
        return NULL;
    return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "replace");
}

static PyObject *get_compute_capability(PyObject *self, void *Py_UNUSED(closure))
{
    CUdevice handle = 0;
    int major, minor;
    if (get_handle(self, &handle) < 0 ||
        DRIVER(NULL, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
               handle) < 0 ||
        DRIVER(NULL, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
               handle) < 0)
        return NULL;
    return Py_BuildValue("ii", major, minor);
}

/* Those that this driver knows, by name. */
static PyObject *read_attributes(CUdevice handle)
{
    PyObject *values = PyDict_New();
    for (const DeviceAttribute *each = DEVICE_ATTRIBUTES; values && each->name; each++) {
        int value;
        CUresult code = cu.cuDeviceGetAttribute(&value, (CUdevice_attribute)each->number, handle);
        if (code == CUDA_ERROR_INVALID_VALUE)
            continue;
        char name[DEVICE_ATTRIBUTE_NAME_SIZE] = {0};
        for (size_t i = 0; each->name[i] && i + 1 < sizeof name; i++)
            name[i] = (char)Py_TOLOWER(each->name[i]);
        PyObject *number =
            check_driver(NULL, code, "cuDeviceGetAttribute") < 0 ? NULL : PyLong_FromLong(value);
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
        CUdevice handle = 0;
        PyObject *values = get_handle(self, &handle) < 0 ? NULL : read_attributes(handle);
        PyObject *proxy = values ? PyDictProxy_New(values) : NULL;
        Py_XDECREF(values);
        if (!proxy)
            return NULL;
        publish_once(kept, proxy);
    }
    return Py_NewRef(atomic_load(kept));
}

static PyObject *get_memory_in_use(PyObject *self, void *Py_UNUSED(closure))
{
    Device *device = runtime.devices[ordinal_of(self)];
    if (runtime_check_process() < 0)
        return NULL;
    if (device) {
        resources_poll(device);
        holds_collect_cycles();
    }
    return PyLong_FromSize_t(device ? device->bytes_in_use : 0);
}

typedef struct {
    CUlimit limit;
    const char *name;
} Limit;

static PyObject *get_limit(PyObject *self, void *closure)
{
    Device *device = device_get(ordinal_of(self));
    size_t value = 0;
    if (!device || device_get_limit(device, ((Limit *)closure)->limit, &value) < 0)
        return NULL;
    return PyLong_FromSize_t(value);
}

static int set_limit(PyObject *self, PyObject *value, void *closure)
{
    const Limit *limit = closure;
    uint64_t nbytes;
    if (!value)
        return raise_error(PyExc_TypeError, "%s cannot be deleted", limit->name);
    if (parse_count(value, limit->name, &nbytes) < 0 ||
        refuse_during_capture("changing a limit") < 0)
        return -1;
    Device *device = device_get(ordinal_of(self));
    return device ? device_set_limit(device, limit->limit, limit->name, nbytes) : -1;
}

static PyObject *memory_info(PyObject *self, PyObject *Py_UNUSED(unused))
{
    Device *device = device_get(ordinal_of(self));
    size_t free_bytes = 0, total_bytes = 0;
    if (!device)
        return NULL;
    resources_poll(device);
    if (device_memory_info(device, &free_bytes, &total_bytes) < 0)
        return NULL;
    return PyObject_CallFunction((PyObject *)MemoryInfoType, "((kk))", free_bytes, total_bytes);
}

static PyObject *trim(PyObject *self, PyObject *Py_UNUSED(unused))
{
    Device *device = refuse_during_capture("trim()") < 0 ? NULL : device_get(ordinal_of(self));
    return none_unless_failed(device ? storage_trim(device) : -1);
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return scope_enter(self, ordinal_of(self), NULL) < 0 ? NULL : Py_NewRef(self);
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
        runtime.forked ? PyUnicode_FromString("unusable after fork") : get_name(self, NULL);
    PyObject *text =
        name ? PyUnicode_FromFormat("<cuda_ext.Device %d: %U>", ordinal_of(self), name) : NULL;
    Py_XDECREF(name);
    return text;
}

static Limit HEAP = {CU_LIMIT_MALLOC_HEAP_SIZE, "heap_size"};
static Limit STACK = {CU_LIMIT_STACK_SIZE, "stack_size"};
static Limit PRINTF = {CU_LIMIT_PRINTF_FIFO_SIZE, "printf_buffer_size"};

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
     "__enter__($self, /)\n--\n\nMake it this thread's current device."},
    {"__exit__", leave, METH_VARARGS, "__exit__($self, /, *args)\n--\n\n"},
    {"__reduce__", reduce, METH_NOARGS, "__reduce__($self, /)\n--\n\n"},
    {0},
};

static PyTypeObject DeviceType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext.Device",
    .tp_doc = "Device(ordinal=0)\n--\n\nA GPU, or the CPU device. `with device:` makes it current "
              "on this thread.",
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
    PyObject *list = ensure_started() < 0 ? NULL : PyList_New(runtime.device_count);
    for (int ordinal = 0; list && ordinal < runtime.device_count; ordinal++) {
        PyObject *device = device_object(ordinal);
        if (device)
            PyList_SET_ITEM(list, ordinal, device);
        else
            Py_CLEAR(list);
    }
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
    for (int ordinal = 0; ordinal < runtime.device_count; ordinal++)
        if (runtime.devices[ordinal] && wait_for_device(runtime.devices[ordinal]) < 0)
            return NULL;
    Py_RETURN_NONE;
}

int device_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"devices", devices, METH_NOARGS, "devices()\n--\n\nAll devices that this process sees."},
        {"current_device", current_device, METH_NOARGS,
         "current_device()\n--\n\nThe device of this thread's innermost `with device:` or `with "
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
        PyModule_AddType(module, &DeviceType) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
