/* Which large arrays of numbers the runtime converts on their way. The converter takes all others,
 * and those that the runtime declines: so it alone raises and warns. */
#ifndef CX_PYTHON_ARGUMENTS_CONVERSIONS_H
#define CX_PYTHON_ARGUMENTS_CONVERSIONS_H

#include "python/arguments/dtypes.h"

#include "base/conversion.h"

typedef enum { CONVERTS_UPLOAD, CONVERTS_DOWNLOAD, CONVERTS_LIKE_ASTYPE } ConversionUse;

/* A host array as it was at one time, and how it converts. It cannot move. */
typedef struct {
    Layout layout;
    size_t swap;
    Conversion conversion;
    Dimensions dimensions;
} ConvertedArray;

/* 1 if the runtime can convert between `array` and a buffer of `dtype`, and 0 if not. */
int plan_conversion(ConvertedArray *plan, PyArrayObject *array, PyArray_Descr *dtype,
                    ConversionUse use);

#endif
