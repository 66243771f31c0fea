#include "python/arguments/pointer.h"

#include "python/errors.h"
#include "python/glue.h"
#include "python/interop/foreign_import.h"
#include "python/specs.h"
#include "python/types/texture.h"

typedef struct {
    PyObject ob_base;
    BufferObject *buffer;
} PointerObject;

static void pointer_dealloc(PyObject *self)
{
    Py_DECREF(((PointerObject *)self)->buffer);
    PyObject_Free(self);
}

static PyObject *pointer_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<pointer to the first element of %R>",
                                ((PointerObject *)self)->buffer);
}

static PyTypeObject PointerType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "cuda_ext._core.Pointer",
    .tp_doc = "A kernel argument for the first element of a view.",
    .tp_basicsize = sizeof(PointerObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = pointer_dealloc,
    .tp_repr = pointer_repr,
};

PyObject *buffer_pointer(PyObject *self, PyObject *Py_UNUSED(unused))
{
    if (buffer_check_open((BufferObject *)self) < 0)
        return NULL;
    PointerObject *pointer = PyObject_New(PointerObject, &PointerType);
    if (pointer)
        pointer->buffer = (BufferObject *)Py_NewRef(self);
    return (PyObject *)pointer;
}

int as_pointed_buffer(PyObject *value, BufferObject **buffer, bool *any_layout)
{
    *any_layout = Py_IS_TYPE(value, &PointerType);
    return as_gpu_array(*any_layout ? (PyObject *)((PointerObject *)value)->buffer : value, buffer);
}

int pointee_parse(PyObject *tuple, Pointee *pointee)
{
    *pointee = (Pointee){.alignment = 1};
    if (tuple == Py_None)
        return 0;
    PyObject *dtype;
    int is_const, any_byte;
    Py_ssize_t alignment;
    if (!PyTuple_Check(tuple))
        return raise_error(PyExc_TypeError, "%R does not describe a pointer", tuple);
    if (!PyArg_ParseTuple(tuple, "UOpnO!p", &pointee->ctype, &dtype, &is_const, &alignment,
                          &PyTuple_Type, &pointee->lanes, &any_byte))
        return -1;
    bool valid = (dtype == Py_None || PyArray_DescrCheck(dtype)) && alignment >= 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(pointee->lanes); i++)
        valid &= PyArray_DescrCheck(PyTuple_GET_ITEM(pointee->lanes, i));
    if (!valid)
        return raise_error(PyExc_TypeError, "%R does not describe a pointer", tuple);
    if (dtype != Py_None && dtype_size((PyArray_Descr *)dtype))
        pointee->dtype = (PyArray_Descr *)dtype;
    pointee->alignment = alignment ? (size_t)(alignment & -alignment) : 1;
    pointee->is_const = is_const;
    pointee->any_byte = any_byte;
    return 0;
}

static bool same_elements(PyArray_Descr *a, PyArray_Descr *b)
{
    if (PyTypeNum_ISINTEGER(a->type_num) && PyTypeNum_ISINTEGER(b->type_num))
        return dtype_size(a) == dtype_size(b);
    return dtypes_equal(a, b);
}

PointerVerdict pointee_judge_dtype(Pointee *pointee, PyArray_Descr *dtype, size_t nbytes)
{
    if (dtype == pointee->accepted || !pointee->dtype)
        return POINTER_FITS;
    if ((pointee->any_byte && dtype_size(dtype) == 1) || same_elements(pointee->dtype, dtype)) {
        Py_XSETREF(pointee->accepted, (PyArray_Descr *)Py_NewRef(dtype));
        return POINTER_FITS;
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(pointee->lanes); i++)
        if (same_elements((PyArray_Descr *)PyTuple_GET_ITEM(pointee->lanes, i), dtype))
            return nbytes % dtype_size(pointee->dtype) ? POINTER_PART_OF_VECTOR : POINTER_FITS;
    return POINTER_OTHER_DTYPE;
}

static bool is_within_reach(const BufferObject *buffer, const Device *device)
{
    return !device || buffer->lease->device->ordinal == device->ordinal ||
           memory_is_host_visible(buffer->memory);
}

PointerVerdict pointee_judge(Pointee *pointee, const BufferObject *buffer, const Device *device,
                             bool any_layout)
{
    PointerVerdict verdict = pointee_judge_dtype(pointee, buffer->dtype, buffer->nbytes);
    if (!buffer->lease->resource)
        return POINTER_CLOSED;
    if (verdict != POINTER_FITS)
        return verdict;
    if (!buffer->contiguous && !any_layout)
        return POINTER_STRIDED;
    if (buffer->layout.address & (pointee->alignment - 1) && buffer->nbytes)
        return POINTER_MISALIGNED;
    if (!is_within_reach(buffer, device))
        return POINTER_OTHER_DEVICE;
    return buffer->readonly && !pointee->is_const ? POINTER_READ_ONLY : POINTER_FITS;
}

int refuse_elements(PyObject *subject, PointerVerdict verdict, const Pointee *pointee,
                    const char *came, PyArray_Descr *dtype)
{
    PyObject *wanted = subject ? glue_dtype_text(pointee->dtype) : NULL;
    PyObject *got = wanted ? glue_dtype_text(dtype) : NULL;
    if (!got)
        Py_XDECREF(subject);
    else if (verdict == POINTER_PART_OF_VECTOR)
        raise_about(subject, PyExc_TypeError,
                    "%s of %S must hold whole %U values of %zu bytes each; slice or pad it", came,
                    got, pointee->ctype, dtype_size(pointee->dtype));
    else
        raise_about(
            subject, PyExc_TypeError,
            "expected elements of %S, and got %s of %S; convert it with to_device(array, dtype) or "
            "astype(), or reinterpret it with view()",
            wanted, came, got);
    Py_XDECREF(wanted);
    Py_XDECREF(got);
    return -1;
}

int refuse_pointer(PyObject *subject, PointerVerdict verdict, const Pointee *pointee,
                   BufferObject *buffer, const Device *device)
{
    switch (verdict) {
    case POINTER_CLOSED:
        return raise_about(subject, PyExc_ValueError, "the %s has been closed",
                           buffer->variable ? "symbol's module" : "buffer");
    case POINTER_STRIDED:
        return raise_about(
            subject, PyExc_ValueError,
            "expected a C-contiguous array, and got a strided view; pass its copy(), or its "
            "pointer() if the kernel knows the strides");
    case POINTER_MISALIGNED:
        return raise_about(
            subject, PyExc_ValueError,
            "%U needs an address aligned to %zu bytes, and the view is misaligned by %zu; start it "
            "elsewhere, or pass its copy()",
            pointee->ctype, pointee->alignment, buffer->layout.address % pointee->alignment);
    case POINTER_OTHER_DEVICE:
        return raise_about(
            subject, PyExc_ValueError,
            "the array is on device %d, and the kernel on device %d; copy it there with "
            "to_device() in a `with device:` block",
            buffer->lease->device->ordinal, device->ordinal);
    case POINTER_READ_ONLY:
        return raise_about(
            subject, PyExc_ValueError,
            "the array is read-only, and the pointer is not const; declare it const, or pass a "
            "copy from to_device()");
    default:
        return refuse_elements(subject, verdict, pointee,
                               buffer->untyped ? "an untyped symbol" : "a GPU array",
                               buffer->dtype);
    }
}

static bool is_word(const PyArray_Descr *dtype)
{
    return dtype->kind == 'u' && dtype_size(dtype) == sizeof(uintptr_t);
}

bool takes_address_of(const BufferObject *target, const BufferObject *source, bool one_value)
{
    if (!is_word(target->dtype))
        return false;
    PyObject *metadata = PyDataType_METADATA(target->dtype);
    bool declared = metadata && PyDict_GetItemString(metadata, HANDLE_KEY);
    if (!one_value && target->layout.ndim)
        return declared && !is_word(source->dtype);
    /* Where the target may be a plain number, so may a lone integer be. */
    if (!declared)
        return !PyTypeNum_ISINTEGER(source->dtype->type_num) ||
               source->nbytes != source->layout.itemsize;
    return !is_word(source->dtype) || source->layout.ndim;
}

Resource *keeper_resource(PyObject *item, const Device *device, size_t *offset)
{
    PyObject *keeper;
    Py_ssize_t position;
    if (!PyArg_Parse(item, "(nO)", &position, &keeper))
        return NULL;
    *offset = (size_t)position;
    Lease *lease = is_buffer(keeper) ? ((BufferObject *)keeper)->lease : texture_lease(keeper);
    if (!lease)
        raise_error(PyExc_TypeError, "a pointer cannot keep %s alive", type_name(keeper));
    else if (!lease->resource)
        raise_error(PyExc_ValueError, "%R cannot be pointed to, since it has been closed", keeper);
    else if (is_buffer(keeper) ? !is_within_reach((BufferObject *)keeper, device)
                               : device && device->ordinal != lease->device->ordinal)
        raise_error(PyExc_ValueError, "%R cannot be pointed to from device %d; copy it there",
                    keeper, device->ordinal);
    else
        return lease->resource;
    return NULL;
}

static PyObject *handle_for_array(PyObject *value, PyObject *pointee_tuple, PyObject *what)
{
    Pointee pointee;
    BufferObject *buffer;
    bool any_layout;
    if (pointee_parse(pointee_tuple, &pointee) < 0 ||
        as_pointed_buffer(value, &buffer, &any_layout) < 0)
        return NULL;
    if (!buffer)
        return PyErr_Format(
            PyExc_TypeError,
            "%U holds a pointer, but got %s; pass a GPU array (see to_device) or None", what,
            type_name(value));
    PointerVerdict verdict = pointee_judge(&pointee, buffer, NULL, any_layout);
    Py_XDECREF(pointee.accepted);
    if (verdict == POINTER_FITS)
        return Py_BuildValue("KN", (unsigned long long)buffer->layout.address, buffer);
    refuse_pointer(Py_NewRef(what), verdict, &pointee, buffer, buffer->lease->device);
    Py_DECREF(buffer);
    return NULL;
}

static PyObject *handle_for(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *value, *pointee, *what;
    const char *kind;
    if (!PyArg_ParseTuple(args, "OzOU", &value, &kind, &pointee, &what))
        return NULL;
    if (kind ? strcmp(kind, "pointer") == 0 : !texture_lease(value))
        return handle_for_array(value, pointee, what);
    bool surface = kind ? strcmp(kind, "surface") == 0 : is_surface_object(value);
    const Texture *texture = texture_for(value, surface, NULL, what);
    return texture ? Py_BuildValue("KO", texture->handle, value) : NULL;
}

int pointer_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_handle_for", handle_for, METH_VARARGS,
         "_handle_for(value, kind, pointee, what, /)\n--\n\n(address or handle, the object to keep "
         "alive)."},
        {0},
    };
    return PyModule_AddType(module, &PointerType) < 0 ? -1
                                                      : PyModule_AddFunctions(module, functions);
}
