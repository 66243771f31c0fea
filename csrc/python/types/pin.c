#include "python/types/pin.h"

#include "python/glue.h"
#include "python/interop/current_streams.h"
#include "python/types/buffer.h"
#include "python/types/scope.h"

static BufferObject *pin_array(PyArrayObject *array, PyArray_Descr *dtype, PyObject *owner)
{
    Dimensions dimensions;
    Layout layout = array_layout(array, &dimensions);
    if (layout.itemsize != dtype_size(dtype))
        return (BufferObject *)PyErr_Format(PyExc_ValueError, "pin(): the array's dtype changed");
    uintptr_t low, high;
    layout_bounds(&layout, &low, &high);
    ForeignMemory memory = {owner, low, high - low, .device = scope_device()};
    bool is_read_only = !PyArray_ISWRITEABLE(array);
    LeaseObject *lease =
        memory.device ? lease_object_new(runtime_pin(&memory, is_read_only), true) : NULL;
    if (lease)
        lease->is_pin = true;
    if (low == high)
        layout.address = 0;
    BufferObject *buffer = buffer_over(lease, MEMORY_PINNED, dtype, &layout);
    if (buffer)
        buffer->readonly = is_read_only;
    return buffer;
}

static PyObject *pin(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    PyObject *given;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O:pin", (char *[]){"array", NULL}, &given) ||
        refuse_during_capture("pin()") < 0)
        return NULL;
    PyObject *owner = glue_array_to_pin(given), *export;
    PyArrayObject *array;
    bool is_parsed = owner && PyArg_ParseTuple(owner, "O!O", &PyArray_Type, &array, &export);
    PyArray_Descr *dtype = is_parsed ? dtype_parse((PyObject *)PyArray_DESCR(array)) : NULL;
    BufferObject *buffer = dtype ? pin_array(array, dtype, owner) : NULL;
    Py_XDECREF(dtype);
    Py_XDECREF(owner);
    return (PyObject *)buffer;
}

int pin_close(LeaseObject *lease)
{
    Lease *handle = lease->handle;
    bool waits = lease_is_open(lease) && !runtime_is_forked() && !runtime_is_recording(NULL);
    int status = !waits                            ? 0
                 : note_current_streams(lease) < 0 ? -1
                                                   : checked(runtime_lease_wait(handle));
    if (lease_close_or_raise(lease, "buffer") < 0 || status < 0)
        return -1;
    return waits ? checked(runtime_finish_unpinning(handle)) : 0;
}

int pin_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"pin", METHOD(pin), METH_VARARGS | METH_KEYWORDS,
         "pin(array)\n--\n\nA pinned Buffer over the array's own memory, with no copy. The memory "
         "stays pinned until the buffer is closed or dropped; closing waits for its work."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
