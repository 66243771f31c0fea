#include "cpu/checks/runs.h"

#include <stdlib.h>

#include "cpu/checks/budget.h"

/* So that interleaved fields do not take a run each, runs this short merge and lose their sites. */
enum { SHORTEST_OWN_RUN = 4 };

void runs_add(Runs *runs, Run run)
{
    Run *last = runs->count ? &runs->items[runs->count - 1] : NULL;
    if (last && run_end(last) == run.start && last->length < LONGEST_RUN &&
        (last->site == run.site || last->length < SHORTEST_OWN_RUN ||
         (last->site == UNKNOWN_SITE && run.length < SHORTEST_OWN_RUN))) {
        last->site = last->site == run.site ? run.site : UNKNOWN_SITE;
        last->length += run.length;
        return;
    }
    if (!runs->items || runs->count == runs->capacity) {
        size_t more = runs->capacity / 2 + 1;
        Run *items = budget_check(realloc(runs->items, (runs->capacity + more) * sizeof run));
        if (!items)
            return;
        budget_charge(more * sizeof run);
        *runs = (Runs){items, runs->count, runs->capacity + more};
    }
    runs->items[runs->count++] = run;
}

/* The index of the first that ends after the offset. */
static size_t first_run_past(const Runs *runs, uint64_t offset)
{
    size_t low = 0, high = runs->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (run_end(&runs->items[middle]) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool runs_have(const Runs *runs, uint64_t offset)
{
    size_t index = first_run_past(runs, offset);
    return index < runs->count && runs->items[index].start <= offset;
}

bool runs_cover(const Runs *outer, const Runs *inner)
{
    size_t next = 0;
    for (size_t i = 0; i < inner->count; i++) {
        for (uint64_t at = inner->items[i].start; at < run_end(&inner->items[i]);) {
            while (next < outer->count && run_end(&outer->items[next]) <= at)
                next++;
            if (next == outer->count || outer->items[next].start > at)
                return false;
            at = run_end(&outer->items[next]);
        }
    }
    return true;
}

void runs_free(Runs *runs)
{
    budget_refund(runs->capacity * sizeof(Run));
    free(runs->items);
}
