#include "python/arguments/plain_struct.h"

#include "python/arguments/pointer.h"
#include "python/arguments/scalar.h"
#include "python/specs.h"

static int pack_pointer_field(Work *work, const Device *device, PyObject *metadata,
                              BufferObject *buffer, void *packed)
{
    static PyObject *key;
    if (!key && !(key = PyUnicode_InternFromString(POINTEE_KEY)))
        return -1;
    PyObject *description = PyDict_GetItem(metadata, key);
    Pointee pointee;
    if (!description || pointee_parse(description, &pointee) < 0)
        return description ? -1 : 0;
    PointerVerdict verdict = pointee_judge(&pointee, buffer, device, false);
    Py_XDECREF(pointee.accepted);
    if (verdict != POINTER_FITS)
        return 0;
    memcpy(packed, &buffer->layout.address, sizeof buffer->layout.address);
    return work_add(work, buffer->lease->resource) < 0 ? -1 : 1;
}

static int pack_field(Work *work, const Device *device, PyArray_Descr *dtype, PyObject *value,
                      void *packed)
{
    PyObject *metadata = PyDataType_METADATA(dtype);
    if (PyDataType_HASFIELDS(dtype))
        return pack_plain_struct(work, device, dtype, value, packed);
    if (metadata && is_buffer(value) && dtype_size(dtype) == sizeof(uintptr_t))
        return pack_pointer_field(work, device, metadata, (BufferObject *)value, packed);
    return pack_plain_number(value, dtype, packed) ? 1 : PyErr_Occurred() ? -1 : 0;
}

int pack_plain_struct(Work *work, const Device *device, PyArray_Descr *dtype, PyObject *value,
                      void *packed)
{
    PyObject *names = PyDataType_NAMES(dtype);
    bool by_name = PyDict_CheckExact(value);
    if (!names || (!by_name && !PyTuple_CheckExact(value)) ||
        PyObject_Length(value) != PyTuple_GET_SIZE(names))
        return 0;
    memset(packed, 0, dtype_size(dtype));
    /* A key's __eq__ could rename the fields. */
    Py_INCREF(names);
    int status = 1;
    for (Py_ssize_t i = 0; status > 0 && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        PyObject *item =
            Py_XNewRef(by_name ? PyDict_GetItem(value, name) : PyTuple_GET_ITEM(value, i));
        PyObject *field = item ? Py_XNewRef(PyDict_GetItem(PyDataType_FIELDS(dtype), name)) : NULL;
        status = field ? pack_field(work, device, (PyArray_Descr *)PyTuple_GET_ITEM(field, 0), item,
                                    (char *)packed + PyLong_AsSsize_t(PyTuple_GET_ITEM(field, 1)))
                       : 0;
        Py_XDECREF(item);
        Py_XDECREF(field);
    }
    Py_DECREF(names);
    return status;
}
