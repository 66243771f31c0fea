#include "base/layout.h"

void set_contiguous_strides(ptrdiff_t *strides, const ptrdiff_t *shape, int ndim, size_t itemsize)
{
    ptrdiff_t stride = (ptrdiff_t)itemsize;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= shape[axis] ? shape[axis] : 1;
    }
}

Layout layout_packed(uintptr_t address, const Layout *like, ptrdiff_t *strides)
{
    set_contiguous_strides(strides, like->shape, like->ndim, like->itemsize);
    return (Layout){address, like->itemsize, like->ndim, like->shape, strides};
}

Layout layout_transposed(const Layout *layout, Dimensions *dimensions)
{
    for (int axis = 0; axis < layout->ndim; axis++) {
        dimensions->shape[axis] = layout->shape[layout->ndim - 1 - axis];
        dimensions->strides[axis] = layout->strides[layout->ndim - 1 - axis];
    }
    return (Layout){layout->address, layout->itemsize, layout->ndim, dimensions->shape,
                    dimensions->strides};
}

static ptrdiff_t magnitude(ptrdiff_t stride)
{
    return stride < 0 ? -stride : stride;
}

bool layouts_follow(Layout *leader, Layout *follower, Dimensions *dimensions)
{
    const ptrdiff_t *strides = leader->strides;
    int order[LAYOUT_MAX_DIMS], ndim = 0;
    bool changes = false;
    for (int axis = 0; axis < leader->ndim; axis++) {
        if (leader->shape[axis] == 1)
            continue;
        if (!leader->shape[axis] || !strides[axis] || !follower->strides[axis])
            return false;
        int place = ndim;
        for (; place > 0 && magnitude(strides[order[place - 1]]) < magnitude(strides[axis]);
             place--)
            order[place] = order[place - 1];
        order[place] = axis;
        changes |= place != ndim++ || strides[axis] < 0;
    }
    for (int side = 0; changes && side < 2; side++) {
        Layout *layout = side ? follower : leader;
        Dimensions *own = &dimensions[side];
        for (int place = 0; place < ndim; place++) {
            ptrdiff_t length = layout->shape[order[place]], stride = layout->strides[order[place]];
            bool reverses = strides[order[place]] < 0;
            layout->address += reverses ? (uintptr_t)((length - 1) * stride) : 0;
            own->shape[place] = length;
            own->strides[place] = reverses ? -stride : stride;
        }
        *layout = (Layout){layout->address, layout->itemsize, ndim, own->shape, own->strides};
    }
    return changes;
}

uintptr_t layout_address_at(const Layout *layout, size_t offset)
{
    uintptr_t address = layout->address + offset % layout->itemsize;
    size_t element = offset / layout->itemsize;
    for (int axis = layout->ndim - 1; axis >= 0; axis--) {
        address += element % (size_t)layout->shape[axis] * (uintptr_t)layout->strides[axis];
        element /= (size_t)layout->shape[axis];
    }
    return address;
}

size_t layout_count(const Layout *layout)
{
    size_t count = 1;
    for (int i = 0; i < layout->ndim; i++)
        count *= (size_t)layout->shape[i];
    return count;
}

bool layout_is_contiguous(const Layout *layout)
{
    size_t packed_stride = layout->itemsize;
    bool packed = true;
    for (int i = layout->ndim - 1; i >= 0; i--) {
        if (layout->shape[i] != 1 && (size_t)layout->strides[i] != packed_stride)
            packed = false;
        packed_stride *= (size_t)layout->shape[i];
    }
    return packed || packed_stride == 0;
}

void layout_bounds(const Layout *layout, uintptr_t *low, uintptr_t *high)
{
    *low = *high = layout->address;
    if (layout->itemsize == 0 || layout_count(layout) == 0)
        return;
    *high += layout->itemsize;
    for (int i = 0; i < layout->ndim; i++) {
        uintptr_t reach = (uintptr_t)(layout->shape[i] - 1) * (uintptr_t)layout->strides[i];
        *(layout->strides[i] < 0 ? low : high) += reach;
    }
}

bool layouts_may_overlap(const Layout *a, const Layout *b)
{
    uintptr_t a_low, a_high, b_low, b_high;
    layout_bounds(a, &a_low, &a_high);
    layout_bounds(b, &b_low, &b_high);
    return a_low < a_high && b_low < b_high && a_low < b_high && b_low < a_high;
}
