#include "cpu/services/ranges.h"

#include <search.h>
#include <stddef.h>

static int compare_bases(const void *left, const void *right)
{
    uint64_t a = ((const AddressRange *)left)->base, b = ((const AddressRange *)right)->base;
    return (a > b) - (a < b);
}

int range_set_add(RangeSet *set, AddressRange *range)
{
    return tsearch(range, &set->root, compare_bases) ? 0 : -1;
}

void range_set_remove(RangeSet *set, const AddressRange *range)
{
    tdelete(range, &set->root, compare_bases);
}

void range_set_clear(RangeSet *set, void (*release)(void *range))
{
    tdestroy(set->root, release);
    set->root = NULL;
}

typedef struct {
    uint64_t address;
    AddressRange *below, *above;
} Neighbours;

/* The path down a search tree passes both neighbours of a key that it lacks. */
static int note_neighbour(const void *key, const void *item)
{
    Neighbours *neighbours = (Neighbours *)key;
    AddressRange *range = (AddressRange *)item;
    if (range->base <= neighbours->address) {
        neighbours->below = range;
        return 1;
    }
    neighbours->above = range;
    return -1;
}

static Neighbours find_neighbours(const RangeSet *set, uint64_t address)
{
    Neighbours neighbours = {.address = address};
    tfind(&neighbours, &set->root, note_neighbour);
    return neighbours;
}

AddressRange *range_set_at_or_below(const RangeSet *set, uint64_t address)
{
    return find_neighbours(set, address).below;
}

AddressRange *range_set_at_or_above(const RangeSet *set, uint64_t address)
{
    Neighbours near = find_neighbours(set, address);
    return near.below && near.below->base == address ? near.below : near.above;
}

AddressRange *range_set_nearest(const RangeSet *set, uint64_t address)
{
    Neighbours near = find_neighbours(set, address);
    if (!near.below || !near.above)
        return near.below ? near.below : near.above;
    uint64_t end = near.below->base + near.below->size;
    return address < end || address - end < near.above->base - address ? near.below : near.above;
}
