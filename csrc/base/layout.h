/* Where the elements of an array lie, on the host or on a device. */
#ifndef CX_BASE_LAYOUT_H
#define CX_BASE_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LAYOUT_MAX_DIMS = 64 };

/* Borrows `shape` and `strides`. Strides count bytes, and may be zero, negative or unaligned. */
typedef struct {
    uintptr_t address; /* of the element at index 0 */
    size_t itemsize;
    int ndim;
    const ptrdiff_t *shape;
    const ptrdiff_t *strides;
} Layout;

/* Room for the dimensions of a Layout. */
typedef struct {
    ptrdiff_t shape[LAYOUT_MAX_DIMS], strides[LAYOUT_MAX_DIMS];
} Dimensions;

void set_contiguous_strides(ptrdiff_t *strides, const ptrdiff_t *shape, int ndim, size_t itemsize);
/* Contiguous at `address`, with the shape and itemsize of `like`. Fills in `strides`. */
Layout layout_packed(uintptr_t address, const Layout *like, ptrdiff_t *strides);
/* With its axes reversed. Fills in `dimensions`. */
Layout layout_transposed(const Layout *layout, Dimensions *dimensions);
/* Reorders and reverses the axes of two layouts of one shape alike, so that `leader` runs through
 * memory in C order. False, leaving them alone, if it does so already or either repeats an element.
 * Fills in two `dimensions`. */
bool layouts_follow(Layout *leader, Layout *follower, Dimensions *dimensions);
/* Where the byte lies that would be at `offset` if the elements were packed. */
uintptr_t layout_address_at(const Layout *layout, size_t offset);

size_t layout_count(const Layout *layout);
/* C order with no gaps. True of every empty layout. */
bool layout_is_contiguous(const Layout *layout);
/* The bytes it touches lie in [*low, *high). */
void layout_bounds(const Layout *layout, uintptr_t *low, uintptr_t *high);
/* By bounds alone: false is certain, true is not. */
bool layouts_may_overlap(const Layout *a, const Layout *b);

#endif
