#include "python/interop/foreign_import.h"

#include "python/glue.h"
#include "python/interop/cupy_array.h"
#include "python/interop/device_context.h"
#include "python/interop/operator_launch.h"
#include "python/interop/tensor_storage.h"
#include "python/keywords.h"

static int parse_address(PyObject *value, const char *name, uintptr_t *address)
{
    uint64_t number;
    if (parse_count(value, name, &number) < 0)
        return -1;
    *address = number;
    return number == UINT64_MAX ? raise_error(PyExc_ValueError, "%s is too big: %R", name, value)
                                : 0;
}

/* Borrowed; NULL if it is absent or None. */
static PyObject *entry(PyObject *interface, const char *key)
{
    PyObject *value = PyDict_GetItemString(interface, key);
    return is_given(value) ? value : NULL;
}

enum { DATA, SHAPE, TYPESTR, STRIDES, STREAM, MASK, ENTRY_COUNT };

static int read_entries(PyObject *interface, PyObject *const *entries, ForeignArray *array)
{
    PyObject *data = entries[DATA];
    if (!data || !entries[SHAPE] || !entries[TYPESTR] || !PyTuple_Check(data) ||
        PyTuple_GET_SIZE(data) != 2)
        return raise_error(
            PyExc_TypeError,
            "__cuda_array_interface__ needs 'shape', 'typestr' and a pair as 'data'");
    if (entries[MASK])
        return raise_error(PyExc_TypeError, "the GPU array is masked, and its mask would be lost");
    int readonly = PyObject_IsTrue(PyTuple_GET_ITEM(data, 1));
    if (readonly < 0 ||
        (PyTuple_GET_ITEM(data, 0) != Py_None &&
         parse_address(PyTuple_GET_ITEM(data, 0), "the array's address", &array->address) < 0))
        return -1;
    array->readonly = readonly;
    array->has_strides = entries[STRIDES] != NULL;
    array->ndim = shape_parse(entries[SHAPE], array->dimensions.shape);
    int stride_count = array->ndim >= 0 && entries[STRIDES]
                           ? shape_parse(entries[STRIDES], array->dimensions.strides)
                           : array->ndim;
    if (stride_count < 0)
        return -1;
    if (stride_count != array->ndim)
        return raise_error(PyExc_ValueError, "the GPU array has %d dimensions, and %d strides",
                           array->ndim, stride_count);
    if (PyUnicode_Check(entries[TYPESTR]) &&
        !PyArray_DescrConverter(entries[TYPESTR], &array->dtype))
        PyErr_Clear();
    if (!array->dtype || !dtype_is_number(array->dtype) || !PyArray_ISNBO(array->dtype->byteorder))
        Py_XSETREF(array->dtype, glue_interface_dtype(array->owner, interface));
    return array->dtype ? 0 : -1;
}

static int describe_entries(PyObject *object, PyObject *interface, PyObject *const *entries,
                            ForeignArray *array)
{
    Whereabouts whereabouts;
    uintptr_t handle = 0;
    array->owner = Py_NewRef(object);
    if (read_entries(interface, entries, array) < 0 ||
        foreign_array_locate_or_refuse(array, &whereabouts) < 0 ||
        (entries[STREAM] && parse_address(entries[STREAM], "the array's stream", &handle) < 0))
        return -1;
    array->stream.handle = (void *)handle;
    return 0;
}

/* Where it names no stream, DLPack orders better; but only this one may say read-only. */
static int describe_interface(PyObject *object, PyObject *interface, bool has_dlpack, bool lasting,
                              ForeignArray *array)
{
    static const char *const KEYS[ENTRY_COUNT] = {"data",    "shape",  "typestr",
                                                  "strides", "stream", "mask"};
    if (!PyDict_Check(interface))
        return raise_error(PyExc_TypeError, "__cuda_array_interface__ must be a dict, not %s",
                           type_name(interface));
    /* Nothing can take an entry out of a copy. */
    PyObject *own = PyDict_Copy(interface), *entries[ENTRY_COUNT];
    if (!own)
        return -1;
    for (int i = 0; i < ENTRY_COUNT; i++)
        entries[i] = entry(own, KEYS[i]);
    int status;
    if (has_dlpack && !entries[STREAM] && !entries[MASK]) {
        PyObject *data = entries[DATA];
        status = dlpack_describe(object, lasting, array);
        if (data && PyTuple_Check(data) && PyTuple_GET_SIZE(data) == 2)
            array->readonly |= PyTuple_GET_ITEM(data, 1) == Py_True;
    } else
        status = describe_entries(object, interface, entries, array);
    Py_DECREF(own);
    return status;
}

/* `*value` is NULL if there is no such attribute. */
static int look_up(PyObject *object, Name *name, PyObject **value)
{
    PyObject *text = interned(name);
#if PY_VERSION_HEX >= 0x030D0000
    return text ? PyObject_GetOptionalAttr(object, text, value) : -1;
#else
    return text ? _PyObject_LookupAttr(object, text, value) : -1;
#endif
}

__attribute__((noinline)) static int
describe_through_python(PyObject *object, bool lasting, AskedStream *asked, ForeignArray *array)
{
    static Name dlpack_name = {.text = "__dlpack__"},
                interface_name = {.text = "__cuda_array_interface__"};
    PyObject *dlpack, *interface = NULL;
    foreign_array_clear(array);
    int is_cupys = cupy_describe(object, asked, array);
    if (is_cupys)
        return is_cupys < 0 ? -1 : 0;
    if (look_up(object, &dlpack_name, &dlpack) < 0)
        return -1;
    bool has_dlpack = dlpack != NULL;
    Py_XDECREF(dlpack);
    if (look_up(object, &interface_name, &interface) < 0) {
        /* Libraries refuse bfloat16 and gradients there, and not in DLPack. */
        if (!has_dlpack || !PyErr_ExceptionMatches(PyExc_Exception))
            return -1;
        PyErr_Clear();
    }
    if (!interface)
        return has_dlpack ? dlpack_describe(object, lasting, array) : 0;
    int status = describe_interface(object, interface, has_dlpack, lasting, array);
    Py_DECREF(interface);
    return status;
}

__attribute__((noinline)) bool is_plainly_on_host(PyObject *object)
{
    return PyArray_CheckExact(object) || PyLong_Check(object) || PyFloat_CheckExact(object) ||
           PyList_CheckExact(object) || PyTuple_CheckExact(object) || PyDict_CheckExact(object) ||
           PyBytes_CheckExact(object) || object == Py_None || PyArray_IsScalar(object, Generic) ||
           PyArray_Check(object) || PyType_Check(object);
}

/* A launch needs no watch: the copy and the free of a resize_() follow it on PyTorch's stream. */
static int hold_storage(PyObject *tensor, bool is_for_one_launch, ForeignArray *array)
{
    if (is_launching_operator() && !runtime_is_recording(NULL)) {
        Py_CLEAR(array->owner);
        return 0;
    }
    if (unlikely(!is_for_one_launch || array->owner != tensor))
        return tensor_storage_watch(tensor, array);
    Py_SETREF(array->owner, tensor_storage(tensor, array));
    return array->owner ? 0 : -1;
}

__attribute__((noinline)) static int describe(PyObject *object, bool lasting,
                                              bool is_for_one_launch, AskedStream *asked,
                                              ForeignArray *array)
{
    foreign_array_init(array);
    int status = exchange_describe(object, lasting, asked, array);
    if (unlikely(status == 0))
        status = describe_through_python(object, lasting, asked, array);
    if (likely(status >= 0 && array->device && (status = foreign_array_measure(array)) == 0 &&
               (!array->has_storage ||
                (status = hold_storage(object, is_for_one_launch, array)) == 0)))
        return 1;
    foreign_array_clear(array);
    return status < 0 ? -1 : 0;
}

int describe_gpu_array(PyObject *object, AskedStream *asked, ForeignArray *array)
{
    bool is_for_one_launch = !runtime_is_recording(NULL);
    foreign_array_init(array);
    int found = likely(is_for_one_launch) ? describe_usual_tensor(object, asked, array) : 0;
    if (likely(found > 0) && (likely(!array->has_storage && !is_launching_operator()) ||
                              (found = hold_storage(object, true, array)) == 0))
        return 1;
    foreign_array_clear(array);
    if (found < 0)
        return -1;
    return is_plainly_on_host(object) ? 0
                                      : describe(object, false, is_for_one_launch, asked, array);
}

/* `*buffer` stays NULL if `object` is not a GPU array. */
static int import_array(PyObject *object, bool lasting, BufferObject **buffer)
{
    ForeignArray array;
    int found = describe(object, lasting, false, &(AskedStream){0}, &array);
    if (found <= 0)
        return found;
    *buffer = foreign_array_wrap(&array, lasting);
    foreign_array_clear(&array);
    return *buffer ? 0 : -1;
}

int as_gpu_array(PyObject *object, BufferObject **buffer)
{
    *buffer = is_buffer(object) ? (BufferObject *)Py_NewRef(object) : NULL;
    return *buffer || is_plainly_on_host(object) ? 0 : import_array(object, false, buffer);
}

int as_lasting_gpu_array(PyObject *object, BufferObject **buffer)
{
    *buffer = is_buffer(object) ? (BufferObject *)Py_NewRef(object) : NULL;
    return *buffer ? 0 : import_array(object, true, buffer);
}

int as_gpu_array_again(PyObject *object, uintptr_t address, BufferObject **buffer)
{
    *buffer = NULL;
    if (object && as_gpu_array(object, buffer) < 0)
        return -1;
    if (*buffer && (*buffer)->layout.address != address)
        Py_CLEAR(*buffer);
    return 0;
}

enum { OBJECT, RAW_SHAPE, RAW_DTYPE, RAW_OWNER, ARGUMENT_COUNT };

static int refuse_freed(const ForeignArray *array)
{
    StoredPointer found = {0};
    int freed =
        array->nbytes
            ? checked(runtime_find_target(array->device, array->address, WORD_POINTER, &found))
            : 0;
    lease_handle_free(found.target);
    if (freed <= 0)
        return freed;
    return raise_error(PyExc_ValueError,
                       "the address %p is of a buffer that has been freed; keep that buffer",
                       (void *)array->address);
}

/* `array` borrows its owner. */
static BufferObject *wrap_for_owner(ForeignArray *array)
{
    PyObject *owner = Py_XNewRef(array->owner);
    int status = owner ? has_tensor_storage(owner) : 0;
    if (status > 0)
        status = tensor_storage_watch(owner, array);
    BufferObject *buffer = status < 0 ? NULL : foreign_array_wrap(array, true);
    Py_XSETREF(array->owner, NULL);
    return buffer;
}

static BufferObject *wrap_address(PyObject *const *given)
{
    /* It borrows its objects. */
    ForeignArray array = {.owner = is_given(given[RAW_OWNER]) ? given[RAW_OWNER] : NULL};
    if (!is_given(given[RAW_SHAPE]) || !is_given(given[RAW_DTYPE])) {
        raise_error(PyExc_TypeError, "asbuffer() of an address needs shape= and dtype=");
        return NULL;
    }
    if (parse_address(given[OBJECT], "the address", &array.address) < 0 ||
        dtype_check_native(given[RAW_DTYPE]) < 0)
        return NULL;
    array.ndim = shape_parse(given[RAW_SHAPE], array.dimensions.shape);
    PyArray_Descr *dtype = array.dtype = array.ndim < 0 ? NULL : dtype_parse(given[RAW_DTYPE]);
    if (!dtype)
        return NULL;
    Whereabouts whereabouts;
    BufferObject *buffer = NULL;
    array.ndim = shape_absorb_subarray(&array.dtype, array.dimensions.shape, NULL, array.ndim);
    if (array.ndim >= 0 && foreign_array_locate_or_refuse(&array, &whereabouts) == 0 &&
        foreign_array_measure(&array) == 0 && refuse_freed(&array) == 0)
        buffer = wrap_for_owner(&array);
    if (buffer && whereabouts.nbytes &&
        check_within(buffer, whereabouts.start, whereabouts.nbytes) < 0)
        Py_CLEAR(buffer);
    Py_DECREF(dtype);
    return buffer;
}

static PyObject *asbuffer(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs,
                          PyObject *kwnames)
{
    static Keywords keywords = {"asbuffer()", 1, 1, .names = {"obj", "shape", "dtype", "owner"}};
    PyObject *given[ARGUMENT_COUNT] = {0};
    if (keywords_parse(&keywords, args, nargs, kwnames, given) < 0)
        return NULL;
    PyObject *object = given[OBJECT];
    BufferObject *buffer = NULL;
    if ((PyLong_Check(object) && !PyBool_Check(object)) || PyArray_IsScalar(object, Integer))
        buffer = wrap_address(given);
    else if (is_given(given[RAW_SHAPE]) || is_given(given[RAW_DTYPE]) || is_given(given[RAW_OWNER]))
        raise_error(
            PyExc_TypeError,
            "shape=, dtype= and owner= are for an address; for an array use reshape() or view()");
    else if (is_buffer(object))
        return buffer_check_open((BufferObject *)object) < 0 ? NULL : Py_NewRef(object);
    else if (import_array(object, true, &buffer) == 0 && !buffer)
        raise_error(PyExc_TypeError,
                    "asbuffer() wraps a GPU array with no copy, and got %s, which is not one; "
                    "to_device() copies from the host",
                    type_name(object));
    return (PyObject *)buffer;
}

int foreign_import_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"asbuffer", METHOD(asbuffer), FASTCALL,
         "asbuffer(obj, *, shape=None, dtype=None, owner=None)\n--\n\nA Buffer over another "
         "library's GPU array, "
         "with no copy; or over an address, with `shape`, `dtype` and an `owner` to keep alive."},
        {0},
    };
    if (device_context_register(module) < 0 || operator_launch_register(module) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
