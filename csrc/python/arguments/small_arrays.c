#include "python/arguments/small_arrays.h"

#include "python/arguments/dtypes.h"

enum { STRIDED_COUNT = 64 }; /* these go an element at a time */

static void copy_fields(const CType *type, const char *value, char *packed)
{
    if (!type->has_padding)
        memcpy(packed, value, type->size);
    else if (type->element)
        for (size_t at = 0; at < type->size; at += type->element->size)
            copy_fields(type->element, value + at, packed + at);
    else
        for (const Field *field = type->fields; field < type->fields + type->field_count; field++)
            copy_fields(&field->type, value + field->offset, packed + field->offset);
}

void copy_values(const CType *type, const char *values, size_t count, char *packed)
{
    size_t nbytes = count * type->size;
    if (!type->has_padding) {
        memcpy(packed, values, nbytes);
        return;
    }
    memset(packed, 0, nbytes);
    for (size_t at = 0; at < nbytes; at += type->size)
        copy_fields(type, values + at, packed + at);
}

bool small_array_take(SmallArray *small, const CType *type, PyArrayObject *array)
{
    const PyArray_Descr *dtype = PyArray_DESCR(array);
    const Layout *layout = &small->layout;
    small->layout = array_layout(array, &small->dimensions);
    small->value_axes = layout->ndim;
    size_t count = layout_count(layout);
    if (count == 0 || count > (PyArray_IS_C_CONTIGUOUS(array) ? SMALL_COUNT : STRIDED_COUNT) ||
        !type->dtype || layout->itemsize != dtype_size(dtype))
        return false;
    bool is_numeric = dtype_is_number(dtype) && PyArray_ISBEHAVED_RO(array);
    if (is_numeric && type->is_vector && !type->has_padding && layout->ndim &&
        (size_t)layout->shape[layout->ndim - 1] == type->field_count) {
        type = &type->fields[0].type;
        small->value_axes--;
    }
    is_numeric &= type->kind == CTYPE_NUMBER && !type->members;
    small->element = type;
    small->type_number = dtype->type_num;
    small->is_exact =
        dtype == type->dtype || (is_numeric && dtype->type_num == type->dtype->type_num);
    return small->is_exact || (is_numeric && dtype_rank(dtype) <= type->scalar.rank);
}

static bool pack_part(const SmallArray *small, const Layout *part, char *packed)
{
    const CType *type = small->element;
    size_t count = layout_count(part);
    if (layout_is_contiguous(part)) {
        const char *elements = (const char *)part->address;
        if (small->is_exact)
            copy_values(type, elements, count, packed);
        return small->is_exact || scalar_pack_elements(&type->scalar, small->type_number, elements,
                                                       part->itemsize, count, packed);
    }
    Layout row = {part->address, part->itemsize, part->ndim - 1, part->shape + 1,
                  part->strides + 1};
    size_t row_bytes = layout_count(&row) * type->size;
    for (ptrdiff_t i = 0; i < part->shape[0]; i++, row.address += (uintptr_t)part->strides[0])
        if (!pack_part(small, &row, packed + (size_t)i * row_bytes))
            return false;
    return true;
}

bool small_array_pack(const SmallArray *small, char *packed)
{
    return pack_part(small, &small->layout, packed);
}
