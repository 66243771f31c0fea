/* Which numbers a copy turns into which. */
#ifndef CX_BASE_CONVERSION_H
#define CX_BASE_CONVERSION_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    NUMBER_BOOL,
    NUMBER_SIGNED,
    NUMBER_UNSIGNED,
    NUMBER_FLOAT, /* of 2, 4 or 8 bytes */
    NUMBER_BFLOAT16,
    NUMBER_COMPLEX, /* of 8 or 16 bytes; converts only to its own kind */
} NumberKind;

typedef struct {
    NumberKind kind;
    size_t size;
} NumberFormat;

/* Each value is rounded once. A conversion *declines* if it meets a value that calls for an error
 * or a warning, or whose bits are for NumPy to decide: one that does not fit, or a signalling NaN.
 */
typedef struct {
    NumberFormat from, to;
    bool like_astype; /* integers wrap around, and the target holds nothing that must be kept */
} Conversion;

#endif
