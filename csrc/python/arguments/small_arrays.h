/* The converter's part for small arrays of the usual dtypes, which calls neither NumPy nor Python
 * code. It refuses nothing: what it does not take goes to arrays.h. */
#ifndef CX_PYTHON_ARGUMENTS_SMALL_ARRAYS_H
#define CX_PYTHON_ARGUMENTS_SMALL_ARRAYS_H

#include "base/layout.h"
#include "python/arguments/ctype.h"

enum { SMALL_COUNT = 2048 }; /* up to here, calling on NumPy costs more than the work */

/* It refers to itself, so it cannot move. */
typedef struct {
    const CType *element; /* what each of its elements becomes: a value, or a lane of one */
    int type_number;
    bool is_exact;  /* its elements are of that type already */
    int value_axes; /* as from array_value_axes */
    Layout layout;
    Dimensions dimensions;
} SmallArray;

bool small_array_take(SmallArray *small, const CType *type, PyArrayObject *array);
/* False if a number does not fit, or is of an unusual type. */
bool small_array_pack(const SmallArray *small, char *packed);

/* Copies values that are packed already, with zeros for their padding. */
void copy_values(const CType *type, const char *values, size_t count, char *packed);

#endif
