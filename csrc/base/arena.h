/* The memory of one job, all released together, and the reason why the job failed.
 *
 * An arena is ready for use when zeroed. One that holds what is made of hostile input can be given
 * a budget that grows with that input. Every allocation is charged to it, and so should be every
 * scan that the input could have us repeat: time and memory then stay linear. */
#ifndef CX_BASE_ARENA_H
#define CX_BASE_ARENA_H

#include "base/text.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct {
    struct ArenaBlock *blocks;
    char *spare; /* what is left of the block that small allocations share */
    size_t spare_bytes;
    uint64_t budget, spent; /* a budget of 0 is no limit */
    bool out_of_memory;
    char error[400];
} Arena;

/* `alignment` is a power of two. */
static inline uint64_t align_to(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

/* Leaves the arena ready for another job. */
void arena_release(Arena *arena);

/* Records the message and returns -1. The functions below do so too when they fail. */
int arena_fail(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sets a budget for so much input, or raises the one that is set. */
void arena_budget_for(Arena *arena, size_t input_bytes);
int arena_charge(Arena *arena, uint64_t bytes);

/* Zeroed memory. */
void *arena_allocate(Arena *arena, size_t count, size_t item_size);
/* Moves an allocation of `size` bytes to a larger one, whose new bytes are not set. */
void *arena_enlarge(Arena *arena, void *memory, size_t size, size_t new_size);
/* Gives back an allocation of `size` bytes early, if it is large enough to matter. */
void arena_discard(Arena *arena, void *memory, size_t size);

/* The copy is followed by a NUL. */
void *arena_copy(Arena *arena, const void *bytes, size_t size);
char *arena_format(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
