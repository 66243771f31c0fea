#include "python/arguments/convert.h"

#include "python/arguments/arrays.h"
#include "python/arguments/dtypes.h"
#include "python/glue.h"

enum { MAX_AXES = 32, MAX_DEPTH = 200 };

/* A value's shape is known only once it is written, so the bytes move to `memory` if it turns out
 * larger than the room that the caller gave. Positions are therefore offsets. */
typedef struct {
    char *bytes;
    size_t capacity;
    PyArrayObject *memory;
    Targets *targets;
    int depth;
    bool copies_padding; /* nobody will look at it */
    /* The first of a list of numbers that is out of range. It is refused at the end, since a later
     * one of the wrong kind goes first: on that, to_device() falls back to astype(). */
    PyObject *out_of_range;
} Output;

/* Where one value goes. */
typedef struct {
    const CType *type;
    size_t offset;
    const Place *place;
    int tuple_axes; /* in an array field, so many levels of tuples are axes and not structs */
} Slot;

/* Each of the functions that take a shape gives it the value's, and is given it with no axes. */
static int convert(Output *out, const Slot *slot, PyObject *value, Shape *shape);

static int grow(Output *out, size_t needed)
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
    if (slot->place->outer)
        return glue_refused(glue_refuse_range(place_text(slot->place), type->dtype, number));
    if (!out->out_of_range)
        out->out_of_range = Py_NewRef(number);
    return 0;
}

/* 1 if it is stored; 0 if `value` is no GPU array. */
static int store_pointer(Output *out, const Slot *slot, PyObject *value)
{
    Span span;
    int taken = pointer_take(out->targets, slot->offset, slot->type, value, slot->place, &span);
    if (taken > 0)
        memcpy(out->bytes + slot->offset, &span.address, sizeof span.address);
    return taken;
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
    return refuse_at(slot->place, PyExc_ValueError,
                     "holds %zu opaque bytes, but got %zu; pass as many", slot->type->size, size);
}

/* Arrays */

/* Takes `made` over; passes NULL on. */
static int store_array(Output *out, const Slot *slot, PyObject *made, Shape *shape)
{
    PyArrayObject *given = (PyArrayObject *)made, *array = NULL;
    /* A view is ours alone, so no other thread can reshape it halfway. */
    if (given && PyArray_CheckExact(given) && !PyDataType_REFCHK(PyArray_DESCR(given)))
        array = (PyArrayObject *)PyArray_View(given, NULL, NULL);
    else if (given)
        array = glue_plain_array(given, place_text(slot->place));
    Py_XDECREF(given);
    int ndim = array ? array_value_axes(slot->type, array, slot->place) : -1;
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
    if (!PyArray_IsScalar(value, Void) || (type->has_padding && !out->copies_padding))
        return false;
    PyVoidScalarObject *record = (PyVoidScalarObject *)value;
    PyArray_Descr *dtype = (PyArray_Descr *)record->descr;
    if (!ctype_has_accepted(type, dtype)) {
        if (!dtypes_equal(dtype, type->dtype))
            return false;
        ctype_accept(type, dtype);
    }
    memcpy(out->bytes + slot->offset, record->obval, type->size);
    return true;
}

/* Structs */

static int store_field(Output *out, const Slot *outer, const Field *field, PyObject *value)
{
    const CType *type = &field->type, *element = type->element ? type->element : type;
    Place place = {.outer = outer->place, .field = field->name};
    Slot slot = {element, outer->offset + field->offset, &place, type->ndim};
    Shape shape;
    shape.ndim = 0;
    bool is_text = type->ndim && PyTypeNum_ISINTEGER(element->dtype->type_num) &&
                   element->size == 1 && is_bytes(value); /* char name[8] */
    int status =
        is_text ? store_array(
                      out, &slot,
                      PyArray_FromBuffer(value, (PyArray_Descr *)Py_NewRef(element->dtype), -1, 0),
                      &shape)
                : convert(out, &slot, value, &shape);
    if (status < 0 || (!shape.ndim && !type->ndim))
        return status;
    return check_field_shape(type, shape.lengths, shape.ndim, &place);
}

static int store_by_position(Output *out, const Slot *slot, PyObject *tuple)
{
    const CType *type = slot->type;
    if ((size_t)PyTuple_GET_SIZE(tuple) != type->field_count)
        return glue_refused(
            glue_refuse_count(place_text(slot->place), type->dtype, PyTuple_GET_SIZE(tuple)));
    if (type->has_padding)
        memset(out->bytes + slot->offset, 0, type->size);
    for (size_t i = 0; i < type->field_count; i++)
        if (store_field(out, slot, &type->fields[i], PyTuple_GET_ITEM(tuple, i)) < 0)
            return -1;
    return 0;
}

static int store_by_name(Output *out, const Slot *slot, PyObject *dict)
{
    const CType *type = slot->type;
    PyObject *values = PyTuple_New((Py_ssize_t)type->field_count);
    if (!values)
        return -1;
    bool complete = (size_t)PyDict_Size(dict) == type->field_count;
    for (size_t i = 0; complete && i < type->field_count; i++) {
        PyObject *value = PyObject_GetItem(dict, type->fields[i].name);
        PyTuple_SET_ITEM(values, i, value);
        complete = value != NULL;
    }
    int status = complete ? store_by_position(out, slot, values) : -1;
    if (!complete && (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_KeyError))) {
        PyErr_Clear();
        glue_refused(glue_refuse_names(place_text(slot->place), type->dtype, dict));
    }
    Py_DECREF(values);
    return status;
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
    if (PyErr_CheckSignals() < 0 ||
        (count && convert(out, &slot, PyTuple_GET_ITEM(items, 0), shape) < 0))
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
        if (convert(out, &slot, PyTuple_GET_ITEM(items, i), &other) < 0)
            return -1;
        if (!same_shape(shape, &other))
            return refuse_ragged(slot.place, shape, &other);
    }
    memmove(shape->lengths + 1, shape->lengths, (size_t)shape->ndim++ * sizeof *shape->lengths);
    shape->lengths[0] = count;
    return 0;
}

static bool starts_with_lane(PyObject *items)
{
    PyObject *first = PyTuple_GET_SIZE(items) ? PyTuple_GET_ITEM(items, 0) : Py_None;
    return PyLong_Check(first) || PyFloat_Check(first) || PyArray_IsScalar(first, Number);
}

/* A tuple, a list or a range. It is read from a tuple, which nothing can change meanwhile. */
static int store_sequence(Output *out, const Slot *slot, PyObject *value, Shape *shape)
{
    PyObject *items = PySequence_Tuple(value);
    if (!items)
        return -1;
    bool is_field_axis =
        slot->tuple_axes && (PyTuple_CheckExact(value) || PyList_CheckExact(value));
    bool is_record =
        slot->type->kind == CTYPE_STRUCT && ((PyTuple_Check(value) && !is_field_axis) ||
                                             (slot->type->is_vector && starts_with_lane(items)));
    Slot first = *slot;
    first.tuple_axes = is_field_axis ? slot->tuple_axes - 1 : 0;
    int status =
        is_record ? store_by_position(out, slot, items) : store_axis(out, first, items, shape);
    Py_DECREF(items);
    return status;
}

/* Any value */

/* The Python side says what it stands for, or refuses it. */
static int store_other(Output *out, const Slot *slot, PyObject *value, Shape *shape)
{
    const CType *type = slot->type;
    PyObject *plain = glue_plain_value(value, type->dtype, ctype_is_handle(type),
                                       type->may_be_pointer, place_text(slot->place));
    if (!plain || PyArray_Check(plain))
        return store_array(out, slot, plain, shape);
    Slot inner = {type, slot->offset, slot->place, 0};
    bool is_axis = PyList_Check(plain); /* and never a vector's lanes */
    if (is_axis)
        Py_SETREF(plain, PyList_AsTuple(plain));
    int status = !plain             ? -1
                 : is_axis          ? store_axis(out, inner, plain, shape)
                 : plain == Py_None ? store_handle(out, slot, value)
                                    : convert(out, &inner, plain, shape);
    Py_XDECREF(plain);
    return status;
}

static int store_object(Output *out, const Slot *slot, PyObject *value, Shape *shape)
{
    const CType *type = slot->type;
    bool is_struct = type->kind == CTYPE_STRUCT;
    /* Another kind of tuple may have names. */
    if (PyTuple_CheckExact(value) || PyList_Check(value) || PyRange_Check(value) ||
        (PyTuple_Check(value) && !is_struct))
        return store_sequence(out, slot, value, shape);
    if (is_struct && PyDict_CheckExact(value))
        return store_by_name(out, slot, value);
    if (is_struct && copy_record(out, slot, value))
        return 0;
    if (ctype_is_handle(type) || type->may_be_pointer) {
        if (value == Py_None || is_own_pointer(value) || is_texture(value))
            return store_handle(out, slot, value);
        int taken = type->kind == CTYPE_POINTER ? store_pointer(out, slot, value) : 0;
        if (taken)
            return taken < 0 ? -1 : 0;
    }
    if (type->kind == CTYPE_OPAQUE && (is_bytes(value) || PyMemoryView_Check(value)))
        return store_opaque(out, slot, value);
    if (PyArray_Check(value))
        return store_array(out, slot, Py_NewRef(value), shape);
    if (PyArray_IsScalar(value, Generic) && !is_bytes(value))
        return store_array(out, slot, PyArray_FromScalar(value, NULL), shape);
    return store_other(out, slot, value, shape);
}

/* On its own, a NumPy integer is an array of integers, which bool does not take. */
static bool is_taken_by_value(const Output *out, const CType *type, PyObject *value)
{
    return type->kind == CTYPE_NUMBER && is_plain_number(value) &&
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
        status = store_axis(out, *slot, tuple, shape);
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
        status = glue_refused(
            glue_refuse_range(place_text(slot->place), slot->type->dtype, out->out_of_range));
    }
    Py_XDECREF(out->out_of_range);
    return status;
}

int convert_values(Converted *converted, PyArray_Descr *dtype, PyObject *value, const Place *place)
{
    CType type;
    Shape *shape = &converted->shape;
    Output out = {.bytes = converted->first_bytes,
                  .capacity = sizeof converted->first_bytes,
                  .targets = &converted->targets};
    int status = ctype_from_dtype(&type, dtype);
    if (status == 0)
        status = convert_whole(&out, &(Slot){&type, 0, place, 0}, value, shape);
    converted->memory = out.memory;
    if (status == 0) {
        set_contiguous_strides(converted->strides, shape->lengths, shape->ndim, type.size);
        converted->layout = (Layout){(uintptr_t)out.bytes, type.size, shape->ndim, shape->lengths,
                                     converted->strides};
    }
    ctype_clear(&type);
    return status;
}

void converted_init(Converted *converted)
{
    targets_init(&converted->targets, NULL, NULL);
    converted->memory = NULL;
}

void converted_clear(Converted *converted)
{
    targets_clear(&converted->targets);
    Py_XDECREF(converted->memory);
}

int convert_struct(const CType *type, PyObject *value, void *block, size_t offset, Targets *targets,
                   const Place *place)
{
    Shape shape;
    Output out = {.bytes = block,
                  .capacity = offset + type->size,
                  .targets = targets,
                  .copies_padding = true};
    Slot slot = {type, offset, place, 0};
    if (copy_record(&out, &slot, value))
        return 0;
    int status = convert_whole(&out, &slot, value, &shape);
    if (status == 0 && shape.ndim) {
        PyObject *came = shape_tuple(shape.lengths, shape.ndim);
        status = came ? refuse_at(place, PyExc_TypeError,
                                  "takes one struct by value, but got an array of shape %R; pass "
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
