/* Cuts a transposing copy into tiles, each of which one block moves through shared memory. */
#ifndef CX_RUNTIME_TRANSFER_TILING_H
#define CX_RUNTIME_TRANSFER_TILING_H

#include "runtime/kernels/view_parameter.h"
#include "runtime/transfer/copy_shape.h"

/* Whether threads that follow the target's order would scatter their reads. The cells are words. */
bool needs_tiles(const CopyShape *shape);
/* Fills in the walks and cuts of a zeroed `parameter`. The axes of `counts` count tiles. */
void cut_into_tiles(TileParameter *parameter, CopyShape *counts, const CopyShape *shape);

static inline uint64_t divide_up(uint64_t a, uint64_t b)
{
    return (a + b - 1) / b;
}

static inline unsigned log2_up(uint64_t n)
{
    return n > 1 ? 64 - (unsigned)__builtin_clzll(n - 1) : 0;
}

#endif
