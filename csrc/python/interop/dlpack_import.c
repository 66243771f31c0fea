#include "python/interop/dlpack_import.h"

#include "python/glue.h"
#include "python/startup.h"

/* Where the dtype is kept once it has been met; NULL for an odd one. */
static _Atomic(PyObject *) *dtype_slot(DLDataType type)
{
    /* By code, and by the logarithm of the size. */
    static _Atomic(PyObject *) known[DL_BOOL + 1][5];
    bool usual =
        type.code <= DL_BOOL && type.lanes == 1 && type.bits >= 8 && !(type.bits & (type.bits - 1));
    return usual ? &known[type.code][__builtin_ctz(type.bits) - 3] : NULL;
}

static PyArray_Descr *dtype_for(DLDataType type)
{
    _Atomic(PyObject *) *slot = dtype_slot(type);
    if (likely(slot && *slot))
        return (PyArray_Descr *)Py_NewRef(*slot);
    PyArray_Descr *dtype = glue_dtype_from_dlpack(type.code, type.bits, type.lanes);
    if (slot && dtype)
        publish_once(slot, Py_NewRef(dtype));
    return dtype;
}

int dlpack_place(DLDevice device, ForeignArray *array)
{
    int ordinal = device.device_id;
    Whereabouts whereabouts;
    if (unlikely(device.device_type == DL_CPU || device.device_type == DL_CUDA_HOST))
        return foreign_array_locate(array, &whereabouts);
    if (!dlpack_is_on_gpu(device))
        return raise_error(PyExc_ValueError,
                           "the array is on a DLPack device of type %d, which is not CUDA",
                           (int)device.device_type);
    if (ensure_started() < 0)
        return -1;
    if (runtime_is_cpu())
        return raise_error(PyExc_ValueError,
                           "the array is in a GPU's memory, and kernels run on the CPU device; set "
                           "CUDA_EXT_DRIVER=cuda, or pass a NumPy array");
    if (ordinal < 0 || ordinal >= runtime_device_count())
        return raise_error(PyExc_ValueError, "the array is on device %d, and this process sees %d",
                           ordinal, runtime_device_count());
    array->memory = device.device_type == DL_CUDA ? MEMORY_DEVICE : MEMORY_MANAGED;
    array->device = checked_handle(runtime_device(ordinal));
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

int dlpack_read(const DLTensor *tensor, ForeignArray *array)
{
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
    return array->dtype ? dlpack_place(tensor->device, array) : -1;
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

PyObject *dlpack_owner(DLManagedTensorVersioned *managed)
{
    PyObject *owner = PyCapsule_New(managed, DL_USED DL_VERSIONED_CAPSULE, delete_tensor);
    if (!owner && managed->deleter)
        managed->deleter(managed);
    return owner;
}

int dlpack_read_versioned(const DLManagedTensorVersioned *managed, ForeignArray *array)
{
    if (managed->version.major != DL_MAJOR_VERSION)
        return raise_error(PyExc_BufferError, "DLPack version %u is not supported; version 1 is",
                           managed->version.major);
    array->readonly |=
        (managed->flags & (DL_READ_ONLY | DL_IS_COPIED)) != 0; /* a write to a copy is lost */
    return dlpack_read(&managed->tensor, array);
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
    return versioned ? dlpack_read_versioned(managed, array)
                     : dlpack_read(&((DLManagedTensor *)managed)->tensor, array);
}

int dlpack_describe(PyObject *object, bool lasting, ForeignArray *array)
{
    PyObject *request = glue_request_dlpack(object, lasting), *capsule;
    if (!request || request == Py_None) {
        Py_XDECREF(request);
        return request ? 0 : -1;
    }
    unsigned long long handle = 0;
    int lasts = 0, readonly = 0;
    int status = PyArg_Parse(request, "(OKpp)", &capsule, &handle, &lasts, &readonly) ? 0 : -1;
    array->readonly = readonly;
    array->stream = (ForeignStream){(void *)(uintptr_t)handle, lasts};
    if (status == 0)
        status = take_capsule(capsule, array);
    Py_DECREF(request);
    return status;
}
