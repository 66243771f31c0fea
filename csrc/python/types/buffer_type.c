#include "python/types/buffer_type.h"

#include "python/arguments/pointer.h"
#include "python/glue.h"
#include "python/interop/foreign_export.h"
#include "python/interop/ipc.h"
#include "python/keywords.h"
#include "python/types/buffer_create.h"
#include "python/types/buffer_protocol.h"
#include "python/types/buffer_read.h"
#include "python/types/buffer_views.h"
#include "python/types/buffer_write.h"
#include "python/types/device.h"
#include "python/types/pin.h"

static const Layout *layout_of(PyObject *self)
{
    return &((BufferObject *)self)->layout;
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure))
{
    return shape_tuple(layout_of(self)->shape, layout_of(self)->ndim);
}

static PyObject *get_strides(PyObject *self, void *Py_UNUSED(closure))
{
    return shape_tuple(layout_of(self)->strides, layout_of(self)->ndim);
}

static PyObject *get_size(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromSize_t(layout_count(layout_of(self)));
}

static PyObject *get_address(PyObject *self, void *Py_UNUSED(closure))
{
    return buffer_check_open((BufferObject *)self) < 0
               ? NULL
               : PyLong_FromSize_t(layout_of(self)->address);
}

static PyObject *get_ptr(PyObject *self, void *closure)
{
    runtime_lease_expose(((BufferObject *)self)->lease->handle);
    return get_address(self, closure);
}

static PyObject *get_memory(PyObject *self, void *Py_UNUSED(closure))
{
    return PyUnicode_FromString(MEMORY_NAMES[((BufferObject *)self)->memory]);
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure))
{
    return device_object(((BufferObject *)self)->lease->ordinal);
}

static Py_ssize_t buffer_length(PyObject *self)
{
    if (layout_of(self)->ndim == 0)
        return raise_error(PyExc_TypeError, "a 0-D buffer has no len(); item() reads it");
    return layout_of(self)->shape[0];
}

static PyObject *buffer_iter(PyObject *self)
{
    return buffer_length(self) < 0 ? NULL : PySeqIter_New(self);
}

static PyObject *buffer_repr(PyObject *object)
{
    BufferObject *self = (BufferObject *)object;
    PyObject *type = buffer_type_text(self);
    PyObject *text =
        type ? PyUnicode_FromFormat("<cuda_ext.Buffer %U in %s memory of device %d%s>", type,
                                    MEMORY_NAMES[self->memory], self->lease->ordinal,
                                    lease_is_open(self->lease) ? "" : ", closed")
             : NULL;
    Py_XDECREF(type);
    return text;
}

static PyObject *buffer_close(PyObject *object, PyObject *Py_UNUSED(unused))
{
    BufferObject *self = (BufferObject *)object;
    if (self->lease->is_pin)
        return none_unless_failed(pin_close(self->lease));
    return none_unless_failed(self->variable ? 0 : lease_close_or_raise(self->lease, "buffer"));
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return buffer_check_open((BufferObject *)self) < 0 ? NULL : Py_NewRef(self);
}

/* `memo` is NULL for a shallow copy. */
static PyObject *duplicate(PyObject *self, PyObject *memo)
{
    return glue_duplicate(self, memo ? memo : Py_None);
}

static PyObject *refuse_arithmetic(PyObject *Py_UNUSED(left), PyObject *Py_UNUSED(right))
{
    return PyErr_Format(PyExc_TypeError,
                        "a Buffer has no arithmetic or comparisons; launch a kernel, or "
                        "use to_numpy(), or `is` to compare identities");
}

static PyObject *refuse_power(PyObject *left, PyObject *right, PyObject *Py_UNUSED(modulus))
{
    return refuse_arithmetic(left, right);
}

static PyObject *refuse_comparison(PyObject *left, PyObject *right, int Py_UNUSED(operation))
{
    return refuse_arithmetic(left, right);
}

static Py_hash_t buffer_hash(PyObject *self)
{
    return hash_address(self);
}

static PyObject *get_priority(PyObject *Py_UNUSED(self), void *Py_UNUSED(closure))
{
    return PyFloat_FromDouble(1000);
}

static PyMemberDef members[] = {
    {"dtype", T_OBJECT, offsetof(BufferObject, dtype), READONLY,
     "The NumPy dtype of the elements."},
    {"ndim", T_INT, offsetof(BufferObject, layout.ndim), READONLY, "The number of dimensions."},
    {"itemsize", T_ULONG, offsetof(BufferObject, layout.itemsize), READONLY,
     "The bytes in an element."},
    {"nbytes", T_ULONG, offsetof(BufferObject, nbytes), READONLY, "The bytes in all elements."},
    {"readonly", T_BOOL, offsetof(BufferObject, readonly), READONLY, "Whether writes are refused."},
    {0},
};

/* A transposed view of a buffer in C order is copied in C order. */
static PyObject *get_order(PyObject *object, void *Py_UNUSED(closure))
{
    const BufferObject *self = (BufferObject *)object;
    Dimensions dimensions;
    Layout transposed = layout_transposed(&self->layout, &dimensions);
    bool is_column_major =
        self->lease->is_column_major && !self->contiguous && layout_is_contiguous(&transposed);
    return PyUnicode_FromString(is_column_major ? "F" : "C");
}

static PyGetSetDef properties[] = {
    {"shape", get_shape, NULL, "The length of each dimension.", NULL},
    {"strides", get_strides, NULL, "The step of each dimension, in bytes.", NULL},
    {"size", get_size, NULL, "The number of elements.", NULL},
    {"T", buffer_transposed, NULL, "The view with its dimensions reversed.", NULL},
    {"ptr", get_ptr, NULL, "The address of the first element.", NULL},
    {"memory", get_memory, NULL, "'device', 'pinned', 'managed' or 'ipc'.", NULL},
    {"device", get_device, NULL, "The device that it belongs to.", NULL},
    {"_address", get_address, NULL, "The same as `ptr`, for uses that hand it to nobody.", NULL},
    {"_order", get_order, NULL, "The order that a pickle keeps.", NULL},
    {"__cuda_array_interface__", buffer_cuda_array_interface, NULL,
     "Version 3; absent on the CPU device.", NULL},
    {"__array_priority__", get_priority, NULL,
     "Makes `array + buffer` raise, as `buffer + array` does.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"copy_from", METHOD(buffer_copy_from), FASTCALL,
     "copy_from($self, /, src, *, stream=None)\n--\n\nWrite an array, buffer, bytes or Python "
     "value, element by "
     "element. Host values convert under the same_kind rule; nothing is broadcast."},
    {"copy_to", METHOD(buffer_copy_to), FASTCALL,
     "copy_to($self, /, dst, *, stream=None)\n--\n\nRead into an array, a buffer or writable "
     "bytes."},
    {"to_numpy", METHOD(buffer_to_numpy), FASTCALL,
     "to_numpy($self, /, *, stream=None)\n--\n\nWait for the work on it, and read it into a new "
     "array."},
    {"copy", METHOD(buffer_copy), FASTCALL,
     "copy($self, /, *, stream=None)\n--\n\nA new C-contiguous buffer in the same kind of memory."},
    {"fill", METHOD(buffer_fill), FASTCALL,
     "fill($self, /, value, *, stream=None)\n--\n\nSet every element to one value, on the device."},
    {"item", buffer_item, METH_VARARGS,
     "item($self, /, *index)\n--\n\nOne element as a Python value, as in NumPy."},
    {"reshape", buffer_reshape, METH_VARARGS,
     "reshape($self, /, *shape)\n--\n\nA view of another shape; ValueError if that would need a "
     "copy."},
    {"view", METHOD(buffer_view), FASTCALL,
     "view($self, /, dtype)\n--\n\nThe same bytes as another dtype."},
    {"pointer", buffer_pointer, METH_NOARGS,
     "pointer($self, /)\n--\n\nA kernel argument for the first element, with every check but "
     "contiguity."},
    {"share", buffer_share, METH_NOARGS,
     "share($self, /)\n--\n\nA picklable SharedBuffer, whose open() gives this memory to another "
     "process. "
     "Needs memory='ipc'."},
    {"close", buffer_close, METH_NOARGS,
     "close($self, /)\n--\n\nRelease the allocation, for all its views. Does nothing to a module's "
     "variable."},
    {"_ipc_handle", buffer_ipc_handle, METH_NOARGS,
     "_ipc_handle($self, /)\n--\n\n(handle, allocation's size, offset, device's UUID)."},
    {"_holds_targets", buffer_holds_targets, METH_NOARGS, "_holds_targets($self, /)\n--\n\n"},
    {"_is_ready", buffer_is_ready, METH_NOARGS,
     "_is_ready($self, /)\n--\n\nWhether a small read on the default stream would not have to "
     "wait."},
    {"_repr_html_", glue_repr_html_method, METH_NOARGS, "_repr_html_($self, /)\n--\n\n"},
    {"__array__", METHOD(buffer_array), FASTCALL,
     "__array__($self, /, dtype=None, copy=None)\n--\n\n"},
    {"__bytes__", buffer_bytes, METH_NOARGS, "__bytes__($self, /)\n--\n\n"},
    {"__complex__", buffer_complex, METH_NOARGS, "__complex__($self, /)\n--\n\n"},
    {"__copy__", duplicate, METH_NOARGS, "__copy__($self, /)\n--\n\n"},
    {"__deepcopy__", duplicate, METH_O, "__deepcopy__($self, memo, /)\n--\n\n"},
    {"__dlpack__", METHOD(buffer_dlpack), FASTCALL,
     "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n"},
    {"__dlpack_device__", buffer_dlpack_device, METH_NOARGS, "__dlpack_device__($self, /)\n--\n\n"},
    {"__reduce__", glue_reduce_method, METH_NOARGS, "__reduce__($self, /)\n--\n\n"},
    {"__enter__", enter, METH_NOARGS, "__enter__($self, /)\n--\n\n"},
    {"__exit__", buffer_close, METH_VARARGS, "__exit__($self, /, *args)\n--\n\n"},
    {0},
};

/* Without these, NumPy's reflected operators would quietly download the buffer. */
static PyNumberMethods as_number = {
    .nb_add = refuse_arithmetic,
    .nb_subtract = refuse_arithmetic,
    .nb_multiply = refuse_arithmetic,
    .nb_true_divide = refuse_arithmetic,
    .nb_floor_divide = refuse_arithmetic,
    .nb_remainder = refuse_arithmetic,
    .nb_divmod = refuse_arithmetic,
    .nb_power = refuse_power,
    .nb_matrix_multiply = refuse_arithmetic,
    .nb_lshift = refuse_arithmetic,
    .nb_rshift = refuse_arithmetic,
    .nb_and = refuse_arithmetic,
    .nb_or = refuse_arithmetic,
    .nb_xor = refuse_arithmetic,
    .nb_bool = buffer_bool,
    .nb_int = buffer_int,
    .nb_float = buffer_float,
};

static PySequenceMethods as_sequence = {.sq_length = buffer_length, .sq_item = buffer_get_row};
static PyMappingMethods as_mapping = {buffer_length, buffer_get_item, buffer_set_item};
static PyBufferProcs as_buffer = {buffer_get_buffer, buffer_release_buffer};

int buffer_register(PyObject *module)
{
    BufferType.tp_doc =
        "An array in memory that kernels can use, or a view of one. Made by to_device, "
        "empty, zeros and asbuffer; indexed and assigned to as in NumPy.";
    BufferType.tp_repr = buffer_repr;
    BufferType.tp_hash = buffer_hash;
    BufferType.tp_richcompare = refuse_comparison;
    BufferType.tp_iter = buffer_iter;
    BufferType.tp_as_number = &as_number;
    BufferType.tp_as_sequence = &as_sequence;
    BufferType.tp_as_mapping = &as_mapping;
    BufferType.tp_as_buffer = &as_buffer;
    BufferType.tp_members = members;
    BufferType.tp_getset = properties;
    BufferType.tp_methods = methods;
    return add_advising_type(module, &BufferType);
}
