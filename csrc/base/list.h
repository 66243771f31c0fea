/* Growing arrays that live in an arena. A list is empty when zeroed, and its items move. */
#ifndef CX_BASE_LIST_H
#define CX_BASE_LIST_H

#include "base/arena.h"

#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Adds `more` zeroed items and gives the first, or NULL. */
#define LIST_EXTEND(arena, list, more)                                                             \
    ((__typeof__((list).items))list_extend(arena, (void *)&(list).items, &(list).count,            \
                                           &(list).capacity, more, sizeof *(list).items))
#define LIST_APPEND(arena, list) LIST_EXTEND(arena, list, 1)

/* `items` is the address of the list's pointer. */
static inline void *list_extend(Arena *arena, void *items, size_t *count, size_t *capacity,
                                size_t more, size_t item_size)
{
    char *first;
    memcpy((void *)&first, items, sizeof first);
    if (!first || more > *capacity - *count) {
        size_t larger = *count + more + *count / 2 + 2;
        bool overflows = more > SIZE_MAX / 4 / item_size;
        first = arena_enlarge(arena, first, *capacity * item_size,
                              overflows ? SIZE_MAX : larger * item_size);
        if (!first)
            return NULL;
        memcpy(items, (void *)&first, sizeof first);
        *capacity = larger;
    }
    *count += more;
    return memset(first + (*count - more) * item_size, 0, more * item_size);
}

#endif
