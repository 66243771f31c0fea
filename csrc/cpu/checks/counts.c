#include "cpu/checks/counts.h"

#include <stdlib.h>

#include "cpu/checks/totals.h"
#include "cpu/checks/traffic.h"
#include "cpu/run/fault.h"

typedef struct Tallies {
    struct Tallies *next;
    Arena memory;
    SiteCache cache;
    LIST(Tally) by_site;
    Tally *current; /* of the instruction that is running */
} Tallies;

static int give_up(Counter *self, Grid *grid)
{
    self->lacks_memory = true;
    stop_grid(grid);
    return -1;
}

static int begin_block(Observer *observer, Worker *worker, Block *block)
{
    (void)block;
    Counter *self = (Counter *)observer;
    if (worker->observed[observer->index])
        return 0;
    Tallies *tallies = calloc(1, sizeof *tallies);
    if (!tallies)
        return give_up(self, worker->grid);
    worker->observed[observer->index] = tallies;
    mutex_lock(&self->sites.lock);
    tallies->next = self->tallies;
    self->tallies = tallies;
    mutex_unlock(&self->sites.lock);
    return 0;
}

static int count_instruction(Observer *observer, Warp *warp, const Instruction *in, Lanes lanes)
{
    Counter *self = (Counter *)observer;
    Tallies *tallies = warp->worker->observed[observer->index];
    size_t site = site_number(&self->sites, &tallies->cache, warp, in, in->location + UINT64_C(1));
    size_t count = tallies->by_site.count;
    if (site >= count && !LIST_EXTEND(&tallies->memory, tallies->by_site, site + 1 - count))
        return give_up(self, warp->worker->grid);
    tallies->current = &tallies->by_site.items[site];
    tallies->current->of[INSTRUCTIONS]++;
    tallies->current->of[ACTIVE_LANES] += (unsigned)__builtin_popcount(lanes);
    return 0;
}

static int count_access(Observer *observer, Warp *warp, const MemoryAccess *access)
{
    Tally *tally = ((Tallies *)warp->worker->observed[observer->index])->current;
    if (access->certainty > SPECULATIVE)
        return 0;
    if (access->is_shared) {
        tally->of[BANK_CONFLICTS] +=
            count_bank_conflicts(access->offsets, access->lanes, access->size, access->kind);
    } else if (access->in->space != SPACE_CONST) {
        /* Every allocation starts at the edge of a sector. */
        tally->of[REQUESTS] += !access->continues;
        tally->of[SECTORS] += count_sectors(access->offsets, access->lanes, access->size);
    }
    return 0;
}

void counter_begin(Counter *counter)
{
    *counter = (Counter){
        .observer = {.begin_block = begin_block,
                     .instruction = count_instruction,
                     .access = count_access},
        .sites.lock = MUTEX_INIT,
    };
}

static int add_to_totals(Counter *self, uint32_t site, const ExecProgram *program, uint64_t tag)
{
    Json json = {0};
    site_describe(&self->sites, site, program, &json);
    char *stack = json_finish(&json);
    int status = stack ? 0 : -1;
    for (const Tallies *each = self->tallies; status == 0 && each; each = each->next)
        if (site < each->by_site.count && each->by_site.items[site].of[INSTRUCTIONS])
            status = totals_add(tag, stack, &each->by_site.items[site]);
    free(stack);
    return status;
}

int counter_end(Counter *counter, const ExecProgram *program, uint64_t tag)
{
    int status = counter->lacks_memory ? -1 : 0;
    for (uint32_t site = 0; site <= counter->sites.all.count && status == 0; site++)
        status = add_to_totals(counter, site, program, tag);
    for (Tallies *each = counter->tallies, *next; each; each = next) {
        next = each->next;
        arena_release(&each->memory);
        free(each);
    }
    arena_release(&counter->sites.memory);
    return status;
}
