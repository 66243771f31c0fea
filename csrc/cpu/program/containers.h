/* The executor's three containers. Each is ready for use when zeroed. */
#ifndef CUDA_EXT_CPU_CONTAINERS_H
#define CUDA_EXT_CPU_CONTAINERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    const char *start;
    size_t length;
} Span;

static inline Span span_of(const char *text)
{
    return (Span){text, strlen(text)};
}

static inline bool span_is(Span span, const char *text)
{
    size_t i = 0;
    while (i < span.length && text[i] && span.start[i] == text[i])
        i++;
    return i == span.length && !text[i];
}

/* `alignment` is a power of two. */
static inline uint64_t align_to(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

/* Zeroed pieces that are all freed together. */
typedef struct {
    struct RegionChunk *chunks;
    size_t used, capacity;
} Region;

void *region_allocate(Region *region, size_t size);
void region_free(Region *region);

/* A growing array; its items move. */
typedef struct {
    void *items;
    size_t count, capacity;
} Sequence;

/* Appends `count` zeroed items and returns the first. */
void *sequence_extend(Sequence *sequence, size_t item_size, size_t count);
void sequence_free(Sequence *sequence);

/* Maps a number and a name, which it does not copy, to a pointer other than NULL. */
typedef struct {
    struct DictionaryEntry *entries;
    size_t count, capacity;
} Dictionary;

void *dictionary_get(const Dictionary *dictionary, uint64_t number, Span name);
int dictionary_set(Dictionary *dictionary, uint64_t number, Span name, void *value);
void dictionary_free(Dictionary *dictionary);

#endif
