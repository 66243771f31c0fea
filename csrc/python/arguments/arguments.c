#include "python/arguments/arguments.h"

#include "python/arguments/plain_struct.h"
#include "python/errors.h"
#include "python/glue.h"
#include "python/types/texture.h"

static int refuse_type(Packing *packing, Parameter *parameter, PyObject *value)
{
    PyObject *problem =
        glue_wrong_argument(packing->plan->spec, parameter - packing->plan->parameters, value);
    if (problem)
        raise_about(parameter_subject(packing->plan, parameter), PyExc_TypeError, "%S", problem);
    Py_XDECREF(problem);
    return -1;
}

static int refuse_range(Packing *packing, Parameter *parameter, PyObject *value)
{
    PyObject *range = scalar_range(parameter->scalar, parameter->size);
    PyObject *shown = range ? glue_show(value) : NULL;
    if (shown)
        raise_about(parameter_subject(packing->plan, parameter), PyExc_OverflowError,
                    "%S is out of its range, %U; pass a value that fits, or widen the parameter",
                    shown, range);
    Py_XDECREF(range);
    Py_XDECREF(shown);
    return -1;
}

static int pack_scalar(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    ScalarOutcome outcome = scalar_pack(value, parameter->scalar, parameter->size, slot);
    if (outcome == SCALAR_PACKED)
        return 0;
    if (outcome == SCALAR_RAISED)
        return -1;
    return outcome == SCALAR_WRONG_TYPE ? refuse_type(packing, parameter, value)
                                        : refuse_range(packing, parameter, value);
}

/* A Rust slice is never null, even when it is empty. */
static void store_pointer(const Parameter *parameter, uintptr_t address, size_t nbytes, void *slot)
{
    uint64_t *words = slot;
    words[0] = address;
    if (parameter->takes != TAKES_SLICE)
        return;
    words[1] = parameter->pointee.dtype ? nbytes / dtype_size(parameter->pointee.dtype) : nbytes;
    if (nbytes == 0)
        words[0] = parameter->pointee.alignment;
}

static int pack_buffer(Packing *packing, Parameter *parameter, BufferObject *buffer,
                       bool any_layout, void *slot)
{
    PointerVerdict verdict =
        pointee_judge(&parameter->pointee, buffer, packing->device, any_layout);
    if (verdict != POINTER_FITS)
        return refuse_pointer(parameter_subject(packing->plan, parameter), verdict,
                              &parameter->pointee, buffer, packing->device);
    store_pointer(parameter, buffer->layout.address, buffer->nbytes, slot);
    return work_add(packing->work, buffer->lease->resource);
}

/* 1 if it is packed; 0 if `value` is nothing that a pointer takes. */
static int try_pointer(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    BufferObject *buffer;
    bool any_layout;
    if (value == Py_None) {
        store_pointer(parameter, 0, 0, slot);
        return 1;
    }
    if (PyArray_Check(value)) {
        HostArgument *host = host_argument_add(&packing->hosts, packing->plan, parameter,
                                               (PyArrayObject *)value, slot);
        if (host)
            store_pointer(parameter, 0, host->nbytes, slot);
        return host ? 1 : -1;
    }
    if (as_pointed_buffer(value, &buffer, &any_layout) < 0)
        return -1;
    if (buffer) {
        int status = pack_buffer(packing, parameter, buffer,
                                 any_layout && parameter->takes != TAKES_SLICE, slot);
        Py_DECREF(buffer);
        return status < 0 ? -1 : 1;
    }
    PyObject *address =
        parameter->takes == TAKES_SLICE ? Py_NewRef(Py_None) : glue_raw_address(value);
    int packed = is_given(address);
    if (packed)
        store_pointer(parameter, (uintptr_t)PyLong_AsVoidPtr(address), 0, slot);
    Py_XDECREF(address);
    return PyErr_Occurred() ? -1 : packed;
}

static int pack_pointer(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    if (is_buffer(value))
        return pack_buffer(packing, parameter, (BufferObject *)value, false, slot);
    int packed = try_pointer(packing, parameter, value, slot);
    return packed ? (packed < 0 ? -1 : 0) : refuse_type(packing, parameter, value);
}

static int pack_texture(Packing *packing, Parameter *parameter, PyObject *value, bool surface,
                        void *slot)
{
    PyObject *subject = parameter_subject(packing->plan, parameter);
    Texture *texture = subject ? texture_for(value, surface, packing->device, subject) : NULL;
    Py_XDECREF(subject);
    if (!texture)
        return -1;
    memcpy(slot, &texture->handle, sizeof texture->handle);
    return work_add(packing->work, &texture->base);
}

/* Eight bytes of no known type can be any kind of handle. 0 if `value` is none. */
static int try_handle(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    if (!texture_lease(value))
        return try_pointer(packing, parameter, value, slot);
    return pack_texture(packing, parameter, value, is_surface_object(value), slot) < 0 ? -1 : 1;
}

static int pack_word(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    int packed = PyLong_Check(value) || PyArray_IsScalar(value, Generic)
                     ? 0
                     : try_handle(packing, parameter, value, slot);
    return packed ? (packed < 0 ? -1 : 0) : pack_scalar(packing, parameter, value, slot);
}

static int pack_bytes(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    bool may_be_handle = parameter->size == sizeof(uint64_t) && !PyArray_IsScalar(value, Generic);
    int packed = may_be_handle ? try_handle(packing, parameter, value, slot) : 0;
    if (packed)
        return packed < 0 ? -1 : 0;
    PyObject *bytes = glue_value_bytes(value);
    if (!bytes)
        return -1;
    packed = PyBytes_Check(bytes) && (size_t)PyBytes_GET_SIZE(bytes) == parameter->size;
    if (packed)
        memcpy(slot, PyBytes_AS_STRING(bytes), parameter->size);
    Py_DECREF(bytes);
    return packed ? 0 : refuse_type(packing, parameter, value);
}

static int convert_struct(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    PyObject *converted =
        glue_convert_struct(value, parameter->dtype, parameter_subject(packing->plan, parameter));
    PyObject *keepers;
    const char *bytes;
    Py_ssize_t size = 0;
    int status =
        converted && PyArg_Parse(converted, "(y#O!)", &bytes, &size, &PyTuple_Type, &keepers) ? 0
                                                                                              : -1;
    if (status == 0 && (size_t)size != parameter->size)
        status = refuse_type(packing, parameter, value);
    if (status == 0)
        memcpy(slot, bytes, parameter->size);
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(keepers); i++) {
        size_t offset;
        Resource *resource =
            keeper_resource(PyTuple_GET_ITEM(keepers, i), packing->device, &offset);
        status = resource ? work_add(packing->work, resource) : -1;
    }
    Py_XDECREF(converted);
    return status;
}

static int pack_struct(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    if (PyArray_IsScalar(value, Void)) {
        PyVoidScalarObject *scalar = (PyVoidScalarObject *)value;
        PyArray_Descr *dtype = (PyArray_Descr *)scalar->descr;
        if (dtype != parameter->accepted && dtypes_equal(dtype, parameter->dtype))
            Py_XSETREF(parameter->accepted, (PyArray_Descr *)Py_NewRef(dtype));
        if (dtype == parameter->accepted) {
            memcpy(slot, scalar->obval, parameter->size);
            return 0;
        }
    }
    int packed = pack_plain_struct(packing->work, packing->device, parameter->dtype, value, slot);
    return packed ? (packed < 0 ? -1 : 0) : convert_struct(packing, parameter, value, slot);
}

static int pack_argument(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    switch (parameter->takes) {
    case TAKES_SCALAR:
        if (parameter->may_be_handle && texture_lease(value))
            return pack_texture(packing, parameter, value, is_surface_object(value), slot);
        return pack_scalar(packing, parameter, value, slot);
    case TAKES_POINTER:
    case TAKES_SLICE:
        return pack_pointer(packing, parameter, value, slot);
    case TAKES_STRUCT:
        return pack_struct(packing, parameter, value, slot);
    case TAKES_TEXTURE:
    case TAKES_SURFACE:
        return pack_texture(packing, parameter, value, parameter->takes == TAKES_SURFACE, slot);
    case TAKES_WORD:
        return pack_word(packing, parameter, value, slot);
    default:
        return pack_bytes(packing, parameter, value, slot);
    }
}

int pack_arguments(Packing *packing, PyObject *const *values)
{
    Plan *plan = packing->plan;
    for (Py_ssize_t i = 0; i < Py_SIZE(plan); i++) {
        Parameter *parameter = &plan->parameters[i];
        packing->slots[i] = packing->block + parameter->offset;
        if (pack_argument(packing, parameter, values[i], packing->slots[i]) < 0)
            return -1;
    }
    return packing->hosts ? host_arguments_check(packing->hosts, plan, values) : 0;
}
