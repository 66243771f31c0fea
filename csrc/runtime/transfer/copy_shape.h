/* A copy between two layouts, reduced to the fewest axes and the largest cells. */
#ifndef CX_RUNTIME_TRANSFER_COPY_SHAPE_H
#define CX_RUNTIME_TRANSFER_COPY_SHAPE_H

#include "base/layout.h"

typedef struct {
    ptrdiff_t extent;
    ptrdiff_t target, source; /* strides */
} CopyAxis;

typedef struct {
    uintptr_t target, source;
    size_t cell; /* bytes that lie side by side on both sides */
    int ndim;
    /* By rising target stride, which is positive. Every extent is at least 2. */
    CopyAxis axes[LAYOUT_MAX_DIMS];
} CopyShape;

/* The layouts have one shape and itemsize, and are not empty. */
void copy_shape_init(CopyShape *shape, const Layout *target, const Layout *source);
/* The axis along which the source is densest, repeats aside; 0 if there is none. */
int copy_shape_source_axis(const CopyShape *shape);

static inline ptrdiff_t stride_length(ptrdiff_t stride)
{
    return stride < 0 ? -stride : stride;
}

#endif
