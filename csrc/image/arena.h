/* The memory, lists, tables and error of one reading, all released together.
 *
 * Every allocation, and every scan of bytes that a hostile image could have us repeat, is charged
 * to a budget that grows with the input. That is what keeps time and memory linear. */
#ifndef CUDA_EXT_IMAGE_ARENA_H
#define CUDA_EXT_IMAGE_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct image_arena {
    struct image_block *blocks;
    uint64_t budget;
    bool out_of_memory;
    char error[400];
};

void image_arena_init(struct image_arena *arena);
void image_arena_release(struct image_arena *arena);

/* Records the message and returns -1. */
int image_fail(struct image_arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void image_budget_for(struct image_arena *arena, size_t input_bytes);
int image_charge(struct image_arena *arena, uint64_t bytes);

/* Zeroed memory. */
void *image_allocate(struct image_arena *arena, size_t count, size_t item_size);
char *image_copy_text(struct image_arena *arena, const char *text, size_t length);
char *image_format(struct image_arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define IMAGE_LIST(type)                                                                           \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* A new zeroed item, or NULL. Pointers to earlier items go stale. */
#define IMAGE_APPEND(arena, list)                                                                  \
    image_append(arena, (void *)&(list).items, &(list).capacity, &(list).count,                    \
                 sizeof *(list).items)

/* `items` is the address of a list's pointer. */
void *image_append(struct image_arena *arena, void *items, size_t *capacity, size_t *count,
                   size_t item_size);
int image_reserve(struct image_arena *arena, void *items, size_t *capacity, size_t needed,
                  size_t item_size);

/* Maps text to a number other than zero. Keys are not copied. */
struct image_table {
    struct image_slot *slots;
    size_t count, capacity;
};

/* Zero if the key is absent. */
size_t image_table_get(const struct image_table *table, const char *key, size_t length);
int image_table_set(struct image_arena *arena, struct image_table *table, const char *key,
                    size_t length, size_t value);

#endif
