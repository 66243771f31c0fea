#include "python/interop/tensor_fields.h"

#include "python/glue.h"

enum { INLINE_DIMS = 5, KNOWN_KINDS = 32, IS_CONTIGUOUS = 1 };

/* c10::StorageImpl */
typedef struct {
    void *header[2];
    char *data;
    void *deleter_context_device_and_size[4];
    bool other_flags[3];
    bool guards_data; /* it is copied on write, or has no memory to give */
    void *allocator, *interpreter;
    _Atomic(PyObject *) object; /* once there is one, it lives as long as a tensor needs it */
} StorageFields;

typedef struct {
    uint16_t dtype;
    int8_t device_type, device_index;
    uint8_t has_device, flags[3];
    uint64_t dispatch_keys;
} Kind;

/* c10::TensorImpl */
typedef struct {
    void *header[2];
    const StorageFields *storage;
    void *autograd_version_and_object[5];
    size_t ndim;
    int64_t shape[INLINE_DIMS], strides[INLINE_DIMS];
    int64_t offset, count;
    Kind kind;
} TensorFields;

/* THPVariable */
typedef struct {
    PyObject ob_base;
    const TensorFields *fields;
} TensorObject;

typedef struct {
    Kind kind;
    PyArray_Descr *dtype; /* a reference */
    DLDevice device;
} KnownKind;

/* The last few that were learnt. */
static KnownKind known[KNOWN_KINDS];
static unsigned next_known;
static Guard known_guard;

static const TensorFields *fields_of(PyObject *tensor)
{
    return ((TensorObject *)tensor)->fields;
}

static bool same_kind(const Kind *a, const Kind *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static bool is_readable(const TensorFields *fields)
{
    const StorageFields *storage = fields->storage;
    return fields->kind.flags[0] & IS_CONTIGUOUS && fields->ndim <= INLINE_DIMS &&
           fields->count > 0 && storage && storage->data && !storage->guards_data;
}

static uintptr_t address_of(const TensorFields *fields, const PyArray_Descr *dtype)
{
    return (uintptr_t)fields->storage->data + (size_t)fields->offset * dtype_size(dtype);
}

/* No pointer is followed until it is known to be the one that PyTorch gives. */
static bool fits_samples(PyObject *samples, const PyTypeObject *type)
{
    PyObject *plain, *unlike;
    unsigned long long own, storage, object, data;
    if (!PyArg_ParseTuple(samples, "O(KKKK)O!", &plain, &own, &storage, &object, &data,
                          &PyTuple_Type, &unlike)) {
        PyErr_Clear();
        return false;
    }
    if (!PyType_IsSubtype((PyTypeObject *)type, Py_TYPE(plain)) ||
        (size_t)Py_TYPE(plain)->tp_basicsize < sizeof(TensorObject) ||
        (uintptr_t)fields_of(plain) != own)
        return false;
    const TensorFields *fields = fields_of(plain);
    bool fits = (uintptr_t)fields->storage == storage && (uintptr_t)fields->storage->data == data &&
                (uintptr_t)fields->storage->object == object && fields->ndim == 2 &&
                fields->shape[0] == 5 && fields->shape[1] == 7 && fields->offset == 5 &&
                fields->count == 35 && is_readable(fields);
    for (Py_ssize_t i = 0; fits && i < PyTuple_GET_SIZE(unlike); i++) {
        PyObject *other = PyTuple_GET_ITEM(unlike, i);
        fits =
            Py_IS_TYPE(other, Py_TYPE(plain)) &&
            !(is_readable(fields_of(other)) && same_kind(&fields_of(other)->kind, &fields->kind));
    }
    return fits;
}

int tensor_fields_check(PyTypeObject *type)
{
    PyObject *samples = glue_tensor_samples();
    int fits = samples ? fits_samples(samples, type) : -1;
    Py_XDECREF(samples);
    return fits;
}

/* With the guard. */
static const KnownKind *find_kind(const Kind *kind)
{
    for (const KnownKind *each = known; each < known + KNOWN_KINDS && each->dtype; each++)
        if (likely(same_kind(&each->kind, kind)))
            return each;
    return NULL;
}

void tensor_fields_learn(PyObject *tensor, const DLTensor *described, PyArray_Descr *dtype)
{
    const TensorFields *fields = fields_of(tensor);
    if (!is_readable(fields) || fields->ndim != (size_t)described->ndim ||
        address_of(fields, dtype) != (uintptr_t)described->data + described->byte_offset ||
        Py_MAX(fields->kind.device_index, 0) != described->device.device_id)
        return;
    PyArray_Descr *former = NULL;
    guard_lock(&known_guard);
    if (!find_kind(&fields->kind)) {
        KnownKind *slot = &known[next_known++ % KNOWN_KINDS];
        former = slot->dtype;
        *slot = (KnownKind){fields->kind, (PyArray_Descr *)Py_NewRef(dtype), described->device};
    }
    guard_unlock(&known_guard);
    Py_XDECREF(former);
}

bool tensor_fields_read(PyObject *tensor, ForeignArray *array, DLDevice *device)
{
    const TensorFields *fields = fields_of(tensor);
    if (unlikely(!is_readable(fields)))
        return false;
    guard_lock(&known_guard);
    const KnownKind *kind = find_kind(&fields->kind);
    if (likely(kind)) {
        array->dtype = (PyArray_Descr *)Py_NewRef(kind->dtype);
        *device = kind->device;
    }
    guard_unlock(&known_guard);
    if (unlikely(!kind))
        return false;
    PyObject *storage = fields->storage->object;
    array->owner = Py_NewRef(likely(storage) ? storage : tensor);
    array->has_storage = !storage;
    array->address = address_of(fields, array->dtype);
    array->ndim = (int)fields->ndim;
    memcpy(array->dimensions.shape, fields->shape, sizeof fields->shape);
    array->nbytes = (size_t)fields->count * dtype_size(array->dtype);
    array->contiguous = true;
    return true;
}
