#include "python/arguments/pointer.h"

#include "python/errors.h"
#include "python/glue.h"
#include "python/interop/foreign_import.h"
#include "python/specs.h"
#include "python/types/buffer.h"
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

bool is_own_pointer(PyObject *value)
{
    return is_buffer(value) || Py_IS_TYPE(value, &PointerType);
}

bool is_texture(PyObject *value)
{
    return texture_lease(value) != NULL;
}

void targets_init(Targets *targets, const Device *device)
{
    targets->items = targets->first_items;
    targets->count = 0;
    targets->capacity = Py_ARRAY_LENGTH(targets->first_items);
    targets->device = device;
}

void targets_truncate(Targets *targets, size_t count)
{
    while (targets->count > count) {
        PyObject *object = targets->items[--targets->count].object;
        Py_DECREF(object);
    }
}

void targets_clear(Targets *targets)
{
    targets_truncate(targets, 0);
    if (targets->items != targets->first_items)
        PyMem_Free(targets->items);
}

__attribute__((cold)) static int targets_grow(Targets *targets)
{
    Target *items = PyMem_New(Target, 2 * targets->capacity);
    if (!items) {
        PyErr_NoMemory();
        return -1;
    }
    memcpy(items, targets->items, targets->count * sizeof *items);
    if (targets->items != targets->first_items)
        PyMem_Free(targets->items);
    targets->items = items;
    targets->capacity *= 2;
    return 0;
}

static int targets_add(Targets *targets, size_t offset, PyObject *object)
{
    if (targets->count == targets->capacity && targets_grow(targets) < 0)
        return -1;
    targets->items[targets->count++] = (Target){offset, Py_NewRef(object)};
    return 0;
}

/* That of a field is left to target_resource, whose message suits memory as well as a kernel. */
static const Device *device_to_check(const Targets *targets, const Place *place)
{
    return place->outer ? NULL : targets->device;
}

static bool same_elements(PyArray_Descr *a, PyArray_Descr *b)
{
    if (PyTypeNum_ISINTEGER(a->type_num) && PyTypeNum_ISINTEGER(b->type_num))
        return dtype_size(a) == dtype_size(b);
    return dtypes_equal(a, b);
}

static int refuse_elements(const Pointee *pointee, PyArray_Descr *dtype, bool are_lanes,
                           const char *came, const Place *place)
{
    PyObject *wanted = glue_dtype_text(pointee->dtype);
    PyObject *got = wanted ? glue_dtype_text(dtype) : NULL;
    if (got && are_lanes)
        raise_about(place_text(place), PyExc_TypeError,
                    "%s of %S must hold whole %U values of %zu bytes each; slice or pad it", came,
                    got, pointee->name, dtype_size(pointee->dtype));
    else if (got)
        raise_about(
            place_text(place), PyExc_TypeError,
            "expected elements of %S, and got %s of %S; convert it with to_device(array, dtype) or "
            "astype(), or reinterpret it with view()",
            wanted, came, got);
    Py_XDECREF(wanted);
    Py_XDECREF(got);
    return -1;
}

__attribute__((noinline)) int pointee_check_elements(const CType *type, PyArray_Descr *dtype,
                                                     size_t nbytes, const char *came,
                                                     const Place *place)
{
    const Pointee *pointee = &type->pointee;
    if (!pointee->dtype || ctype_has_accepted(type, dtype))
        return 0;
    if ((pointee->any_byte && dtype_size(dtype) == 1) || same_elements(pointee->dtype, dtype)) {
        ctype_accept(type, dtype);
        return 0;
    }
    bool are_lanes = false;
    for (Py_ssize_t i = 0; !are_lanes && i < PyTuple_GET_SIZE(pointee->lanes); i++)
        are_lanes = same_elements((PyArray_Descr *)PyTuple_GET_ITEM(pointee->lanes, i), dtype);
    if (are_lanes && nbytes % dtype_size(pointee->dtype) == 0)
        return 0;
    return refuse_elements(pointee, dtype, are_lanes, came, place);
}

static bool is_within_reach(const BufferObject *buffer, const Device *device)
{
    return !device || buffer->lease->device->ordinal == device->ordinal ||
           memory_is_host_visible(buffer->memory);
}

static inline int check_buffer(const CType *type, const BufferObject *buffer, bool any_layout,
                               const Device *device, const Place *place)
{
    const Pointee *pointee = &type->pointee;
    if (!buffer->lease->resource)
        return raise_about(place_text(place), PyExc_ValueError, "the %s has been closed",
                           buffer->variable ? "symbol's module" : "buffer");
    if (!ctype_has_accepted(type, buffer->dtype) && pointee->dtype &&
        pointee_check_elements(type, buffer->dtype, buffer->nbytes,
                               buffer->untyped ? "an untyped symbol" : "a GPU array", place) < 0)
        return -1;
    if (!buffer->contiguous && !any_layout)
        return raise_about(
            place_text(place), PyExc_ValueError,
            "expected a C-contiguous array, and got a strided view; pass its copy(), or its "
            "pointer() if the kernel knows the strides");
    if (buffer->layout.address & (pointee->alignment - 1) && buffer->nbytes)
        return raise_about(
            place_text(place), PyExc_ValueError,
            "%U needs an address aligned to %zu bytes, and the view is misaligned by %zu; start it "
            "elsewhere, or pass its copy()",
            pointee->name, pointee->alignment, buffer->layout.address % pointee->alignment);
    if (!is_within_reach(buffer, device))
        return raise_about(
            place_text(place), PyExc_ValueError,
            "the array is on device %d, and the kernel on device %d; copy it there with "
            "to_device() in a `with device:` block",
            buffer->lease->device->ordinal, device->ordinal);
    if (buffer->readonly && !pointee->is_const)
        return raise_about(
            place_text(place), PyExc_ValueError,
            "the array is read-only, and the pointer is not const; declare it const, or pass a "
            "copy from to_device()");
    return 0;
}

static inline int take_buffer(Targets *targets, size_t offset, const CType *type,
                              BufferObject *buffer, bool any_layout, const Place *place, Span *span)
{
    *span = (Span){buffer->layout.address, buffer->nbytes};
    return check_buffer(type, buffer, any_layout, device_to_check(targets, place), place) < 0 ||
                   targets_add(targets, offset, (PyObject *)buffer) < 0
               ? -1
               : 1;
}

__attribute__((noinline)) static int take_other(Targets *targets, size_t offset, const CType *type,
                                                PyObject *value, const Place *place, Span *span)
{
    bool is_pointer = Py_IS_TYPE(value, &PointerType);
    BufferObject *buffer;
    if (as_gpu_array(is_pointer ? (PyObject *)((PointerObject *)value)->buffer : value, &buffer) <
        0)
        return -1;
    int taken = buffer ? take_buffer(targets, offset, type, buffer,
                                     is_pointer && type->kind != CTYPE_SLICE, place, span)
                       : 0;
    Py_XDECREF(buffer);
    return taken;
}

int pointer_take(Targets *targets, size_t offset, const CType *type, PyObject *value,
                 const Place *place, Span *span)
{
    return is_buffer(value)
               ? take_buffer(targets, offset, type, (BufferObject *)value, false, place, span)
               : take_other(targets, offset, type, value, place, span);
}

int texture_take(Targets *targets, size_t offset, const CType *type, PyObject *value,
                 const Place *place, void *packed)
{
    bool surface = type->may_be_texture ? is_surface_object(value) : type->kind == CTYPE_SURFACE;
    const char *kind = surface ? "Surface" : "Texture";
    const Device *device = device_to_check(targets, place);
    Lease *lease = texture_lease(value);
    if (!lease || is_surface_object(value) != surface)
        return raise_about(place_text(place), PyExc_TypeError,
                           "expected a %s, and got %s; make one with cx.%s(array)", kind,
                           type_name(value), kind);
    if (!lease->resource)
        return raise_about(place_text(place), PyExc_ValueError, "the %s has been closed", kind);
    if (device && lease->device->ordinal != device->ordinal)
        return raise_about(place_text(place), PyExc_ValueError,
                           "the %s is on device %d, and the kernel on device %d", kind,
                           lease->device->ordinal, device->ordinal);
    const Texture *texture = (Texture *)lease->resource;
    memcpy(packed, &texture->handle, sizeof texture->handle);
    return targets_add(targets, offset, value);
}

Resource *target_resource(const Target *target, const Device *device)
{
    PyObject *object = target->object;
    Lease *lease = is_buffer(object) ? ((BufferObject *)object)->lease : texture_lease(object);
    if (!lease->resource)
        raise_error(PyExc_ValueError, "%R cannot be pointed to, since it has been closed", object);
    else if (is_buffer(object) ? !is_within_reach((BufferObject *)object, device)
                               : device && device->ordinal != lease->device->ordinal)
        raise_error(PyExc_ValueError, "%R cannot be pointed to from device %d; copy it there",
                    object, device->ordinal);
    else
        return lease->resource;
    return NULL;
}

static bool is_word(const PyArray_Descr *dtype)
{
    return dtype->kind == 'u' && dtype_size(dtype) == sizeof(uintptr_t);
}

bool takes_address_of(const PyObject *to, const PyObject *from, bool one_value)
{
    const BufferObject *target = (const BufferObject *)to, *source = (const BufferObject *)from;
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

int pointer_register(PyObject *module)
{
    return PyModule_AddType(module, &PointerType);
}
