/* Vector code for the commonest access: neighbouring lanes at neighbouring granules of one chunk,
 * where barriers settle everything. Each function does the whole row, or nothing and returns false.
 */
#ifndef CUDA_EXT_CPU_CHECKS_ROWS_H
#define CUDA_EXT_CPU_CHECKS_ROWS_H

#include "cpu/checks/history.h"

/* What a warp knows from barriers alone, as bounds on records. */
typedef struct {
    Record floor, span; /* the records from before the block's last barrier */
    Record warp_since;
    Record identity; /* the bits of the block and the thread */
} Bounds;

typedef struct {
    Bounds bounds;
    Chunk *chunk; /* with no class but plain reads and writes */
    Shelf *shelf;
    size_t granule, count;
    Record record; /* of the first lane */
} Row;

/* Without `may_drop`, it declines where other reads are unordered. */
bool record_read_row(const Row *row, bool may_drop);
/* It also makes the write. */
bool record_write_row(const Row *row, char *place, const char *values);

#endif
