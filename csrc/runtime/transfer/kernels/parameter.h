/* The one parameter of the built-in kernels, as device_copy.c fills it in and views.cu reads it. */
#ifndef CX_RUNTIME_TRANSFER_KERNELS_PARAMETER_H
#define CX_RUNTIME_TRANSFER_KERNELS_PARAMETER_H

#include <stdint.h>

enum {
    VIEW_BLOCK_THREADS = 256,
    VIEW_MAX_AXES = 56, /* each at least doubles the words to move: no copy of more could end */
    VIEW_TILE_PADDING = 256, /* bytes, at most */
};

/* Words of `size` bytes that one thread moves. */
#define VIEW_WORDS(size) ((size) <= 4 ? 16 : 64 / (size))

/* A flat index is divided by the extent of one axis after another. Each quotient moves the
 * addresses on by these steps, which are chosen so that no remainder is needed. */
typedef struct {
    uint64_t reciprocal; /* of the extent: n / extent = (mulhi(n, reciprocal) + n) >> shift */
    uint64_t target, source;
} ViewAxis;

/* An axis of which each thread or block takes several elements, and so may meet the end. */
typedef struct {
    uint64_t extent; /* in elements */
    uint64_t parts;  /* its extent in the flat index */
} ViewCut;

/* How the threads of a block walk over a tile, on one side of a transposing copy. The axis `a` is
 * the dense one on that side, and `b` the other. */
typedef struct {
    uint64_t stride_a, stride_b;
    uint32_t lanes_log2;       /* of the threads side by side along a */
    uint32_t step_a, step_b;   /* from one word of a thread to its next; one of them is 0 */
    uint32_t pitch_a, pitch_b; /* in shared memory, in words */
    uint32_t size_a;           /* of the tile */
} ViewWalk;

typedef struct {
    uint64_t target, source;
    uint64_t count; /* of flat indices: threads, or for a transposing copy blocks */
    uint32_t ndim;
    uint32_t cut_axis;
    ViewCut cuts[2];                   /* of `cut_axis`; or the first two axes, cut into tiles */
    uint64_t target_leap, source_leap; /* from one word of a thread to its next, along the cut */
    uint64_t item[2];                  /* a fill's source, which `source` indexes */
    ViewWalk reading, writing;
    uint8_t shifts[VIEW_MAX_AXES];
    ViewAxis axes[VIEW_MAX_AXES];
} ViewParameter;

#endif
