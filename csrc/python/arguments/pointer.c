#include "python/arguments/pointer.h"

#include "python/arguments/entries.h"
#include "python/arguments/stored_pointers.h"
#include "python/glue.h"
#include "python/interop/foreign_import.h"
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

PyObject *pointed_array(PyObject *value)
{
    return Py_IS_TYPE(value, &PointerType) ? (PyObject *)((PointerObject *)value)->buffer : value;
}

bool is_texture(PyObject *value)
{
    return texture_lease(value) != NULL;
}

/* That of a field is left to targets_check_reach, whose message suits memory as well as a kernel.
 */
static const Device *device_to_check(const Targets *targets, const Place *place)
{
    return place->outer ? NULL : targets->device;
}

__attribute__((noinline)) static int check_elements(const CType *type, PyArray_Descr *dtype,
                                                    const ptrdiff_t *shape, int ndim, bool untyped,
                                                    const Place *place)
{
    return pointee_check_elements(
        type, (Elements){dtype, shape, ndim, untyped ? "an untyped symbol" : "a GPU array"}, place);
}

/* What a pointer's checks need to know of a Buffer, or of another library's array. */
typedef struct {
    Span span;
    PyArray_Descr *dtype;
    const ptrdiff_t *shape;
    int ndim;
    const Device *device;
    Memory memory;
    bool fits_layout, readonly, untyped;
} Pointed;

const char *caveat_for_copy(const Pointee *pointee)
{
    return pointee->is_const ? "" : ". If the kernel writes to it, keep the copy for the results";
}

__attribute__((always_inline)) static inline int
check_pointed(const CType *type, Pointed array, const Device *device, const Place *place)
{
    const Pointee *pointee = &type->pointee;
    if (unlikely(!ctype_has_accepted(type, array.dtype)) && pointee->dtype &&
        check_elements(type, array.dtype, array.shape, array.ndim, array.untyped, place) < 0)
        return -1;
    if (!array.fits_layout)
        return raise_about(place_text(place), PyExc_ValueError,
                           "expected a C-contiguous array, and got other strides; pass a copy from "
                           "to_device(array), or "
                           "asbuffer(array).pointer() if the kernel knows them%s",
                           caveat_for_copy(pointee));
    if (array.span.address & (pointee->alignment - 1) && array.span.nbytes)
        return raise_about(
            place_text(place), PyExc_ValueError,
            "%U needs an address aligned to %zu bytes, and the view is misaligned by %zu; start it "
            "elsewhere, or pass to_device(array)%s",
            pointee->name, pointee->alignment, array.span.address % pointee->alignment,
            caveat_for_copy(pointee));
    if (!is_within_reach(array.device, array.memory, device))
        return raise_about(
            place_text(place), PyExc_ValueError,
            "the array is on device %d, and the kernel on device %d; copy it there with "
            "to_device() in a `with device:` block",
            runtime_device_ordinal(array.device), runtime_device_ordinal(device));
    if (array.readonly && !pointee->is_const)
        return raise_about(
            place_text(place), PyExc_ValueError,
            "the array is read-only, and the pointer is not const; declare it const, or pass a "
            "copy from to_device()");
    return 0;
}

__attribute__((always_inline)) static inline int take_buffer(Targets *targets, size_t offset,
                                                             const CType *type,
                                                             BufferObject *buffer, bool any_layout,
                                                             const Place *place, Span *span)
{
    if (!lease_is_open(buffer->lease))
        return raise_about(place_text(place), PyExc_ValueError, "the %s has been closed",
                           buffer->variable ? "symbol's module" : "buffer");
    *span = (Span){buffer->layout.address, buffer->nbytes};
    Pointed array = {*span,
                     buffer->dtype,
                     buffer->layout.shape,
                     buffer->layout.ndim,
                     buffer->lease->device,
                     buffer->memory,
                     buffer->contiguous || any_layout,
                     buffer->readonly,
                     buffer->untyped};
    if (check_pointed(type, array, device_to_check(targets, place), place) < 0 ||
        (unlikely(type->pointee.element) &&
         check_entries(type->pointee.element, buffer, place) < 0))
        return -1;
    return targets_add(targets, offset, (PyObject *)buffer, buffer->lease) < 0 ? -1 : 1;
}

/* One straight run of code for a tensor, since what is rare below it is never inlined. */
__attribute__((flatten, noinline)) static int take_foreign_argument(Targets *targets,
                                                                    const CType *type,
                                                                    PyObject *value,
                                                                    const Place *place, Span *span)
{
    ForeignArray foreign;
    int taken = describe_gpu_array(value, &targets->asked, &foreign);
    if (taken <= 0)
        return taken;
    *span = (Span){foreign.address, foreign.nbytes};
    Pointed array = {*span,          foreign.dtype,  foreign.dimensions.shape, foreign.ndim,
                     foreign.device, foreign.memory, foreign.contiguous,       foreign.readonly,
                     false};
    if (check_pointed(type, array, targets->device, place) == 0) {
        targets->foreign[targets->foreign_count++] = foreign_array_memory(&foreign);
        foreign.owner = NULL;
    } else
        taken = -1;
    foreign_array_clear(&foreign);
    return taken;
}

__attribute__((noinline)) int pointer_take(Targets *targets, size_t offset, const CType *type,
                                           PyObject *value, const Place *place, Span *span)
{
    bool is_pointer = Py_IS_TYPE(value, &PointerType);
    BufferObject *buffer;
    if (as_gpu_array(pointed_array(value), &buffer) < 0)
        return -1;
    int taken = buffer ? take_buffer(targets, offset, type, buffer,
                                     is_pointer && type->kind != CTYPE_SLICE, place, span)
                       : 0;
    Py_XDECREF(buffer);
    return taken;
}

__attribute__((always_inline)) inline int pointer_take_argument(Targets *targets, size_t offset,
                                                                const CType *type, PyObject *value,
                                                                const Place *place, Span *span)
{
    if (likely(is_buffer(value)))
        return take_buffer(targets, offset, type, (BufferObject *)value, false, place, span);
    if (!Py_IS_TYPE(value, &PointerType))
        return take_foreign_argument(targets, type, value, place, span);
    return pointer_take(targets, offset, type, value, place, span);
}

int pointer_take_any_layout(Targets *targets, size_t offset, const CType *type,
                            BufferObject *buffer, const Place *place)
{
    return take_buffer(targets, offset, type, buffer, true, place, &(Span){0});
}

/* Where nothing declares the integer, it is most likely a table's entry. */
int warn_of_address(const Targets *targets, const CType *type, PyObject *value, const Place *place)
{
    const BufferObject *buffer = targets->items[targets->count - 1].object;
    bool is_count = !buffer->layout.ndim && PyTypeNum_ISINTEGER(buffer->dtype->type_num);
    if (Py_IS_TYPE(value, &PointerType) || !(type->warns_of_address || is_count))
        return 0;
    return warn_about(place_text(place),
                      "it is an integer, and gets the address of a GPU array and not its value; "
                      "pass array.item(), or asbuffer(array).pointer() if the address is meant");
}

/* A launch is ordered with the current stream of the library whose array a buffer texture reads, as
 * if it got the array too. */
static int follow_library(Targets *targets, size_t offset, const TextureObject *texture)
{
    BufferObject *now;
    if (as_gpu_array_again(texture->foreign, texture->texels.address, &now) < 0)
        return -1;
    int status = now ? targets_add(targets, offset, (PyObject *)now, now->lease) : 0;
    Py_XDECREF(now);
    return status;
}

int texture_take(Targets *targets, size_t offset, const CType *type, PyObject *value,
                 const Place *place, void *packed)
{
    bool surface = type->may_be_texture ? is_surface_object(value) : type->kind == CTYPE_SURFACE;
    const char *kind = surface ? "Surface" : "Texture";
    const Device *device = device_to_check(targets, place);
    LeaseObject *lease = texture_lease(value);
    if (!lease || is_surface_object(value) != surface)
        return raise_about(place_text(place), PyExc_TypeError,
                           "expected a %s, and got %s; make one with cx.%s(array)", kind,
                           type_name(value), kind);
    if (!lease_is_open(lease))
        return raise_about(place_text(place), PyExc_ValueError, "the %s has been closed", kind);
    if (!is_within_reach(lease->device, MEMORY_DEVICE, device))
        return raise_about(place_text(place), PyExc_ValueError,
                           "the %s is on device %d, and the kernel on device %d", kind,
                           lease->ordinal, runtime_device_ordinal(device));
    uint64_t handle = runtime_lease_address(lease->handle);
    memcpy(packed, &handle, sizeof handle);
    const TextureObject *texture = (TextureObject *)value;
    if (targets_add(targets, offset, value, lease) < 0)
        return -1;
    return texture->foreign && targets->device ? follow_library(targets, offset, texture) : 0;
}

int tensor_map_take(Targets *targets, size_t offset, const CType *type, PyObject *value,
                    const Place *place, void *packed)
{
    static const CType ANY = {.kind = CTYPE_POINTER, .pointee = {.alignment = 1, .is_const = true}};
    if (type->kind == CTYPE_POINTER)
        return raise_about(place_text(place), PyExc_TypeError,
                           "it is a pointer, and got a TensorMap; declare it `const "
                           "__grid_constant__ CUtensorMap`, or pass to_device([map], "
                           "module.dtype('CUtensorMap'))");
    if (!ctype_takes_tensor_map(type))
        return raise_about(place_text(place), PyExc_TypeError,
                           "it is not a CUtensorMap, and got a TensorMap");
    TensorMapObject *map = (TensorMapObject *)value;
    memcpy(packed, map->encoded, sizeof map->encoded);
    BufferObject *now;
    if (as_gpu_array_again(map->foreign, map->buffer->layout.address, &now) < 0)
        return -1;
    int taken = pointer_take_any_layout(targets, offset, &ANY, now ? now : map->buffer, place);
    Py_XDECREF(now);
    return taken < 0 ? -1 : 0;
}

static bool is_declared_integer(const PyArray_Descr *dtype)
{
    return dtype_declaration(dtype).form != FORM_PLAIN;
}

static bool has_stored_pointers(const BufferObject *buffer)
{
    uintptr_t kinds[MAX_HELD_KINDS];
    return is_declared_handle(buffer->dtype) ||
           runtime_held_kinds(buffer->lease->handle, &buffer->layout, kinds);
}

/* Returns `takes_address`, unless the warning raises. */
static int warn_of_guess(BufferObject *target, bool takes_address)
{
    int status = warn_about(
        buffer_subject(target),
        "a GPU array of one integer may stand for its value or its address, and "
        "its %s was stored; write its pointer() for the address, or its to_numpy() for the value",
        takes_address ? "address" : "value");
    return status < 0 ? -1 : takes_address;
}

int takes_address_of(BufferObject *target, const BufferObject *source, bool one_value)
{
    if (!dtype_is_word(target->dtype))
        return dtype_declaration(target->dtype).form == FORM_SPAN &&
               !dtypes_equal(target->dtype, source->dtype);
    bool declared = is_declared_handle(target->dtype), from_words = dtype_is_word(source->dtype);
    if (!one_value && target->layout.ndim)
        return declared && !from_words;
    if (!PyTypeNum_ISINTEGER(source->dtype->type_num) || source->nbytes != source->layout.itemsize)
        return true;
    /* One integer is a value, or an array of length 1. */
    if (declared && (!from_words || source->layout.ndim || is_declared_integer(source->dtype)))
        return true;
    if (from_words && has_stored_pointers(source))
        return false;
    if (!declared && (!source->layout.ndim || is_declared_integer(target->dtype)))
        return false;
    return warn_of_guess(target, !from_words);
}

int pointer_register(PyObject *module)
{
    return PyModule_AddType(module, &PointerType);
}
