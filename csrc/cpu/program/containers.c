#include "cpu/program/containers.h"

#include <stdlib.h>

enum { CHUNK_BYTES = 16384 };

struct RegionChunk {
    struct RegionChunk *next;
    _Alignas(16) char bytes[];
};

void *region_allocate(Region *region, size_t size)
{
    size = align_to(size, 16);
    if (!region->chunks || size > region->capacity - region->used) {
        size_t capacity = size > CHUNK_BYTES ? size : CHUNK_BYTES;
        struct RegionChunk *chunk = calloc(1, sizeof *chunk + capacity);
        if (!chunk)
            return NULL;
        chunk->next = region->chunks;
        *region = (Region){chunk, 0, capacity};
    }
    region->used += size;
    return region->chunks->bytes + region->used - size;
}

void region_free(Region *region)
{
    for (struct RegionChunk *chunk = region->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *region = (Region){0};
}

void *sequence_extend(Sequence *sequence, size_t item_size, size_t count)
{
    size_t needed = sequence->count + count;
    if (!sequence->items || needed > sequence->capacity) {
        size_t capacity = needed + needed / 2 + 8;
        void *items = realloc(sequence->items, capacity * item_size);
        if (!items)
            return NULL;
        sequence->items = items;
        sequence->capacity = capacity;
    }
    void *first = (char *)sequence->items + sequence->count * item_size;
    sequence->count = needed;
    return memset(first, 0, count * item_size);
}

void sequence_free(Sequence *sequence)
{
    free(sequence->items);
    *sequence = (Sequence){0};
}

typedef struct DictionaryEntry {
    uint64_t number;
    Span name;
    void *value;
} Entry;

static uint64_t hash(uint64_t number, Span name)
{
    uint64_t state = (number ^ number >> 32) * 0x9E3779B97F4A7C15U;
    for (size_t i = 0; i < name.length; i++)
        state = (state ^ (uint8_t)name.start[i]) * 0x100000001B3U;
    state = (state ^ state >> 32) * 0x9E3779B97F4A7C15U;
    return state ^ state >> 29;
}

/* The key's entry, or the empty one where it belongs. */
static Entry *probe(const Dictionary *dictionary, uint64_t number, Span name)
{
    for (uint64_t i = hash(number, name);; i++) {
        Entry *entry = &dictionary->entries[i & (dictionary->capacity - 1)];
        if (!entry->value || (entry->number == number && entry->name.length == name.length &&
                              memcmp(entry->name.start, name.start, name.length) == 0))
            return entry;
    }
}

void *dictionary_get(const Dictionary *dictionary, uint64_t number, Span name)
{
    return dictionary->count ? probe(dictionary, number, name)->value : NULL;
}

static int enlarge(Dictionary *dictionary)
{
    Dictionary larger = {NULL, dictionary->count,
                         dictionary->capacity ? dictionary->capacity * 2 : 64};
    larger.entries = calloc(larger.capacity, sizeof(Entry));
    if (!larger.entries)
        return -1;
    for (size_t i = 0; i < dictionary->capacity; i++) {
        const Entry *entry = &dictionary->entries[i];
        if (entry->value)
            *probe(&larger, entry->number, entry->name) = *entry;
    }
    free(dictionary->entries);
    *dictionary = larger;
    return 0;
}

int dictionary_set(Dictionary *dictionary, uint64_t number, Span name, void *value)
{
    if (dictionary->count >= dictionary->capacity / 2 && enlarge(dictionary) < 0)
        return -1;
    Entry *entry = probe(dictionary, number, name);
    dictionary->count += !entry->value;
    *entry = (Entry){number, name, value};
    return 0;
}

void dictionary_free(Dictionary *dictionary)
{
    free(dictionary->entries);
    *dictionary = (Dictionary){0};
}
