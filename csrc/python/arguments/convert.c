#include "python/arguments/convert.h"

#include "python/arguments/arrays.h"
#include "python/arguments/dtypes.h"
#include "python/arguments/nesting.h"
#include "python/arguments/records.h"
#include "python/arguments/small_arrays.h"
#include "python/arguments/spans.h"
#include "python/arguments/uploads.h"
#include "python/glue.h"

enum { MAX_AXES = 32, MAX_DEPTH = 200, STACK_FIELDS = 32, BYTES_BETWEEN_SIGNALS = 4096 };

/* A value's shape is known only once it is written, so the bytes move to `memory` if it turns out
 * larger than the room that the caller gave. Positions are therefore offsets. */
typedef struct {
    char *bytes;
    size_t capacity;
    PyArrayObject *memory;
    Targets *targets;
    int depth;
    size_t unchecked_bytes; /* stored since the last look at the signals */
    bool is_argument;       /* so nobody will look at its padding */
    /* The first of a list of numbers that is out of range. It is refused at the end, since a later
     * one of the wrong kind goes first: on that, to_device() falls back to astype(). */
    PyObject *out_of_range;
    const CType *out_of_range_type;
} Output;

/* Where one value goes. */
typedef struct {
    const CType *type;
    size_t offset;
    const Place *place;
    int tuple_axes; /* in an array field, so many levels of tuples are axes and not structs */
    bool is_single; /* there is no room for an axis */
} Slot;

/* Each of the functions that take a shape gives it the value's, and is given it with no axes. */
static int convert(Output *out, const Slot *slot, PyObject *value, Shape *shape);

__attribute__((noinline)) static int grow(Output *out, size_t needed)
{
    npy_intp capacity = (npy_intp)Py_MAX(needed, 2 * out->capacity);
    PyArrayObject *memory = (PyArrayObject *)PyArray_SimpleNew(1, &capacity, NPY_UBYTE);
    if (!memory)
        return -1;
    out->bytes = memcpy(PyArray_DATA(memory), out->bytes, out->capacity);
    out->capacity = (size_t)capacity;
    Py_XSETREF(out->memory, memory);
    return 0;
}

static int reserve(Output *out, size_t offset, size_t count, size_t size)
{
    size_t nbytes;
    if (__builtin_mul_overflow(count, size, &nbytes) || nbytes > PY_SSIZE_T_MAX / 2) {
        PyErr_NoMemory();
        return -1;
    }
    return offset + nbytes <= out->capacity ? 0 : grow(out, offset + nbytes);
}

static size_t count_of(const Shape *shape)
{
    return layout_count(&(Layout){.ndim = shape->ndim, .shape = shape->lengths});
}

static int refuse_depth(const Place *place)
{
    while (place->outer)
        place = place->outer;
    return refuse_at(place, PyExc_ValueError,
                     "got a value that is nested too deeply or contains itself");
}

/* Single values */

static int store_number(Output *out, const Slot *slot, PyObject *number)
{
    const CType *type = slot->type;
    ScalarOutcome outcome = scalar_pack(&type->scalar, number, out->bytes + slot->offset);
    if (outcome == SCALAR_PACKED || outcome == SCALAR_RAISED)
        return outcome == SCALAR_PACKED ? 0 : -1;
    if (outcome == SCALAR_WRONG_TYPE) {
        if (!PyArray_IsScalar(number, Generic))
            Py_CLEAR(out->out_of_range);
        return glue_refused(glue_refuse_number(place_text(slot->place), type->dtype, number));
    }
    if (slot->place->outer || slot->is_single)
        return glue_refused(glue_refuse_range(place_text(slot->place), type->dtype, number));
    if (!out->out_of_range) {
        out->out_of_range = Py_NewRef(number);
        out->out_of_range_type = type;
    }
    return 0;
}

static int store_enumerator(Output *out, const Slot *slot, PyObject *name)
{
    PyObject *value = PyObject_GetItem(slot->type->enumerators, name);
    if (!value) {
        PyErr_Clear();
        return glue_refused(
            glue_refuse_enumerator(place_text(slot->place), slot->type->dtype, name));
    }
    int status = store_number(out, slot, value);
    Py_DECREF(value);
    return status;
}

/* 1 if it is stored; 0 if `value` is no GPU array. */
static int store_pointer(Output *out, const Slot *slot, PyObject *value)
{
    Span span;
    int taken = pointer_take(out->targets, slot->offset, slot->type, value, slot->place, &span);
    if (taken <= 0)
        return taken;
    memcpy(out->bytes + slot->offset, &span.address, sizeof span.address);
    bool is_integer = slot->type->kind == CTYPE_NUMBER;
    return is_integer && warn_of_address(out->targets, slot->type, value, slot->place) < 0 ? -1 : 1;
}

static int store_handle(Output *out, const Slot *slot, PyObject *value)
{
    const CType *type = slot->type;
    if (value == Py_None) {
        memset(out->bytes + slot->offset, 0, type->size);
        return 0;
    }
    if (PyLong_Check(value))
        return glue_refused(glue_refuse_number(place_text(slot->place), type->dtype, value));
    if (type->may_be_texture ? is_texture(value) : type->kind != CTYPE_POINTER)
        return texture_take(out->targets, slot->offset, type, value, slot->place,
                            out->bytes + slot->offset);
    int taken = store_pointer(out, slot, value);
    if (taken)
        return taken < 0 ? -1 : 0;
    return refuse_at(slot->place, PyExc_TypeError,
                     "holds a pointer, but got %s; pass a GPU array (see to_device) or None",
                     type_name(value));
}

static bool is_bytes(PyObject *value)
{
    return PyBytes_Check(value) || PyByteArray_Check(value);
}

/* Takes `text` over; passes NULL on. */
static int store_text(Output *out, const Slot *slot, PyArrayObject *text)
{
    int status = text ? upload_target(out->targets, slot->offset, PyArray_DATA(text),
                                      (size_t)PyArray_NBYTES(text), NULL, out->bytes + slot->offset)
                      : -1;
    Py_XDECREF(text);
    return status;
}

static int store_opaque(Output *out, const Slot *slot, PyObject *value)
{
    PyObject *bytes = PyBytes_FromObject(value);
    if (!bytes)
        return -1;
    size_t size = (size_t)PyBytes_GET_SIZE(bytes);
    if (size == slot->type->size)
        memcpy(out->bytes + slot->offset, PyBytes_AS_STRING(bytes), size);
    Py_DECREF(bytes);
    if (size == slot->type->size)
        return 0;
    if (slot->type->kind == CTYPE_STRUCT)
        return refuse_at(
            slot->place, PyExc_TypeError,
            "holds a struct of %zu bytes, but got %zu; pass as many, with its padding, "
            "or a dict",
            slot->type->size, size);
    return refuse_at(slot->place, PyExc_ValueError,
                     "holds %zu opaque bytes, but got %zu; pass as many", slot->type->size, size);
}

/* Arrays */

/* 1 if it is stored, and 0 if it is left to NumPy. */
__attribute__((noinline)) static int store_small_array(Output *out, const Slot *slot,
                                                       PyArrayObject *array, Shape *shape)
{
    SmallArray small;
    if (wait_for_array(array) < 0)
        return -1;
    if (!small_array_take(&small, slot->type, array))
        return 0;
    if (reserve(out, slot->offset, layout_count(&small.layout), small.element->size) < 0)
        return -1;
    if (!small_array_pack(&small, out->bytes + slot->offset))
        return 0;
    for (; shape->ndim < small.value_axes; shape->ndim++)
        shape->lengths[shape->ndim] = small.layout.shape[shape->ndim];
    return 1;
}

/* Takes `made` over; passes NULL on. */
static int store_array(Output *out, const Slot *slot, PyObject *made, Shape *shape)
{
    PyArrayObject *given = (PyArrayObject *)made, *array = NULL;
    int stored =
        given && PyArray_CheckExact(given) ? store_small_array(out, slot, given, shape) : 0;
    if (stored) {
        Py_DECREF(given);
        return stored < 0 ? -1 : 0;
    }
    /* A view is ours alone, so no other thread can reshape it halfway. */
    if (given && PyArray_CheckExact(given) && !PyDataType_REFCHK(PyArray_DESCR(given)))
        array = (PyArrayObject *)PyArray_View(given, NULL, NULL);
    else if (given)
        array = glue_plain_array(given, place_text(slot->place));
    Py_XDECREF(given);
    int ndim =
        array && wait_for_array(array) == 0 ? array_value_axes(slot->type, array, slot->place) : -1;
    for (; shape->ndim < ndim; shape->ndim++)
        shape->lengths[shape->ndim] = PyArray_DIM(array, shape->ndim);
    int status = ndim < 0 ? -1 : reserve(out, slot->offset, count_of(shape), slot->type->size);
    if (status == 0)
        status = array_pack(slot->type, array, ndim, out->bytes + slot->offset, slot->place);
    Py_XDECREF(array);
    return status;
}

/* Whether it was a structured scalar whose bytes are just what is needed. */
static bool copy_record(Output *out, const Slot *slot, PyObject *value)
{
    const CType *type = slot->type;
    if (!PyArray_IsScalar(value, Void))
        return false;
    PyVoidScalarObject *record = (PyVoidScalarObject *)value;
    PyArray_Descr *dtype = (PyArray_Descr *)record->descr;
    if (!ctype_has_accepted(type, dtype)) {
        if (!dtypes_equal(dtype, type->dtype))
            return false;
        if (out->is_argument) /* any other type is shared by all that have its dtype */
            ctype_accept(type, dtype);
    }
    if (out->is_argument)
        memcpy(out->bytes + slot->offset, record->obval, type->size);
    else
        copy_values(type, record->obval, 1, out->bytes + slot->offset);
    return true;
}

/* Structs */

/* `char name[8]`, which has zeros after the text. */
static int store_characters(Output *out, size_t offset, const CType *type, PyObject *value,
                            const Place *place)
{
    PyObject *text = PyBytes_FromObject(value);
    if (!text)
        return -1;
    size_t length = (size_t)PyBytes_GET_SIZE(text);
    bool fits = length == type->size ||
                (length < type->size && dtype_declaration(type->dtype).form == FORM_TEXT);
    if (fits)
        memcpy(memset(out->bytes + offset, 0, type->size), PyBytes_AS_STRING(text), length);
    Py_DECREF(text);
    return fits ? 0
                : refuse_at(place, PyExc_ValueError, "holds %zu characters, but got %zu bytes",
                            type->size, length);
}

static bool holds_characters(const CType *type)
{
    return type->element && dtype_is_character(type->element->dtype);
}

/* `place` is the field's. */
static int store_at(Output *out, size_t offset, const CType *type, PyObject *value,
                    const Place *place)
{
    if (holds_characters(type) && is_bytes(value))
        return store_characters(out, offset, type, value, place);
    Slot slot = {type->element ? type->element : type, offset, place, type->ndim, !type->ndim};
    Shape shape;
    shape.ndim = 0;
    int status = convert(out, &slot, value, &shape);
    if (status < 0 || (!shape.ndim && !type->ndim))
        return status;
    return check_field_shape(type, shape.lengths, shape.ndim, place);
}

/* Its bits in `packed` are zero. */
static int store_bit_field(unsigned char *packed, const Field *field, PyObject *value,
                           const Place *place)
{
    uint64_t word = 0;
    Output own = {.bytes = (char *)&word, .capacity = sizeof word, .depth = 1};
    int status = store_at(&own, 0, &field->type, value, place);
    Py_XDECREF(own.memory);
    if (status < 0)
        return -1;
    bool is_signed = field->type.scalar.lowest < 0;
    uint64_t mask = ~0ULL >> (64 - field->bits), bias = is_signed ? mask / 2 + 1 : 0;
    if (((word + bias) & ~0ULL >> (64 - 8 * field->type.size)) > mask)
        return refuse_at(place, PyExc_OverflowError,
                         "has %u bits, for %lld to %llu, but got %R; pass a value that fits, or "
                         "widen the field",
                         field->bits, (long long)(0 - bias), (unsigned long long)(mask - bias),
                         value);
    for (unsigned bit = 0; bit < field->bits; bit++)
        packed[(field->shift + bit) / 8] |= (word >> bit & 1) << (field->shift + bit) % 8;
    return 0;
}

__attribute__((noinline)) static int store_field(Output *out, const Slot *outer, const Field *field,
                                                 PyObject *value)
{
    Place place = {.outer = outer->place, .field = field->name};
    size_t offset = outer->offset + field->offset;
    return field->bits ? store_bit_field((unsigned char *)out->bytes + offset, field, value, &place)
                       : store_at(out, offset, &field->type, value, &place);
}

/* Of a std::array, whose one field is private and so stays out of messages. */
static int store_elements(Output *out, const Slot *slot, PyObject *value)
{
    const Field *field = &slot->type->fields[0];
    return store_at(out, slot->offset + field->offset, &field->type, value, slot->place);
}

/* `record` is the slot's type, or its members. There is a value for each of its fields. */
static int store_fields(Output *out, const Slot *slot, const CType *record, PyObject *const *values)
{
    if (record->has_padding)
        memset(out->bytes + slot->offset, 0, record->size);
    for (size_t i = 0; i < record->field_count; i++) {
        const Field *field = &record->fields[i];
        bool is_stored = field->type.kind == CTYPE_NUMBER && !field->bits &&
                         scalar_pack_usual(&field->type.scalar, values[i],
                                           out->bytes + slot->offset + field->offset);
        if (!is_stored && store_field(out, slot, field, values[i]) < 0)
            return -1;
    }
    return 0;
}

static int store_by_position(Output *out, const Slot *slot, const CType *record, PyObject *tuple)
{
    if ((size_t)PyTuple_GET_SIZE(tuple) != record->field_count)
        return glue_refused(
            glue_refuse_count(place_text(slot->place), record->names, PyTuple_GET_SIZE(tuple)));
    return store_fields(out, slot, record, PySequence_Fast_ITEMS(tuple));
}

/* 1 if `*value` is found, as a new reference. */
static int look_up(PyObject *dict, PyObject *name, PyObject **value)
{
#if PY_VERSION_HEX >= 0x030D0000
    return PyDict_GetItemRef(dict, name, value);
#else
    *value = Py_XNewRef(PyDict_GetItemWithError(dict, name));
    return *value ? 1 : PyErr_Occurred() ? -1 : 0;
#endif
}

/* Most dicts are in the order of the fields. Returns how many values it took, as new references. */
static size_t take_in_order(PyObject *dict, const CType *record, PyObject **values)
{
    size_t found = 0;
    Py_ssize_t position = 0;
    PyObject *key, *value;
    BEGIN_READING(dict);
    while (found < record->field_count && PyDict_Next(dict, &position, &key, &value) &&
           key == record->fields[found].name)
        values[found++] = Py_NewRef(value);
    END_READING();
    return found;
}

/* These two return 1 if they stored it, and 0 if the dict's keys are not just those needed. */

static int store_every_field(Output *out, const Slot *slot, const CType *record, PyObject *dict)
{
    size_t count = record->field_count;
    if ((size_t)PyDict_GET_SIZE(dict) != count)
        return 0;
    PyObject *on_stack[STACK_FIELDS];
    PyObject **values = count <= STACK_FIELDS ? on_stack : PyMem_New(PyObject *, count);
    if (!values) {
        PyErr_NoMemory();
        return -1;
    }
    int stored = 1;
    size_t found = take_in_order(dict, record, values);
    while (found < count &&
           (stored = look_up(dict, record->fields[found].name, &values[found])) > 0)
        found++;
    if (stored > 0 && store_fields(out, slot, record, values) < 0)
        stored = -1;
    for (size_t i = 0; i < found; i++)
        Py_DECREF(values[i]);
    if (values != on_stack)
        PyMem_Free((void *)values);
    return stored;
}

static int store_one_field(Output *out, const Slot *slot, const CType *record, PyObject *dict)
{
    int stored = 0;
    memset(out->bytes + slot->offset, 0, record->size);
    for (size_t i = 0; !stored && PyDict_Size(dict) == 1 && i < record->field_count; i++) {
        PyObject *value = NULL;
        stored = look_up(dict, record->fields[i].name, &value);
        if (stored > 0 && store_field(out, slot, &record->fields[i], value) < 0)
            stored = -1;
        Py_XDECREF(value);
    }
    return stored;
}

static int store_by_name(Output *out, const Slot *slot, PyObject *dict)
{
    const CType *type = slot->type, *record = type->kind == CTYPE_STRUCT ? type : type->members;
    int (*store)(Output *, const Slot *, const CType *, PyObject *) =
        type->form == FORM_UNION ? store_one_field : store_every_field;
    int stored = store(out, slot, record, dict);
    if (stored == 0) { /* It may name the members of anonymous unions. */
        PyObject *grouped = glue_grouped_members(place_text(slot->place), type->dtype, dict);
        stored = grouped ? store(out, slot, record, grouped) : -1;
        Py_XDECREF(grouped);
    }
    if (stored == 0)
        return glue_refused(glue_refuse_names(place_text(slot->place), type->dtype, dict));
    return stored < 0 ? -1 : 0;
}

/* Sequences */

static int refuse_ragged(const Place *place, const Shape *first, const Shape *other)
{
    PyObject *one = shape_tuple(first->lengths, first->ndim);
    PyObject *another = one ? shape_tuple(other->lengths, other->ndim) : NULL;
    if (another)
        refuse_at(place, PyExc_ValueError,
                  "got a ragged sequence, with items of shapes %R and %R; give them all one shape",
                  one, another);
    Py_XDECREF(another);
    Py_XDECREF(one);
    return -1;
}

static bool same_shape(const Shape *a, const Shape *b)
{
    bool same = a->ndim == b->ndim;
    for (int axis = 0; same && axis < a->ndim; axis++)
        same = a->lengths[axis] == b->lengths[axis];
    return same;
}

/* `slot` is that of the first item. */
static int store_axis(Output *out, Slot slot, PyObject *items, Shape *shape)
{
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    if (count && convert(out, &slot, PyTuple_GET_ITEM(items, 0), shape) < 0)
        return -1;
    if (shape->ndim >= MAX_AXES)
        return refuse_depth(slot.place);
    size_t step = count_of(shape) * slot.type->size;
    if (reserve(out, slot.offset, (size_t)count, step) < 0)
        return -1;
    for (Py_ssize_t i = 1; i < count; i++) {
        Shape other;
        other.ndim = 0;
        slot.offset += step;
        if ((out->unchecked_bytes += step + 1) > BYTES_BETWEEN_SIGNALS) {
            out->unchecked_bytes = 0;
            if (PyErr_CheckSignals() < 0)
                return -1;
        }
        if (convert(out, &slot, PyTuple_GET_ITEM(items, i), &other) < 0)
            return -1;
        if (!same_shape(shape, &other))
            return refuse_ragged(slot.place, shape, &other);
    }
    if (shape->ndim++)
        memmove(shape->lengths + 1, shape->lengths,
                (size_t)(shape->ndim - 1) * sizeof *shape->lengths);
    shape->lengths[0] = count;
    return 0;
}

static int store_table(Output *out, const Slot *slot, PyObject *items)
{
    const CType *entry = slot->type->pointee.element;
    Targets held;
    targets_init(&held, NULL, NULL);
    Output table = {.bytes = (char *)&(uint64_t){0}, .targets = &held, .depth = out->depth};
    size_t count = (size_t)PyTuple_GET_SIZE(items);
    int status = reserve(&table, 0, count, entry->size);
    for (size_t i = 0; status == 0 && i < count; i++)
        status = store_at(&table, i * entry->size, entry, PyTuple_GET_ITEM(items, i),
                          &(Place){.outer = slot->place, .item = (Py_ssize_t)i});
    if (status == 0)
        status = upload_target(out->targets, slot->offset, table.bytes, count * entry->size, &held,
                               out->bytes + slot->offset);
    Py_XDECREF(table.memory);
    targets_clear(&held);
    return status;
}

/* Where no package has a dtype for bfloat16, item() gives a field's bits in a tuple. */
static bool store_bits(Output *out, const Slot *slot, PyObject *items)
{
    const CType *type = slot->type;
    Scalar bits = scalar_of_either_sign(sizeof(uint16_t));
    return type->kind == CTYPE_NUMBER && type->scalar.kind == SCALAR_BFLOAT16 &&
           PyDataType_HASFIELDS(type->dtype) && PyTuple_GET_SIZE(items) == 1 &&
           PyLong_CheckExact(PyTuple_GET_ITEM(items, 0)) &&
           scalar_pack(&bits, PyTuple_GET_ITEM(items, 0), out->bytes + slot->offset) ==
               SCALAR_PACKED;
}

static int store_items(Output *out, const Slot *slot, PyObject *value, PyObject *items,
                       Shape *shape)
{
    const CType *type = slot->type;
    if (slot->is_single && slot->place->outer && PyTuple_Check(value) &&
        store_bits(out, slot, items))
        return 0;
    bool is_field_axis =
        slot->tuple_axes && (PyTuple_CheckExact(value) || PyList_CheckExact(value));
    switch (read_sequence(type, value, items, slot->is_single, is_field_axis)) {
    case READ_AS_FIELDS:
        return store_by_position(out, slot, type, items);
    case READ_AS_MEMBERS:
        return store_by_position(out, slot, type->members, items);
    case READ_AS_ELEMENTS:
        return store_elements(out, slot, items);
    case READ_AS_TABLE:
        return store_table(out, slot, items);
    default:
        return store_axis(out,
                          (Slot){type, slot->offset, slot->place,
                                 is_field_axis ? slot->tuple_axes - 1 : 0, false},
                          items, shape);
    }
}

/* For a list or a tuple: 1 if it was a row of usual numbers, or the lanes of a vector, and is
 * stored; 0 if not. */
static int store_row(Output *out, const Slot *slot, PyObject *row, Shape *shape)
{
    const CType *type = slot->type, *element = type->is_vector ? &type->fields[0].type : type;
    Py_ssize_t count = PySequence_Fast_GET_SIZE(row);
    bool stored;
    /* One item may be the bits of a narrow float, as the struct that it is. */
    if (element->kind != CTYPE_NUMBER || !count ||
        (count == 1 && element->scalar.rank == RANK_REAL && element->size < sizeof(float)) ||
        (type->is_vector && (type->has_padding || (size_t)count != type->field_count)))
        return 0;
    if (reserve(out, slot->offset, (size_t)count, element->size) < 0)
        return -1;
    BEGIN_READING(row);
    stored =
        Py_SIZE(row) == count && scalar_pack_items(&element->scalar, PySequence_Fast_ITEMS(row),
                                                   (size_t)count, out->bytes + slot->offset);
    END_READING();
    if (stored && !type->is_vector)
        shape->lengths[shape->ndim++] = count;
    return stored;
}

/* A tuple, a list or a range. Where Python code can run, it is read from a tuple, which nothing can
 * change meanwhile. */
static int store_sequence(Output *out, const Slot *slot, PyObject *value, Shape *shape)
{
    int stored = PyList_CheckExact(value) || PyTuple_CheckExact(value)
                     ? store_row(out, slot, value, shape)
                     : 0;
    if (stored)
        return stored < 0 ? -1 : 0;
    PyObject *items = PySequence_Tuple(value);
    int status = items ? store_items(out, slot, value, items, shape) : -1;
    Py_XDECREF(items);
    return status;
}

/* Any value */

/* The Python side says what it stands for, or refuses it. */
static int store_other(Output *out, const Slot *slot, PyObject *value, Shape *shape)
{
    const CType *type = slot->type;
    PyObject *plain = NULL;
    if (type->field_count && type->form == FORM_PLAIN && record_as_dict(value, &plain) < 0)
        return -1;
    if (!plain)
        plain = glue_plain_value(value, type->dtype, ctype_is_handle(type), type->may_be_pointer,
                                 place_text(slot->place));
    if (!plain || PyArray_Check(plain))
        return store_array(out, slot, plain, shape);
    Slot inner = {type, slot->offset, slot->place, 0, slot->is_single};
    bool is_axis = PyList_Check(plain) && type->is_vector; /* and never its lanes */
    if (is_axis)
        Py_SETREF(plain, PyList_AsTuple(plain));
    int status = !plain             ? -1
                 : is_axis          ? store_axis(out, inner, plain, shape)
                 : plain == Py_None ? store_handle(out, slot, value)
                                    : convert(out, &inner, plain, shape);
    Py_XDECREF(plain);
    return status;
}

/* 1 if it is stored; 0 if `value` is nothing that a pointer, a texture, a span or a tensor map
 * points to. */
static int store_reference(Output *out, const Slot *slot, PyObject *value)
{
    const CType *type = slot->type;
    if (is_tensor_map(value))
        return tensor_map_take(out->targets, slot->offset, type, value, slot->place,
                               out->bytes + slot->offset) < 0
                   ? -1
                   : 1;
    if (type->span)
        return span_take(out->targets, slot->offset, type, value, slot->place,
                         out->bytes + slot->offset);
    if (!ctype_is_handle(type) && !type->may_be_pointer)
        return 0;
    if (value == Py_None ||
        (type->kind != CTYPE_FUNCTION && (is_own_pointer(value) || is_texture(value))))
        return store_handle(out, slot, value) < 0 ? -1 : 1;
    if (is_bytes(value) && points_to_text(type))
        return store_text(out, slot, terminated_text(value)) < 0 ? -1 : 1;
    return type->kind == CTYPE_POINTER ? store_pointer(out, slot, value) : 0;
}

static int store_object(Output *out, const Slot *slot, PyObject *value, Shape *shape)
{
    const CType *type = slot->type;
    bool is_struct = type->kind == CTYPE_STRUCT, has_names = is_struct || type->members;
    /* Another kind of tuple may have names. */
    if (is_sequence(value) && (!has_names || !PyTuple_Check(value) || PyTuple_CheckExact(value)))
        return store_sequence(out, slot, value, shape);
    if (has_names && PyDict_CheckExact(value))
        return store_by_name(out, slot, value);
    if (PyArray_CheckExact(value) && (type->kind == CTYPE_NUMBER || (is_struct && !type->span)))
        return store_array(out, slot, Py_NewRef(value), shape);
    if (is_struct && copy_record(out, slot, value))
        return 0;
    int taken = store_reference(out, slot, value);
    if (taken)
        return taken < 0 ? -1 : 0;
    if (type->enumerators && PyUnicode_Check(value))
        return store_enumerator(out, slot, value);
    if (type->form == FORM_ARRAY && holds_characters(&type->fields[0].type) && is_bytes(value))
        return store_elements(out, slot, value);
    if (is_bytes(value) ? is_struct || type->kind == CTYPE_OPAQUE
                        : type->kind == CTYPE_OPAQUE && PyMemoryView_Check(value))
        return store_opaque(out, slot, value);
    /* A pointer that was read is of a subclass, which knows its type. */
    bool was_read = PyArray_IsScalar(value, UInt64) && !Py_IS_TYPE(value, &PyUInt64ArrType_Type);
    if (type->kind == CTYPE_FUNCTION || (was_read && ctype_is_handle(type)) ||
        (type->kind == CTYPE_OPAQUE && type->members && is_structured(value)))
        return store_other(out, slot, value, shape);
    if (PyArray_Check(value))
        return store_array(out, slot, Py_NewRef(value), shape);
    if (PyArray_IsScalar(value, Generic) && !is_bytes(value))
        return store_array(out, slot, PyArray_FromScalar(value, NULL), shape);
    return store_other(out, slot, value, shape);
}

/* On its own, a NumPy integer is an array of integers, which bool does not take. */
static bool is_taken_by_value(const Output *out, const CType *type, PyObject *value)
{
    return type->kind == CTYPE_NUMBER && !PyList_CheckExact(value) && !PyTuple_CheckExact(value) &&
           !PyArray_CheckExact(value) && is_plain_number(value) &&
           (out->depth || type->scalar.rank != RANK_BOOL || !PyArray_IsScalar(value, Integer));
}

static int convert(Output *out, const Slot *slot, PyObject *value, Shape *shape)
{
    if (reserve(out, slot->offset, 1, slot->type->size) < 0)
        return -1;
    if (is_taken_by_value(out, slot->type, value))
        return store_number(out, slot, value);
    if (out->depth == MAX_DEPTH)
        return refuse_depth(slot->place);
    out->depth++;
    int status = store_object(out, slot, value, shape);
    out->depth--;
    return status;
}

static bool raised_misfit(void)
{
    return PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_ValueError);
}

/* A tuple that failed as one struct may be a sequence of them. If it is neither, the error is the
 * one for what it looks like most. */
static int retry_as_records(Output *out, const Slot *slot, PyObject *tuple, Shape *shape)
{
    PyObject *class, *error, *traceback;
    PyErr_Fetch(&class, &error, &traceback);
    PyObject *reading = glue_tuple_reading(tuple, slot->type->dtype);
    int may_be_records = 0, looks_like_one = 0;
    int status = reading && PyArg_Parse(reading, "(pp)", &may_be_records, &looks_like_one) ? 0 : -1;
    Py_XDECREF(reading);
    if (status == 0 && may_be_records)
        status =
            store_axis(out, (Slot){slot->type, slot->offset, slot->place, 0, false}, tuple, shape);
    if (status == 0 ? !may_be_records : looks_like_one && raised_misfit()) {
        PyErr_Restore(class, error, traceback);
        return -1;
    }
    Py_XDECREF(class);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return status;
}

static int convert_whole(Output *out, const Slot *slot, PyObject *value, Shape *shape)
{
    size_t earlier_targets = out->targets->count;
    shape->ndim = 0;
    int status = convert(out, slot, value, shape);
    if (status < 0 && slot->type->kind == CTYPE_STRUCT && PyTuple_CheckExact(value) &&
        raised_misfit()) {
        targets_truncate(out->targets, earlier_targets);
        status = retry_as_records(out, slot, value, shape);
    }
    if (out->out_of_range && (status == 0 || PyErr_ExceptionMatches(PyExc_TypeError))) {
        PyErr_Clear();
        status = glue_refused(glue_refuse_range(place_text(slot->place),
                                                out->out_of_range_type->dtype, out->out_of_range));
    }
    Py_XDECREF(out->out_of_range);
    return status;
}

int convert_values(Converted *converted, PyArray_Descr *dtype, PyObject *value, const Place *place)
{
    const Described *described = converted->described = describe_dtype(dtype);
    if (!described)
        return -1;
    const CType *type = &described->type;
    Shape *shape = &converted->shape;
    Output out = {.bytes = converted->first_bytes,
                  .capacity = sizeof converted->first_bytes,
                  .targets = &converted->targets};
    int status = convert_whole(&out, &(Slot){type, 0, place, 0, false}, value, shape);
    converted->memory = out.memory;
    if (status == 0) {
        set_contiguous_strides(converted->strides, shape->lengths, shape->ndim, type->size);
        converted->layout = (Layout){(uintptr_t)out.bytes, type->size, shape->ndim, shape->lengths,
                                     converted->strides};
    }
    return status;
}

void converted_init(Converted *converted)
{
    targets_init(&converted->targets, NULL, NULL);
    converted->memory = NULL;
    converted->described = NULL;
}

void converted_clear(Converted *converted)
{
    targets_clear(&converted->targets);
    Py_XDECREF(converted->memory);
    Py_XDECREF(converted->described);
}

int goes_by_name(const CType *type, PyObject *value)
{
    PyObject *answer = type->members ? glue_goes_by_name(value, type->dtype) : Py_NewRef(Py_False);
    int by_name = answer ? answer == Py_True : -1;
    Py_XDECREF(answer);
    return by_name;
}

int convert_argument(const CType *type, PyObject *value, void *block, size_t offset,
                     Targets *targets, const Place *place)
{
    Shape shape;
    Output out = {
        .bytes = block, .capacity = offset + type->size, .targets = targets, .is_argument = true};
    Slot slot = {type, offset, place, 0, true};
    if (type->kind == CTYPE_STRUCT && copy_record(&out, &slot, value))
        return 0;
    int status = convert_whole(&out, &slot, value, &shape);
    if (status == 0 && shape.ndim && !(PyArray_Check(value) && count_of(&shape) == 1)) {
        PyObject *came = shape_tuple(shape.lengths, shape.ndim);
        status = came ? refuse_at(place, PyExc_TypeError,
                                  "takes one value, but got an array of shape %R; pass "
                                  "one element, or make the parameter a pointer",
                                  came)
                      : -1;
        Py_XDECREF(came);
    }
    if (status == 0 && out.memory)
        memcpy((char *)block + offset, out.bytes + offset, type->size);
    Py_XDECREF(out.memory);
    return status;
}
