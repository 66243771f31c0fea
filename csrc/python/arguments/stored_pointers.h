/* Pointers and texture handles that come as bare bytes, as those do that were read from the device.
 * Their targets are found by their values. A pointer to memory that we have freed warns. */
#ifndef CX_PYTHON_ARGUMENTS_STORED_POINTERS_H
#define CX_PYTHON_ARGUMENTS_STORED_POINTERS_H

#include "python/arguments/conversions.h"
#include "python/arguments/described.h"
#include "python/arguments/dtypes.h"
#include "python/arguments/place.h"
#include "python/arguments/targets.h"

int stored_pointers_register(void);

/* For a launch: adds what one packed value points to, which lies at `offset` among the arguments.
 * The targets after the first `earlier` ones are those that its conversion has given. */
int find_targets_in_value(Targets *targets, size_t earlier, const CType *type, const void *value,
                          size_t offset, const Place *place);
/* The same for a NumPy array of `dtype` that is passed for `pointer`. */
int find_targets_in_argument(Targets *targets, const CType *pointer, PyArray_Descr *dtype,
                             const Layout *host, size_t swap, const Place *place);

/* For a write of `host` to `buffer`: fills `targets`, which is empty, with those that are `given`
 * and those that it finds, each with its kind. `given` may be NULL. */
int find_targets_in_write(Targets *targets, const Targets *given, const BufferObject *buffer,
                          const Layout *host, size_t swap, const Place *place);
/* False if that would find nothing in these packed values. */
bool values_may_point(Described *described, const void *bytes, size_t nbytes);
/* `bytes` is NULL if they are not known. */
bool integers_may_point(const PyArray_Descr *dtype, const void *bytes, size_t nbytes);

static inline bool numbers_may_point(const PyArray_Descr *dtype, const void *bytes, size_t nbytes)
{
    return PyTypeNum_ISINTEGER(dtype->type_num) && integers_may_point(dtype, bytes, nbytes);
}

/* The same for an array that converts on its way to `buffer`. -1 on error. */
int conversion_may_point(const ConvertedArray *array, const BufferObject *buffer);

/* Whether an integer is in the range where the driver maps memory. */
static inline bool looks_like_address(uint64_t word)
{
    return word >> 32 && !(word >> 48);
}

static inline bool dtype_is_word(const PyArray_Descr *dtype)
{
    return dtype->kind == 'u' && dtype_size(dtype) == sizeof(uintptr_t);
}

/* The kind of a stored pointer to an array is a dtype that is kept for good, and this flag. */
enum { KIND_READONLY = 1 };

/* NULL for a LOOSE_HANDLE. */
static inline PyArray_Descr *kind_dtype(uintptr_t kind)
{
    return (PyArray_Descr *)(kind & ~(uintptr_t)KIND_READONLY);
}

#endif
