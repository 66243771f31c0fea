#include "base/table.h"

typedef struct TableSlot {
    uint64_t number;
    Span name;
    uintptr_t value;
} Slot;

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 32;
}

/* The key's slot, or the empty one where it belongs. */
static Slot *find_slot(const Table *table, uint64_t number, Span name)
{
    /* Seeded by an address, so that no input can be made to collide. */
    uint64_t hash = mix((uintptr_t)table->slots, number), word;
    size_t at = 0;
    for (; name.length - at >= sizeof word; at += sizeof word) {
        memcpy(&word, name.start + at, sizeof word);
        hash = mix(hash, word);
    }
    for (word = name.length; at < name.length; at++)
        word = word << 8 | (unsigned char)name.start[at];
    for (hash = mix(mix(hash, word), 0);; hash++) {
        Slot *slot = &table->slots[hash & (table->capacity - 1)];
        if (!slot->value || (slot->number == number && slot->name.length == name.length &&
                             memcmp(slot->name.start, name.start, name.length) == 0))
            return slot;
    }
}

uintptr_t table_get(const Table *table, uint64_t number, Span name)
{
    return table->count ? find_slot(table, number, name)->value : 0;
}

static int enlarge(Arena *arena, Table *table)
{
    Table larger = {.count = table->count, .capacity = table->capacity ? 2 * table->capacity : 32};
    larger.slots = arena_allocate(arena, larger.capacity, sizeof(Slot));
    if (!larger.slots)
        return -1;
    for (size_t i = 0; i < table->capacity; i++) {
        const Slot *slot = &table->slots[i];
        if (slot->value)
            *find_slot(&larger, slot->number, slot->name) = *slot;
    }
    arena_discard(arena, table->slots, table->capacity * sizeof(Slot));
    *table = larger;
    return 0;
}

int table_set(Arena *arena, Table *table, uint64_t number, Span name, uintptr_t value)
{
    if (2 * table->count >= table->capacity && enlarge(arena, table) < 0)
        return -1;
    Slot *slot = find_slot(table, number, name);
    table->count += !slot->value;
    *slot = (Slot){number, name, value};
    return 0;
}
