/* An argument differs from a value in memory in this: a NumPy array is never a number, and is
 * uploaded for a pointer; and bytes of no known type take any value of their size. */
#include "python/arguments/arguments.h"

#include "python/arguments/convert.h"
#include "python/arguments/host_pointers.h"
#include "python/arguments/stored_pointers.h"
#include "python/errors.h"
#include "python/glue.h"

__attribute__((cold, noinline)) static int refuse_type(Parameter *parameter, PyObject *value)
{
    PyObject *problem = glue_wrong_argument(parameter->kernel, parameter->index, value);
    if (problem)
        raise_about(place_text(&parameter->place), PyExc_TypeError, "%S", problem);
    Py_XDECREF(problem);
    return -1;
}

__attribute__((cold, noinline)) static int refuse_range(Parameter *parameter, PyObject *value)
{
    PyObject *range = scalar_range(&parameter->type.scalar);
    PyObject *shown = range ? glue_show(value) : NULL;
    if (shown)
        raise_about(place_text(&parameter->place), PyExc_OverflowError,
                    "%S is out of its range, %U; pass a value that fits, or widen the parameter",
                    shown, range);
    Py_XDECREF(range);
    Py_XDECREF(shown);
    return -1;
}

/* An enumerator's name, or the bits of an 8-bit float as the struct that it is. */
__attribute__((cold, noinline)) static int pack_named(Parameter *parameter, PyObject *value,
                                                      void *slot)
{
    const CType *type = &parameter->type;
    bool is_struct = PyDict_Check(value) || PyTuple_Check(value) ||
                     (borrowed_dtype(value) && PyDataType_HASFIELDS(borrowed_dtype(value))) ||
                     (PyObject_CheckBuffer(value) && !PyArray_Check(value) &&
                      !PyArray_IsScalar(value, Generic) && !is_buffer(value));
    if (type->members ? !is_struct : !type->enumerators || !PyUnicode_Check(value))
        return refuse_type(parameter, value);
    Targets none;
    targets_init(&none, NULL, NULL);
    int status = convert_argument(type, value, slot, 0, &none, &parameter->place);
    targets_clear(&none);
    return status;
}

__attribute__((always_inline)) static inline int pack_number(Parameter *parameter, PyObject *value,
                                                             void *slot)
{
    ScalarOutcome outcome = scalar_pack(&parameter->type.scalar, value, slot);
    if (likely(outcome == SCALAR_PACKED))
        return 0;
    if (outcome == SCALAR_RAISED)
        return -1;
    return outcome == SCALAR_WRONG_TYPE ? pack_named(parameter, value, slot)
                                        : refuse_range(parameter, value);
}

static bool is_pointer(const CType *type)
{
    return type->kind == CTYPE_POINTER || type->kind == CTYPE_SLICE;
}

/* A Rust slice is never null, even when it is empty. */
static void store_pointer(const CType *type, Span span, void *slot)
{
    uint64_t *words = slot;
    words[0] = span.address;
    if (likely(type->kind != CTYPE_SLICE))
        return;
    words[1] = type->pointee.dtype ? span.nbytes / dtype_size(type->pointee.dtype) : span.nbytes;
    if (span.nbytes == 0)
        words[0] = type->pointee.alignment;
}

static HostPointer host_pointer(Packing *packing, Parameter *parameter, void *slot)
{
    return (HostPointer){&packing->hosts,
                         packing->targets,
                         parameter,
                         &parameter->type,
                         &parameter->place,
                         slot,
                         false};
}

/* 1 if it is packed; 0 if `value` is nothing that a pointer takes. */
__attribute__((always_inline)) static inline int try_pointer(Packing *packing, Parameter *parameter,
                                                             PyObject *value, void *slot)
{
    Span span;
    int taken = pointer_take_argument(packing->targets, parameter->offset, &parameter->type, value,
                                      &parameter->place, &span);
    if (unlikely(taken == 0)) {
        HostPointer pointer = host_pointer(packing, parameter, slot);
        taken = host_pointer_take(&pointer, value, &span);
    }
    if (taken > 0)
        store_pointer(&parameter->type, span, slot);
    return taken;
}

static int pack_by_converter(Packing *packing, Parameter *parameter, PyObject *value)
{
    return convert_argument(&parameter->type, value, packing->block, parameter->offset,
                            packing->targets, &parameter->place);
}

static int pack_bytes(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    const CType *type = &parameter->type;
    int by_name = PyDict_CheckExact(value) ? 1 : goes_by_name(type, value);
    PyObject *bytes = by_name < 0 ? NULL : by_name ? Py_NewRef(Py_None) : glue_value_bytes(value);
    if (!bytes)
        return -1;
    bool has_bytes = PyBytes_Check(bytes);
    bool fits = has_bytes && (size_t)PyBytes_GET_SIZE(bytes) == type->size;
    if (fits)
        memcpy(slot, PyBytes_AS_STRING(bytes), type->size);
    Py_DECREF(bytes);
    if (!fits && type->form != FORM_PLAIN && (!has_bytes || is_structured(value)))
        return pack_by_converter(packing, parameter, value);
    return fits ? 0 : refuse_type(parameter, value);
}

/* What is neither a plain number nor taken as a pointer. */
static int pack_other(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    const CType *type = &parameter->type;
    if (type->span) {
        HostPointer whole = host_pointer(packing, parameter, slot);
        int taken = host_span_take(&whole, value);
        if (taken)
            return taken < 0 ? -1 : 0;
    }
    if (type->kind == CTYPE_STRUCT || type->kind == CTYPE_FUNCTION || is_tensor_map(value))
        return pack_by_converter(packing, parameter, value);
    if (is_pointer(type))
        return refuse_type(parameter, value);
    if (ctype_is_handle(type) || (type->may_be_texture && is_texture(value)))
        return texture_take(packing->targets, parameter->offset, type, value, &parameter->place,
                            slot);
    return type->kind == CTYPE_NUMBER ? pack_number(parameter, value, slot)
                                      : pack_bytes(packing, parameter, value, slot);
}

__attribute__((noinline)) static int pack_with_targets(Packing *packing, Parameter *parameter,
                                                       PyObject *value, void *slot)
{
    size_t earlier = packing->targets->count;
    int status = pack_other(packing, parameter, value, slot);
    if (status < 0 || PyLong_CheckExact(value))
        return status;
    return find_targets_in_value(packing->targets, earlier, &parameter->type, slot,
                                 parameter->offset, &parameter->place);
}

/* Whether it is an array of one such union or struct, and not what that points to. */
static bool is_one_record(const CType *type, PyObject *value)
{
    if (!type->members || !PyArray_Check(value) || PyArray_SIZE((PyArrayObject *)value) != 1)
        return false;
    PyArray_Descr *dtype = borrowed_dtype(value);
    bool has_member = false;
    for (size_t i = 0; dtype_is_struct(dtype) && i < type->members->field_count; i++)
        has_member |=
            PyDict_GetItem(PyDataType_FIELDS(dtype), type->members->fields[i].name) != NULL;
    return has_member || dtypes_equal(dtype, type->dtype);
}

/* An image with no types does not tell a pointer from a number of its size, and nor does a union.
 */
__attribute__((noinline)) static int try_word(Packing *packing, Parameter *parameter,
                                              PyObject *value, void *slot)
{
    const CType *type = &parameter->type;
    if (!type->may_be_pointer || PyLong_Check(value) || PyArray_IsScalar(value, Generic) ||
        (type->may_be_texture && is_texture(value)) || is_one_record(type, value))
        return 0;
    int taken = try_pointer(packing, parameter, value, slot);
    if (taken <= 0 || !type->warns_of_address || value == Py_None)
        return taken;
    return warn_about(place_text(&parameter->place),
                      "it has no pointer, and gets the address of an array and not its value; "
                      "pass an element, or a dict") < 0
               ? -1
               : 1;
}

static int pack_argument(Packing *packing, Parameter *parameter, PyObject *value, void *slot)
{
    const CType *type = &parameter->type;
    if (type->kind == CTYPE_NUMBER && likely(!type->may_be_texture))
        return pack_number(parameter, value, slot);
    int packed = likely(is_pointer(type)) ? try_pointer(packing, parameter, value, slot)
                                          : try_word(packing, parameter, value, slot);
    return likely(packed > 0) ? 0
           : packed < 0       ? -1
                              : pack_with_targets(packing, parameter, value, slot);
}

__attribute__((noinline)) static void note_bare_addresses(const Packing *packing,
                                                          PyObject *const *values)
{
    for (Py_ssize_t i = 0; i < Py_SIZE(packing->plan); i++)
        if (is_wide_integer(&packing->plan->parameters[i].type) && !is_own_pointer(values[i]))
            packing->targets->has_bare_address |=
                looks_like_address(*(uint64_t *)packing->slots[i]);
}

int pack_arguments(Packing *packing, PyObject *const *values)
{
    Plan *plan = packing->plan;
    void **slot = packing->slots;
    Parameter *end = plan->parameters + Py_SIZE(plan);
    PyObject *const *value = values;
    for (Parameter *parameter = plan->parameters; parameter < end; parameter++)
        if (pack_argument(packing, parameter, *value++,
                          *slot++ = packing->block + parameter->offset) < 0)
            return -1;
    if (unlikely(plan->has_wide_integers))
        note_bare_addresses(packing, values);
    if (unlikely(plan->has_structs) &&
        targets_check_reach(packing->targets, packing->targets->device) < 0)
        return -1;
    return unlikely(packing->hosts)
               ? host_arguments_check(packing->hosts, plan, values, packing->targets)
               : 0;
}
