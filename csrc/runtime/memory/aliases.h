/* Second names for memory. A wrapper of our own memory holds that as its base, and work on it is
 * work on the base. Wrappers of foreign memory find each other by address. */
#ifndef CX_RUNTIME_MEMORY_ALIASES_H
#define CX_RUNTIME_MEMORY_ALIASES_H

#include "runtime/memory/resource.h"

/* For a new wrapper: gives it its base, or the uses of the dead wrappers of its memory. */
int aliases_join(Resource *wrapper);

/* The next live resource over those bytes, after `previous`, which is NULL at first: our own memory
 * if it is that, and else each wrapper. */
const Range *aliases_next(const Range *previous, uintptr_t address, size_t nbytes);
/* resource_hand_over, for any resource. */
int aliases_hand_over(Resource *resource, Stream *consumer);
/* Prepares a wrapper for wait_for_resource. */
int aliases_before_wait(Resource *wrapper);

/* Foreign arrays that were found to have no other name, so that a loop looks each up once. */
typedef struct {
    uintptr_t address;
    size_t nbytes;
    uint64_t ranges_added;
} LoneArray;

enum { LONE_ARRAY_BITS = 10 };
extern LoneArray lone_arrays[1 << LONE_ARRAY_BITS];

static inline LoneArray *lone_array_slot(uintptr_t address)
{
    return &lone_arrays[address * 0x9E3779B97F4A7C15U >> (64 - LONE_ARRAY_BITS)];
}

static inline bool is_known_alone(uintptr_t address, size_t nbytes)
{
    const LoneArray *known = lone_array_slot(address);
    return known->address == address && known->nbytes >= nbytes &&
           known->ranges_added == ranges_added;
}

#endif
