/* Hash tables that live in an arena. A table is empty when zeroed.
 *
 * A key is a number and a name, of which most users need only one; the name is not copied. A value
 * is a number or an address, and 0 stands for none. */
#ifndef CX_BASE_TABLE_H
#define CX_BASE_TABLE_H

#include "base/arena.h"

typedef struct {
    struct TableSlot *slots;
    size_t count, capacity;
} Table;

uintptr_t table_get(const Table *table, uint64_t number, Span name);
int table_set(Arena *arena, Table *table, uint64_t number, Span name, uintptr_t value);

#endif
