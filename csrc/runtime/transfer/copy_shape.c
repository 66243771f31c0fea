#include "runtime/transfer/copy_shape.h"

static void insert_axis(CopyShape *shape, CopyAxis axis)
{
    if (axis.target <= 0) {
        shape->target += (uintptr_t)((axis.extent - 1) * axis.target);
        shape->source += (uintptr_t)((axis.extent - 1) * axis.source);
        /* Where the target repeats one element, the last value stays, as in NumPy. */
        if (axis.target == 0)
            return;
        axis.target = -axis.target;
        axis.source = -axis.source;
    }
    int place = shape->ndim++;
    for (; place > 0 && shape->axes[place - 1].target > axis.target; place--)
        shape->axes[place] = shape->axes[place - 1];
    shape->axes[place] = axis;
}

static bool continues(const CopyAxis *inner, const CopyAxis *outer)
{
    return outer->target == inner->target * inner->extent &&
           outer->source == inner->source * inner->extent;
}

static void merge_axes(CopyShape *shape)
{
    int kept = 0;
    for (int i = 0; i < shape->ndim; i++) {
        CopyAxis axis = shape->axes[i];
        if (kept == 0 && axis.target == (ptrdiff_t)shape->cell && axis.source == axis.target)
            shape->cell *= (size_t)axis.extent;
        else if (kept > 0 && continues(&shape->axes[kept - 1], &axis))
            shape->axes[kept - 1].extent *= axis.extent;
        else
            shape->axes[kept++] = axis;
    }
    shape->ndim = kept;
}

void copy_shape_init(CopyShape *shape, const Layout *target, const Layout *source)
{
    shape->target = target->address;
    shape->source = source->address;
    shape->cell = target->itemsize;
    shape->ndim = 0;
    for (int i = target->ndim - 1; i >= 0; i--) {
        if (target->shape[i] > 1)
            insert_axis(shape,
                        (CopyAxis){target->shape[i], target->strides[i], source->strides[i]});
    }
    merge_axes(shape);
}

int copy_shape_source_axis(const CopyShape *shape)
{
    int densest = 0;
    for (int i = 1; i < shape->ndim; i++) {
        ptrdiff_t length = stride_length(shape->axes[i].source);
        if (length != 0 && length < stride_length(shape->axes[densest].source))
            densest = i;
    }
    return densest;
}
