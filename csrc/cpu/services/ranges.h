/* A set of address ranges that do not overlap. The caller owns them, and does the locking. */
#ifndef CX_CPU_SERVICES_RANGES_H
#define CX_CPU_SERVICES_RANGES_H

#include <stdint.h>

typedef struct {
    uint64_t base;
    uint64_t size;
} AddressRange;

typedef struct {
    void *root;
} RangeSet;

int range_set_add(RangeSet *set, AddressRange *range);
void range_set_remove(RangeSet *set, const AddressRange *range);
void range_set_clear(RangeSet *set, void (*release)(void *range));

/* Each returns NULL if there is none. */
AddressRange *range_set_at_or_below(const RangeSet *set, uint64_t address);
AddressRange *range_set_at_or_above(const RangeSet *set, uint64_t address);
AddressRange *range_set_nearest(const RangeSet *set, uint64_t address);

#endif
