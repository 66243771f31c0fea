#include "image/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BASE_BUDGET = 32 << 20, BUDGET_PER_INPUT_BYTE = 256 };

/* One malloc an allocation, so that the sanitizers see every overrun. */
struct image_block {
    struct image_block *next;
    max_align_t data[];
};

struct image_slot {
    const char *key;
    size_t length;
    size_t value;
};

void image_arena_init(struct image_arena *arena)
{
    *arena = (struct image_arena){.budget = BASE_BUDGET};
}

void image_arena_release(struct image_arena *arena)
{
    while (arena->blocks) {
        struct image_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}

int image_fail(struct image_arena *arena, const char *format, ...)
{
    char message[sizeof arena->error]; /* an argument may be the previous error */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(arena->error, message, strlen(message) + 1);
    return -1;
}

void image_budget_for(struct image_arena *arena, size_t input_bytes)
{
    arena->budget += (uint64_t)input_bytes * BUDGET_PER_INPUT_BYTE;
}

int image_charge(struct image_arena *arena, uint64_t bytes)
{
    if (bytes > arena->budget)
        return image_fail(arena, "the input expands to more than %d times its size",
                          BUDGET_PER_INPUT_BYTE);
    arena->budget -= bytes;
    return 0;
}

void *image_allocate(struct image_arena *arena, size_t count, size_t item_size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, item_size, &bytes))
        bytes = SIZE_MAX;
    if (image_charge(arena, bytes) < 0)
        return NULL;
    struct image_block *block = calloc(1, sizeof *block + bytes);
    if (!block) {
        arena->out_of_memory = true;
        image_fail(arena, "out of memory");
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

char *image_copy_text(struct image_arena *arena, const char *text, size_t length)
{
    char *copy = image_allocate(arena, length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

char *image_format(struct image_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = image_allocate(arena, length < 0 ? SIZE_MAX : (size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

int image_reserve(struct image_arena *arena, void *items, size_t *capacity, size_t needed,
                  size_t item_size)
{
    if (needed <= *capacity)
        return 0;
    size_t larger = 2 * needed;
    void *before, *after = image_allocate(arena, larger, item_size);
    if (!after)
        return -1;
    memcpy((void *)&before, items, sizeof before);
    if (*capacity)
        memcpy(after, before, *capacity * item_size);
    memcpy(items, (void *)&after, sizeof after);
    *capacity = larger;
    return 0;
}

void *image_append(struct image_arena *arena, void *items, size_t *capacity, size_t *count,
                   size_t item_size)
{
    char *first;
    if (image_reserve(arena, items, capacity, *count + 1, item_size) < 0)
        return NULL;
    memcpy((void *)&first, items, sizeof first);
    return first + (*count)++ * item_size;
}

static struct image_slot *find_slot(const struct image_table *table, const char *key, size_t length)
{
    /* Seeded by an address, so that a file cannot be made to collide. */
    uint64_t hash = (uintptr_t)table->slots ^ length;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        if (length - at >= 8)
            memcpy(&word, key + at, 8);
        else
            memcpy(&word, key + at, length - at);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 32;
    }
    for (hash = hash * 0x9E3779B97F4A7C15U >> 32;; hash++) {
        struct image_slot *slot = &table->slots[hash & (table->capacity - 1)];
        if (!slot->key || (slot->length == length && memcmp(slot->key, key, length) == 0))
            return slot;
    }
}

size_t image_table_get(const struct image_table *table, const char *key, size_t length)
{
    return table->count ? find_slot(table, key, length)->value : 0;
}

static int grow_table(struct image_arena *arena, struct image_table *table)
{
    struct image_table larger = {.count = table->count,
                                 .capacity = table->capacity ? 2 * table->capacity : 16};
    larger.slots = image_allocate(arena, larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return -1;
    for (size_t i = 0; i < table->capacity; i++) {
        const struct image_slot *slot = &table->slots[i];
        if (slot->key)
            *find_slot(&larger, slot->key, slot->length) = *slot;
    }
    *table = larger;
    return 0;
}

int image_table_set(struct image_arena *arena, struct image_table *table, const char *key,
                    size_t length, size_t value)
{
    if (2 * table->count >= table->capacity && grow_table(arena, table) < 0)
        return -1;
    struct image_slot *slot = find_slot(table, key, length);
    table->count += !slot->key;
    *slot = (struct image_slot){key, length, value};
    return 0;
}
