/* A set of address ranges that do not overlap. The caller owns them, and does the locking. */
#ifndef CX_CPU_SERVICES_RANGES_H
#define CX_CPU_SERVICES_RANGES_H

#include "base/tree.h"

typedef struct {
    TreeNode node;
    uint64_t base;
    uint64_t size;
} AddressRange;

typedef Tree RangeSet;

static inline void range_set_add(RangeSet *set, AddressRange *range)
{
    tree_add(set, &range->node, range->base, 0);
}

static inline void range_set_remove(RangeSet *set, const AddressRange *range)
{
    tree_remove(set, &range->node);
}

/* Each of the rest returns NULL if there is none. */

static inline AddressRange *range_set_at_or_below(const RangeSet *set, uint64_t address)
{
    return (AddressRange *)tree_at_or_below(set, address);
}

static inline AddressRange *range_set_at_or_above(const RangeSet *set, uint64_t address)
{
    return (AddressRange *)tree_at_or_above(set, address);
}

static inline AddressRange *range_set_nearest(const RangeSet *set, uint64_t address)
{
    AddressRange *below = range_set_at_or_below(set, address);
    uint64_t end = below ? below->base + below->size : 0;
    if (address < end)
        return below;
    AddressRange *above = range_set_at_or_above(set, address);
    return !above || (below && address - end < above->base - address) ? below : above;
}

#endif
