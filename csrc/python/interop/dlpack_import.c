#include "python/interop/dlpack_import.h"

#include "python/errors.h"
#include "python/glue.h"
#include "python/interop/dlpack.h"
#include "python/interop/foreign_array.h"
#include "python/startup.h"

/* Where the dtype is kept once it has been met; NULL for an odd one. */
static PyArray_Descr **dtype_slot(DLDataType type)
{
    /* By code, and by the logarithm of the size. */
    static PyArray_Descr *known[DL_BOOL + 1][5];
    bool usual =
        type.code <= DL_BOOL && type.lanes == 1 && type.bits >= 8 && !(type.bits & (type.bits - 1));
    return usual ? &known[type.code][__builtin_ctz(type.bits) - 3] : NULL;
}

static PyArray_Descr *dtype_for(DLDataType type)
{
    PyArray_Descr **slot = dtype_slot(type);
    if (slot && *slot)
        return (PyArray_Descr *)Py_NewRef(*slot);
    PyArray_Descr *dtype = glue_dtype_from_dlpack(type.code, type.bits, type.lanes);
    if (slot && !*slot)
        *slot = (PyArray_Descr *)Py_XNewRef(dtype);
    return dtype;
}

static bool is_gpu_memory(const DLTensor *tensor)
{
    return tensor->device.device_type == DL_CUDA || tensor->device.device_type == DL_CUDA_MANAGED;
}

static int place(const DLTensor *tensor, ForeignArray *array)
{
    int ordinal = tensor->device.device_id;
    Whereabouts whereabouts;
    if (tensor->device.device_type == DL_CPU || tensor->device.device_type == DL_CUDA_HOST)
        return foreign_array_locate(array, &whereabouts);
    if (!is_gpu_memory(tensor))
        return fail(FAIL_VALUE, "the array is on a DLPack device of type %d, which is not CUDA",
                    (int)tensor->device.device_type);
    if (ensure_started() < 0)
        return -1;
    if (driver_is_cpu())
        return fail(FAIL_VALUE,
                    "the array is in a GPU's memory, and kernels run on the CPU device; set "
                    "CUDA_EXT_DRIVER=cuda, or pass a NumPy array");
    if (ordinal < 0 || ordinal >= runtime.device_count)
        return fail(FAIL_VALUE, "the array is on device %d, and this process sees %d", ordinal,
                    runtime.device_count);
    array->memory = tensor->device.device_type == DL_CUDA ? MEMORY_DEVICE : MEMORY_MANAGED;
    array->device = device_get(ordinal);
    return array->device ? 0 : -1;
}

/* CuPy divides a negative stride as if it were unsigned, which an unsigned product undoes. */
static bool stride_in_bytes(int64_t elements, int itemsize, ptrdiff_t *bytes)
{
    uint64_t wrapped;
    if (!__builtin_mul_overflow(elements, itemsize, bytes))
        return true;
    return elements > 0 && !__builtin_mul_overflow(elements, itemsize, &wrapped);
}

/* Fills in all but the owner, `readonly` and the stream. `array->dtype` is the caller's
 * to release. */
static int read_tensor(const DLTensor *tensor, ForeignArray *array)
{
    array->dtype = NULL;
    if (tensor->ndim < 0 || tensor->ndim > LAYOUT_MAX_DIMS || (tensor->ndim && !tensor->shape))
        return raise_error(PyExc_ValueError, "a DLPack tensor of %d dimensions cannot be used",
                           tensor->ndim);
    if (__builtin_add_overflow((uintptr_t)tensor->data, tensor->byte_offset, &array->address))
        return raise_error(PyExc_ValueError, "the DLPack tensor's offset overflows");
    array->ndim = tensor->ndim;
    array->has_strides = tensor->strides != NULL;
    for (int axis = 0; axis < tensor->ndim; axis++) {
        array->dimensions.shape[axis] = tensor->shape[axis];
        if (tensor->strides && !stride_in_bytes(tensor->strides[axis], tensor->dtype.bits / 8,
                                                &array->dimensions.strides[axis]))
            return raise_error(PyExc_ValueError, "the DLPack tensor's strides overflow");
    }
    array->dtype = dtype_for(tensor->dtype);
    return array->dtype ? place(tensor, array) : -1;
}

/* A deleter may be Python code, which must not start with an exception set. */
static void delete_tensor(PyObject *owner)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (PyCapsule_IsValid(owner, DL_USED DL_CAPSULE)) {
        DLManagedTensor *managed = PyCapsule_GetPointer(owner, DL_USED DL_CAPSULE);
        if (managed->deleter)
            managed->deleter(managed);
    } else {
        DLManagedTensorVersioned *managed =
            PyCapsule_GetPointer(owner, DL_USED DL_VERSIONED_CAPSULE);
        if (managed->deleter)
            managed->deleter(managed);
    }
    PyErr_Restore(type, value, traceback);
}

static int read_versioned(const DLManagedTensorVersioned *managed, ForeignArray *array)
{
    array->dtype = NULL;
    if (managed->version.major != DL_MAJOR_VERSION)
        return raise_error(PyExc_BufferError, "DLPack version %u is not supported; version 1 is",
                           managed->version.major);
    array->readonly |=
        (managed->flags & (DL_READ_ONLY | DL_IS_COPIED)) != 0; /* a write to a copy is lost */
    return read_tensor(&managed->tensor, array);
}

static int take_capsule(PyObject *capsule, ForeignArray *array)
{
    bool versioned = PyCapsule_IsValid(capsule, DL_VERSIONED_CAPSULE);
    if (!versioned && !PyCapsule_IsValid(capsule, DL_CAPSULE))
        return raise_error(PyExc_TypeError,
                           "__dlpack__() gave %R, which is not an unused DLPack capsule", capsule);
    void *managed = PyCapsule_GetPointer(capsule, versioned ? DL_VERSIONED_CAPSULE : DL_CAPSULE);
    const char *used = versioned ? DL_USED DL_VERSIONED_CAPSULE : DL_USED DL_CAPSULE;
    array->owner = PyCapsule_New(managed, used, delete_tensor);
    if (!array->owner)
        return -1;
    PyCapsule_SetName(capsule, used);
    return versioned ? read_versioned(managed, array)
                     : read_tensor(&((DLManagedTensor *)managed)->tensor, array);
}

static int finish(ForeignArray *array, int status, BufferObject **buffer)
{
    if (status == 0 && array->device && !(*buffer = foreign_array_wrap(array)))
        status = -1;
    stream_release(array->producer);
    Py_XDECREF(array->dtype);
    Py_XDECREF(array->owner);
    return status;
}

int dlpack_import(PyObject *object, bool lasting, BufferObject **buffer)
{
    PyObject *request = glue_request_dlpack(object, lasting), *capsule;
    if (!request || request == Py_None) {
        Py_XDECREF(request);
        return request ? 0 : -1;
    }
    ForeignArray array = {0};
    unsigned long long handle = 0;
    int lasting_stream = 0, readonly = 0;
    int status =
        PyArg_Parse(request, "(OKpp)", &capsule, &handle, &lasting_stream, &readonly) ? 0 : -1;
    array.readonly = readonly;
    if (status == 0)
        status = take_capsule(capsule, &array);
    if (status == 0 && array.device) {
        array.producer = stream_from_handle(array.device, (CUstream)(uintptr_t)handle,
                                            lasting_stream ? STREAM_LASTING : STREAM_BORROWED);
        status = array.producer ? 0 : -1;
    }
    Py_DECREF(request);
    return finish(&array, status, buffer);
}

typedef struct {
    PyTypeObject *type; /* a reference */
    const DLPackExchangeAPI *api;
    bool is_torch;
} Exchange;

static int find_exchange(PyObject *object, Exchange *found)
{
    static Exchange known[4];
    static unsigned next;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (known[i].type == Py_TYPE(object)) {
            *found = known[i];
            return 0;
        }
    PyObject *answer = glue_exchange_api(Py_TYPE(object)), *capsule;
    int is_torch;
    if (!answer || !PyArg_Parse(answer, "(Op)", &capsule, &is_torch)) {
        Py_XDECREF(answer);
        return -1;
    }
    const DLPackExchangeAPI *api = PyCapsule_IsValid(capsule, DL_EXCHANGE_CAPSULE)
                                       ? PyCapsule_GetPointer(capsule, DL_EXCHANGE_CAPSULE)
                                       : NULL;
    while (api && api->version.major != DL_MAJOR_VERSION)
        api = api->previous_version;
    *found = (Exchange){(PyTypeObject *)Py_NewRef(Py_TYPE(object)), api, is_torch};
    Exchange *slot = &known[next++ % (sizeof known / sizeof *known)];
    PyTypeObject *evicted = slot->type;
    *slot = *found;
    Py_XDECREF(evicted);
    Py_DECREF(answer);
    return 0;
}

/* PyTorch's own streams are never destroyed, so they need no event after each piece of work. */
static Stream *producer_stream(const Exchange *exchange, Device *device)
{
    static Stream *latest;
    void *handle = NULL;
    if (exchange->api->current_stream(DL_CUDA, device->ordinal, &handle) < 0)
        return NULL;
    if (!handle)
        return stream_retain(device->legacy);
    if (latest && latest->handle == handle && latest->device == device)
        return stream_retain(latest);
    PyObject *lasts =
        exchange->is_torch ? glue_current_stream_lasts(device->ordinal) : Py_NewRef(Py_False);
    Stream *stream = lasts ? stream_from_handle(device, handle,
                                                lasts == Py_True ? STREAM_LASTING : STREAM_BORROWED)
                           : NULL;
    Py_XDECREF(lasts);
    if (stream && stream->kind != STREAM_BORROWED) {
        stream_release(latest);
        latest = stream_retain(stream);
    }
    return stream;
}

/* A tensor can be the negative or the conjugate of its memory, which DLPack cannot say. */
static int refuse_lazy_tensor(PyObject *tensor, bool conjugate)
{
    static PyObject *names[2];
    if (!names[conjugate] &&
        !(names[conjugate] = PyUnicode_InternFromString(conjugate ? "is_conj" : "is_neg")))
        return -1;
    PyObject *answer = PyObject_CallMethodNoArgs(tensor, names[conjugate]);
    int status = answer ? 0 : -1;
    if (answer == Py_True)
        status = raise_error(PyExc_ValueError,
                             "the tensor's memory does not hold its values; pass its resolve_%s()",
                             conjugate ? "conj" : "neg");
    Py_XDECREF(answer);
    return status;
}

/* PyTorch refuses a sparse or meta tensor with a RuntimeError that holds a C++ stack trace. */
static int refuse_undescribed(PyObject *object)
{
    if (!PyErr_ExceptionMatches(PyExc_RuntimeError))
        return -1;
    PyErr_Clear();
    return raise_error(
        PyExc_ValueError,
        "the %s has no plain, dense memory; pass its to_dense() or a copy on the GPU",
        type_name(object));
}

/* Only a PyTorch tensor is known to be writable, which a bare description does not say. */
static int read_directly(const Exchange *exchange, PyObject *object, bool lasting,
                         ForeignArray *array)
{
    if (!lasting && exchange->is_torch && exchange->api->describe) {
        DLTensor tensor;
        array->owner = Py_NewRef(object);
        if (exchange->api->describe(object, &tensor) < 0)
            return refuse_undescribed(object);
        return is_gpu_memory(&tensor) ? read_tensor(&tensor, array) : 0;
    }
    DLManagedTensorVersioned *managed = NULL;
    if (exchange->api->to_managed(object, &managed) < 0)
        return refuse_undescribed(object);
    array->owner = PyCapsule_New(managed, DL_USED DL_VERSIONED_CAPSULE, delete_tensor);
    if (!array->owner) {
        if (managed->deleter)
            managed->deleter(managed);
        return -1;
    }
    bool on_host = managed->version.major == DL_MAJOR_VERSION && !is_gpu_memory(&managed->tensor);
    return on_host ? 0 : read_versioned(managed, array);
}

/* 0 unless its elements lie in C order with no gaps. */
static size_t packed_bytes(const DLTensor *tensor)
{
    int64_t count = 1;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--)
        if ((tensor->strides && tensor->shape[axis] > 1 && tensor->strides[axis] != count) ||
            __builtin_mul_overflow(count, tensor->shape[axis], &count))
            return 0;
    return (size_t)count * (tensor->dtype.bits / 8);
}

int describe_packed_tensor(PyObject *object, const Device *device, bool on_default_stream,
                           PackedTensor *packed)
{
    Exchange exchange;
    DLTensor tensor;
    void *stream = NULL;
    if (find_exchange(object, &exchange) < 0)
        return -1;
    if (!exchange.is_torch || !exchange.api || !exchange.api->describe)
        return 0;
    if (on_default_stream && exchange.api->current_stream(DL_CUDA, device->ordinal, &stream) < 0)
        return -1;
    if (stream)
        return 0;
    if (exchange.api->describe(object, &tensor) < 0)
        return refuse_undescribed(object);
    PyArray_Descr **dtype = dtype_slot(tensor.dtype);
    *packed = (PackedTensor){(uintptr_t)tensor.data + tensor.byte_offset, packed_bytes(&tensor),
                             dtype ? *dtype : NULL};
    if (tensor.device.device_type != DL_CUDA || tensor.device.device_id != device->ordinal ||
        !packed->nbytes || !packed->dtype || tensor.dtype.code == DL_COMPLEX)
        return 0;
    return refuse_lazy_tensor(object, false) < 0 ? -1 : 1;
}

int dlpack_import_directly(PyObject *object, bool lasting, BufferObject **buffer)
{
    Exchange exchange;
    if (find_exchange(object, &exchange) < 0)
        return -1;
    if (!exchange.api)
        return 0;
    ForeignArray array; /* too large to clear on every launch */
    array.owner = NULL;
    array.dtype = NULL;
    array.device = NULL;
    array.producer = NULL;
    array.readonly = false;
    int status = read_directly(&exchange, object, lasting, &array);
    if (status == 0 && array.device && exchange.is_torch)
        status = refuse_lazy_tensor(object, false) < 0 ||
                         (array.dtype->kind == 'c' && refuse_lazy_tensor(object, true) < 0)
                     ? -1
                     : 0;
    if (status == 0 && array.device && !(array.producer = producer_stream(&exchange, array.device)))
        status = -1;
    if (finish(&array, status, buffer) < 0)
        return -1;
    /* Host memory may still be pinned, or the CPU device's; __dlpack__ finds out. */
    return *buffer || (!lasting && !driver_is_cpu());
}
