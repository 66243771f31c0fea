#include "python/arguments/ctype.h"

#include "python/arguments/dtypes.h"
#include "python/errors.h"
#include "python/keywords.h"
#include "python/specs.h"

enum { HANDLE_BYTES = 8 };

void ctype_accept(const CType *type, PyArray_Descr *dtype)
{
    Py_INCREF(dtype);
    PyArray_Descr *former = atomic_exchange(&((CType *)type)->accepted, dtype);
    Py_XDECREF(former);
}

static void free_part(CType *part)
{
    if (part) {
        ctype_clear(part);
        PyMem_Free(part);
    }
}

void ctype_clear(CType *type)
{
    for (size_t i = 0; i < type->field_count; i++) {
        Py_DECREF(type->fields[i].name);
        ctype_clear(&type->fields[i].type);
    }
    free_part(type->element);
    free_part(type->pointee.element);
    free_part(type->members);
    if (type->span) {
        free_part(type->span->pointer);
        Py_XDECREF(type->span->index.sample);
        PyMem_Free(type->span);
    }
    if (type->fields || type->shape) {
        PyMem_Free(type->fields);
        PyMem_Free(type->shape);
    }
    PyArray_Descr *accepted = type->accepted;
    Py_XDECREF(accepted);
    Py_XDECREF(type->pointee.spec);
    Py_XDECREF(type->scalar.sample);
    Py_XDECREF(type->names);
    Py_XDECREF(type->dtype);
}

static void *new_parts(size_t count, size_t size)
{
    void *parts = PyMem_Calloc(count, size);
    return parts ? parts : PyErr_NoMemory();
}

static int describe_part(CType **part, PyArray_Descr *dtype)
{
    if (!(*part = new_parts(1, sizeof(CType))) || Py_EnterRecursiveCall(" in a dtype"))
        return -1;
    int status = ctype_from_dtype(*part, dtype);
    Py_LeaveRecursiveCall();
    return status;
}

/* `spec` is NULL or None for `void *`. */
static int parse_pointee(Pointee *pointee, PyObject *spec)
{
    if (!is_given(spec))
        return 0;
    PyObject *dtype, *entry = Py_None;
    int is_const, any_byte;
    Py_ssize_t alignment;
    if (!PyTuple_Check(spec))
        return raise_error(PyExc_TypeError, "%R does not describe a pointer", spec);
    if (!PyArg_ParseTuple(spec, "UOpnO!p|O", &pointee->name, &dtype, &is_const, &alignment,
                          &PyTuple_Type, &pointee->lanes, &any_byte, &entry))
        return -1;
    bool valid = (dtype == Py_None || PyArray_DescrCheck(dtype)) && alignment >= 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(pointee->lanes); i++)
        valid &= PyArray_DescrCheck(PyTuple_GET_ITEM(pointee->lanes, i));
    if (!valid)
        return raise_error(PyExc_TypeError, "%R does not describe a pointer", spec);
    pointee->spec = Py_NewRef(spec);
    if (dtype != Py_None && dtype_size((PyArray_Descr *)dtype))
        pointee->dtype = (PyArray_Descr *)dtype;
    pointee->alignment = alignment ? (size_t)(alignment & -alignment) : 1;
    pointee->is_const = is_const;
    pointee->any_byte = any_byte;
    return PyArray_DescrCheck(entry) ? describe_part(&pointee->element, (PyArray_Descr *)entry) : 0;
}

static bool is_text(PyObject *object, const char *text)
{
    return PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, text) == 0;
}

/* An unsigned word is a plain number, unless its metadata declares a handle. */
static int describe_word(CType *type)
{
    PyObject *metadata = PyDataType_METADATA(type->dtype);
    PyObject *kind = metadata ? PyDict_GetItemString(metadata, HANDLE_KEY) : NULL;
    if (!is_given(kind)) {
        type->may_be_pointer = type->may_be_texture = true;
        type->warns_of_address = dtype_declaration(type->dtype).form != FORM_PLAIN;
        return 0;
    }
    type->kind = is_text(kind, "pointer")    ? CTYPE_POINTER
                 : is_text(kind, "function") ? CTYPE_FUNCTION
                 : is_text(kind, "surface")  ? CTYPE_SURFACE
                                             : CTYPE_TEXTURE;
    return parse_pointee(&type->pointee, PyDict_GetItemString(metadata, POINTEE_KEY));
}

static int describe_array(CType *type)
{
    ptrdiff_t shape[LAYOUT_MAX_DIMS];
    PyArray_Descr *element = type->dtype;
    type->kind = CTYPE_ARRAY;
    type->ndim = shape_absorb_subarray(&element, shape, NULL, 0);
    if (type->ndim < 0 || !(type->shape = new_parts((size_t)type->ndim, sizeof *shape)))
        return -1;
    memcpy(type->shape, shape, (size_t)type->ndim * sizeof *shape);
    if (describe_part(&type->element, element) < 0)
        return -1;
    type->has_padding = type->element->has_padding;
    return 0;
}

static int describe_field_type(CType *type, PyArray_Descr *dtype)
{
    int status = ctype_from_dtype(type, dtype);
    return status == 0 && PyDataType_HASSUBARRAY(dtype) ? describe_array(type) : status;
}

static Field *add_field(CType *type, PyObject *name)
{
    Field *field = &type->fields[type->field_count++];
    field->name = Py_NewRef(name);
    PyUnicode_InternInPlace(&field->name);
    return field;
}

static int describe_field(Field *field, PyObject *fields)
{
    PyObject *entry = PyObject_GetItem(fields, field->name);
    if (!entry)
        return -1;
    PyArray_Descr *dtype = (PyArray_Descr *)PyTuple_GET_ITEM(entry, 0);
    field->offset = PyLong_AsSize_t(PyTuple_GET_ITEM(entry, 1));
    int status = describe_field_type(&field->type, dtype);
    Py_DECREF(entry);
    return status;
}

static bool is_vector(const CType *type)
{
    static const char *const LANES[] = {"x", "y", "z", "w"};
    bool uniform = type->field_count >= 1 && type->field_count <= 4;
    for (size_t i = 0; uniform && i < type->field_count; i++) {
        const CType *lane = &type->fields[i].type;
        uniform = is_text(type->fields[i].name, LANES[i]) && lane->kind == CTYPE_NUMBER &&
                  (lane->scalar.rank == RANK_INTEGER || lane->scalar.rank == RANK_REAL) &&
                  dtypes_equal(lane->dtype, type->fields[0].type.dtype);
    }
    return uniform;
}

static int describe_struct(CType *type)
{
    /* Assigning to a dtype's names replaces both of these. */
    PyObject *fields = Py_NewRef(PyDataType_FIELDS(type->dtype));
    type->names = Py_NewRef(PyDataType_NAMES(type->dtype));
    type->kind = CTYPE_STRUCT;
    size_t count = (size_t)PyTuple_GET_SIZE(type->names), end = 0;
    int status = (type->fields = new_parts(count, sizeof(Field))) ? 0 : -1;
    while (status == 0 && type->field_count < count) {
        Field *field = add_field(type, PyTuple_GET_ITEM(type->names, type->field_count));
        status = describe_field(field, fields);
        type->has_padding |= field->offset != end || field->type.has_padding;
        type->has_inner_structs |=
            (field->type.element ? field->type.element : &field->type)->kind == CTYPE_STRUCT;
        end = field->offset + field->type.size;
        if (status == 0 && (field->offset > type->size || end > type->size))
            status = raise_error(PyExc_ValueError, "a field lies outside of %R", type->dtype);
    }
    Py_DECREF(fields);
    type->has_padding |= end != type->size;
    type->is_vector = status == 0 && is_vector(type);
    type->is_tensor_map = type->size == TENSOR_MAP_BYTES && type->field_count == 1 &&
                          is_text(type->fields[0].name, "opaque");
    return status;
}

static int refuse_declaration(const CType *type)
{
    return raise_error(PyExc_ValueError, "the declaration of %R does not fit it", type->dtype);
}

static bool lies_within(const CType *type, size_t offset, size_t size)
{
    return offset <= type->size && size <= type->size - offset;
}

/* `spec` is a Member of _specs.py. */
static int describe_member(CType *members, PyObject *spec)
{
    Field *field = &members->fields[members->field_count];
    PyObject *name;
    PyArray_Descr *dtype;
    if (!PyArg_Parse(spec, "(UO!nII)", &name, &PyArrayDescr_Type, &dtype, &field->offset,
                     &field->shift, &field->bits))
        return -1;
    PyTuple_SET_ITEM(members->names, members->field_count, Py_NewRef(name));
    CType *type = &add_field(members, name)->type;
    if (describe_field_type(type, dtype) < 0)
        return -1;
    if (!field->bits)
        return lies_within(members, field->offset, type->size) ? 0 : refuse_declaration(members);
    type->may_be_pointer = type->may_be_texture = false;
    bool fits = type->kind == CTYPE_NUMBER && type->scalar.kind == SCALAR_INTEGER &&
                field->bits <= 8 * type->size && field->shift < 8 &&
                lies_within(members, field->offset, (field->shift + field->bits + 7) / 8);
    return fits ? 0 : refuse_declaration(members);
}

/* `specs` is NULL where they are the fields of the dtype. */
static int describe_members(CType *type, PyObject *specs)
{
    CType *members = type->members = new_parts(1, sizeof(CType));
    if (!members)
        return -1;
    *members = (CType){.kind = CTYPE_STRUCT,
                       .has_padding = true,
                       .size = type->size,
                       .dtype = (PyArray_Descr *)Py_NewRef(type->dtype)};
    if (!specs)
        return PyDataType_HASFIELDS(type->dtype) ? describe_struct(members)
                                                 : refuse_declaration(type);
    Py_ssize_t count = PyTuple_Check(specs) ? PyTuple_GET_SIZE(specs) : 0;
    if (!count)
        return refuse_declaration(type);
    if (!(members->names = PyTuple_New(count)) ||
        !(members->fields = new_parts((size_t)count, sizeof(Field))))
        return -1;
    for (Py_ssize_t i = 0; i < count; i++)
        if (describe_member(members, PyTuple_GET_ITEM(specs, i)) < 0)
            return -1;
    return 0;
}

static int describe_span(CType *type, PyObject *spec)
{
    static const char *const LAYOUTS[] = {"flat", "right", "left", "stride", NULL};
    SpanType *span = type->span = new_parts(1, sizeof *span);
    PyObject *layout_name, *extents;
    PyArray_Descr *pointer, *index;
    if (!span || !PyArg_Parse(spec, "(OO!O!O!nnn)", &layout_name, &PyTuple_Type, &extents,
                              &PyArrayDescr_Type, &pointer, &PyArrayDescr_Type, &index,
                              &span->pointer_offset, &span->extents_offset, &span->strides_offset))
        return -1;
    if (PyTuple_GET_SIZE(extents) > SPAN_MAX_RANK)
        return refuse_declaration(type);
    int layout = parse_choice(layout_name, "a layout", LAYOUTS);
    if (layout < 0 || (span->rank = shape_parse(extents, span->extents)) < 0 ||
        describe_part(&span->pointer, pointer) < 0 || scalar_from_dtype(&span->index, index) < 0)
        return -1;
    span->layout = layout;
    size_t dynamic = 0, strides = layout == SPAN_STRIDE ? (size_t)span->rank : 0;
    for (int axis = 0; axis < span->rank; axis++)
        dynamic += span->extents[axis] < 0;
    bool fits = span->pointer->kind == CTYPE_POINTER && span->pointer->pointee.dtype &&
                span->index.kind == SCALAR_INTEGER &&
                lies_within(type, span->pointer_offset, HANDLE_BYTES) &&
                lies_within(type, span->extents_offset, dynamic * span->index.size) &&
                lies_within(type, span->strides_offset, strides * span->index.size);
    return fits ? 0 : refuse_declaration(type);
}

/* NumPy can give a copy of a dtype other fields, so a form counts only where it still fits. */
static int describe_form(CType *type, Declaration declaration)
{
    Form form = declaration.form;
    if (form == FORM_ENUM && type->kind == CTYPE_NUMBER && PyDict_Check(declaration.detail))
        type->enumerators = declaration.detail;
    else if (form == FORM_ARRAY   ? type->field_count != 1 || !type->fields[0].type.ndim
             : form == FORM_TUPLE ? !type->field_count
                                  : form < FORM_E4M3)
        return 0;
    type->form = form;
    if (form_is_float8(form))
        return describe_members(type, NULL);
    if (form == FORM_BIT_FIELDS || form == FORM_UNION || form == FORM_TUPLE)
        return describe_members(type, declaration.detail);
    return form == FORM_SPAN ? describe_span(type, declaration.detail) : 0;
}

int ctype_inner_axes(const CType *type)
{
    if (type->element)
        return type->ndim + ctype_inner_axes(type->element);
    return type->form == FORM_ARRAY ? ctype_inner_axes(&type->fields[0].type) : type->is_vector;
}

int ctype_from_dtype(CType *type, PyArray_Descr *dtype)
{
    *type = (CType){
        .kind = dtype->type_num == NPY_VOID ? CTYPE_OPAQUE : CTYPE_NUMPY,
        .size = dtype_size(dtype),
        .pointee.alignment = 1,
        .dtype = (PyArray_Descr *)Py_NewRef(dtype),
    };
    Declaration declaration = dtype_declaration(dtype);
    int is_number = scalar_from_dtype(&type->scalar, dtype);
    if (is_number > 0)
        type->kind = CTYPE_NUMBER;
    if (is_number < 0 ||
        (is_number && dtype->kind == 'u' && type->size == HANDLE_BYTES && describe_word(type) < 0))
        return -1;
    bool is_struct = !is_number && PyDataType_HASFIELDS(dtype);
    if (!is_struct && declaration.form == FORM_PLAIN)
        return 0;
    if (Py_EnterRecursiveCall(" in a dtype"))
        return -1;
    int status = is_struct && describe_struct(type) < 0 ? -1 : describe_form(type, declaration);
    Py_LeaveRecursiveCall();
    return status;
}

/* ParamKind of _specs.py. */
enum {
    INTEGER,
    INTEGER_OR_HANDLE,
    FLOAT,
    COMPLEX,
    BFLOAT16,
    STRUCT,
    FUNCTION,
    OPAQUE,
    BITS,
    WORD,
    POINTER
};
static const char *const PARAMETER_KINDS[] = {"integer",  "integer or handle",
                                              "float",    "complex",
                                              "bfloat16", "struct",
                                              "function", "opaque",
                                              "bits",     "word",
                                              "pointer",  "slice",
                                              "texture",  "surface",
                                              NULL};

static bool may_hold_address(const CType *type)
{
    if (type->members || type->element)
        return may_hold_address(type->members ? type->members : type->element);
    bool may =
        ctype_is_handle(type) || (type->kind == CTYPE_OPAQUE && type->size == HANDLE_BYTES) ||
        (type->kind == CTYPE_NUMBER && type->dtype->kind == 'u' && type->size == HANDLE_BYTES);
    for (size_t i = 0; i < type->field_count; i++)
        may |= may_hold_address(&type->fields[i].type);
    return may;
}

/* A spec that is at odds with its own size leaves the type opaque. */
static int describe_parameter(CType *type, int kind, PyObject *dtype, PyObject *pointee)
{
    size_t size = type->size;
    if (kind <= OPAQUE && PyArray_DescrCheck(dtype) && dtype_size((PyArray_Descr *)dtype) == size) {
        if (ctype_from_dtype(type, (PyArray_Descr *)dtype) < 0)
            return -1;
        if (type->kind != (kind == STRUCT     ? CTYPE_STRUCT
                           : kind == FUNCTION ? CTYPE_FUNCTION
                                              : CTYPE_NUMBER))
            type->kind = CTYPE_OPAQUE;
    } else if ((kind == BITS || kind == WORD) && size && HANDLE_BYTES % size == 0) {
        type->kind = CTYPE_NUMBER;
        type->scalar = scalar_of_either_sign(size);
    } else if (kind >= POINTER) {
        CTypeKind handle = (CTypeKind)(CTYPE_POINTER + kind - POINTER);
        if (size == (handle == CTYPE_SLICE ? 2 * HANDLE_BYTES : HANDLE_BYTES)) {
            type->kind = handle;
            return parse_pointee(&type->pointee, pointee);
        }
    }
    type->may_be_pointer =
        size == HANDLE_BYTES && (kind == WORD || (type->kind == CTYPE_OPAQUE && !type->span));
    type->warns_of_address = type->may_be_pointer && type->members && !may_hold_address(type);
    type->may_be_texture =
        type->may_be_pointer || (size == HANDLE_BYTES && kind == INTEGER_OR_HANDLE);
    return 0;
}

int ctype_from_parameter(CType *type, PyObject *spec)
{
    PyObject *name, *spelling, *kind_name, *dtype, *pointee;
    Py_ssize_t size;
    *type = (CType){.kind = CTYPE_OPAQUE, .pointee.alignment = 1};
    if (!PyTuple_Check(spec))
        return raise_error(PyExc_TypeError, "%R does not describe a parameter", spec);
    if (!PyArg_ParseTuple(spec, "UUnOOO", &name, &spelling, &size, &kind_name, &dtype, &pointee))
        return -1;
    type->size = (size_t)size;
    int kind = parse_choice(kind_name, "a parameter's kind", PARAMETER_KINDS);
    return kind < 0 ? -1 : describe_parameter(type, kind, dtype, pointee);
}
