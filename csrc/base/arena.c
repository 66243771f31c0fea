#include "base/arena.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define SEES_OVERRUNS
#endif
#endif

/* A larger allocation has a block to itself. Under the sanitizer all do, so that it sees overruns.
 */
#if defined(__SANITIZE_ADDRESS__) || defined(SEES_OVERRUNS)
enum { LARGEST_SHARED = 0 };
#else
enum { LARGEST_SHARED = 2048 };
#endif

enum { SHARED_BLOCK_BYTES = 16384, BASE_BUDGET = 32 << 20, BUDGET_PER_INPUT_BYTE = 256 };

typedef struct ArenaBlock {
    struct ArenaBlock *next, *previous;
    max_align_t data[];
} Block;

void arena_release(Arena *arena)
{
    for (Block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (Arena){0};
}

int arena_fail(Arena *arena, const char *format, ...)
{
    char message[sizeof arena->error]; /* an argument may be the previous error */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(arena->error, message, strlen(message) + 1);
    return -1;
}

void arena_budget_for(Arena *arena, size_t input_bytes)
{
    if (!arena->budget)
        arena->budget = arena->spent + BASE_BUDGET;
    arena->budget += (uint64_t)input_bytes * BUDGET_PER_INPUT_BYTE;
}

int arena_charge(Arena *arena, uint64_t bytes)
{
    if (arena->budget && bytes > arena->budget - arena->spent)
        return arena_fail(arena, "the input expands to more than %d times its size",
                          BUDGET_PER_INPUT_BYTE);
    arena->spent += bytes;
    return 0;
}

/* Has the block's neighbours point to it, now that it is new or has moved. */
static void *link_block(Arena *arena, Block *block)
{
    if (!block) {
        arena->out_of_memory = true;
        arena_fail(arena, "out of memory");
        return NULL;
    }
    *(block->previous ? &block->previous->next : &arena->blocks) = block;
    if (block->next)
        block->next->previous = block;
    return block->data;
}

static void *add_block(Arena *arena, size_t size)
{
    Block *block = size <= PTRDIFF_MAX ? calloc(1, sizeof *block + size) : NULL;
    if (block)
        block->next = arena->blocks;
    return link_block(arena, block);
}

static Block *block_of(void *memory)
{
    return (Block *)((char *)memory - offsetof(Block, data));
}

void *arena_allocate(Arena *arena, size_t count, size_t item_size)
{
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size))
        size = SIZE_MAX;
    if (arena_charge(arena, size) < 0)
        return NULL;
    if (size > LARGEST_SHARED)
        return add_block(arena, size);
    size = align_to(size, _Alignof(max_align_t));
    if (!arena->spare || size > arena->spare_bytes) {
        arena->spare = add_block(arena, SHARED_BLOCK_BYTES);
        arena->spare_bytes = SHARED_BLOCK_BYTES;
        if (!arena->spare)
            return NULL;
    }
    arena->spare += size;
    arena->spare_bytes -= size;
    return arena->spare - size;
}

void *arena_enlarge(Arena *arena, void *memory, size_t size, size_t new_size)
{
    if (size <= LARGEST_SHARED) {
        void *larger = arena_allocate(arena, new_size, 1);
        return larger && size ? memcpy(larger, memory, size) : larger;
    }
    if (arena_charge(arena, new_size - size) < 0)
        return NULL;
    return link_block(arena, new_size <= PTRDIFF_MAX
                                 ? realloc(block_of(memory), sizeof(Block) + new_size)
                                 : NULL);
}

void arena_discard(Arena *arena, void *memory, size_t size)
{
    if (size <= LARGEST_SHARED)
        return;
    Block *block = block_of(memory);
    *(block->previous ? &block->previous->next : &arena->blocks) = block->next;
    if (block->next)
        block->next->previous = block->previous;
    free(block);
}

void *arena_copy(Arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_allocate(arena, size + 1, 1);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

char *arena_format(Arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = arena_allocate(arena, length < 0 ? SIZE_MAX : (size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}
