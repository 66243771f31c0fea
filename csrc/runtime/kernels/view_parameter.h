/* The one parameter of each built-in kernel, as the planners fill it in and views.cu reads it. */
#ifndef CX_RUNTIME_KERNELS_VIEW_PARAMETER_H
#define CX_RUNTIME_KERNELS_VIEW_PARAMETER_H

#include <stdint.h>

enum {
    VIEW_BLOCK_THREADS = 256,
    VIEW_MAX_AXES = 56, /* each at least doubles the words to move: no copy of more could end */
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

/* The flat index of a launch. Its axes follow it in the parameter. */
typedef struct {
    uint64_t target, source;
    uint64_t count; /* of threads, or for a transposing copy of blocks */
    uint32_t ndim;
    uint32_t cut_axis;
    ViewCut cuts[2]; /* of `cut_axis`; or the first two axes, cut into tiles */
    uint8_t shifts[VIEW_MAX_AXES];
} ViewIndex;

typedef struct {
    uint64_t target_leap, source_leap; /* from one word of a thread to its next, along the cut */
    uint64_t item[2];                  /* a fill's source, which `index.source` indexes */
    ViewIndex index;
    ViewAxis axes[VIEW_MAX_AXES];
} ViewParameter;

enum {
    TILE_THREADS = 512,
    TILE_THREAD_AXES = 9, /* each at least doubles the threads */
    TILE_MAX_AXES = 28,   /* of the copy; each adds to the parameter, and so to a launch's time */
    TILE_MAX_STEPS = 32,
    TILE_PACK = 4, /* bytes */
    TILE_RECIPROCAL_BITS = 20,
};

/* The most words of `size` bytes that one thread moves, and the shared memory for a padded tile. */
#define TILE_STEPS(size) ((size) <= 2 ? TILE_MAX_STEPS : 64 / (size))
#define TILE_BYTES(size) (TILE_STEPS(size) * (size)*TILE_THREADS / 8 * 9)
/* A walk can end only after a round of so many steps. */
#define TILE_ROUND(size) ((TILE_STEPS(size) + 7) / 8)

/* As a ViewAxis, but it divides a thread's index. A slot is an offset in shared memory. */
typedef struct {
    uint64_t address;
    uint32_t slot;
    uint32_t reciprocal; /* n / extent = n * reciprocal >> TILE_RECIPROCAL_BITS */
} TileAxis;

/* How a block walks over its tile, on one side. A word's place is its thread's plus its step's. */
typedef struct {
    uint32_t threads, steps, ndim;
    uint32_t packed; /* the words of neighbouring steps make up aligned packs in global memory */
    uint64_t overhangs[2]; /* the last tile of each cut moves back by so much, to fit */
    TileAxis axes[TILE_THREAD_AXES];
    uint64_t addresses[TILE_MAX_STEPS];
    uint32_t slots[TILE_MAX_STEPS];
} TileWalk;

typedef struct {
    ViewIndex index;
    ViewAxis axes[TILE_MAX_AXES];
    TileWalk reading, writing;
} TileParameter;

#endif
