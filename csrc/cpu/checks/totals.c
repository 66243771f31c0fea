#include "cpu/checks/totals.h"

#include <inttypes.h>

#include "base/table.h"
#include "cpu/checks/json.h"
#include "os/lock.h"

typedef struct {
    uint64_t tag;
    const char *stack;
    Tally tally;
} Row;

static struct {
    Mutex lock;
    Arena memory;
    Table positions; /* 1 + an index into `rows`, by tag and stack */
    LIST(Row) rows;
} totals = {.lock = MUTEX_INIT};

static Tally *total_for(uint64_t tag, const char *stack)
{
    size_t position = table_get(&totals.positions, tag, span_of(stack));
    if (position)
        return &totals.rows.items[position - 1].tally;
    const char *kept = arena_copy(&totals.memory, stack, strlen(stack));
    Row *row = kept ? LIST_APPEND(&totals.memory, totals.rows) : NULL;
    if (!row)
        return NULL;
    *row = (Row){.tag = tag, .stack = kept};
    table_set(&totals.memory, &totals.positions, tag, span_of(kept), totals.rows.count);
    return &row->tally;
}

int totals_add(uint64_t tag, const char *stack, const Tally *tally)
{
    mutex_lock(&totals.lock);
    Tally *total = total_for(tag, stack);
    for (int measure = 0; total && measure < MEASURES; measure++)
        total->of[measure] += tally->of[measure];
    mutex_unlock(&totals.lock);
    return total ? 0 : -1;
}

char *totals_take(void)
{
    Json json = {0};
    const char *separator = "";
    json_add(&json, "[");
    mutex_lock(&totals.lock);
    for (size_t i = 0; i < totals.rows.count; i++) {
        const Row *row = &totals.rows.items[i];
        json_add(&json, "%s[%" PRIu64 ",%s", separator, row->tag, row->stack);
        for (int measure = 0; measure < MEASURES; measure++)
            json_add(&json, ",%" PRIu64, row->tally.of[measure]);
        json_add(&json, "]");
        separator = ",";
    }
    arena_release(&totals.memory);
    totals.positions = (Table){0};
    memset(&totals.rows, 0, sizeof totals.rows);
    mutex_unlock(&totals.lock);
    json_add(&json, "]");
    return json_finish(&json);
}
