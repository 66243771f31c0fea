#include "cpu/checks/sites.h"

enum { DEEPEST_CALLS = 32 };

typedef struct Site {
    unsigned depth;
    const Instruction *instructions[]; /* its own, then the calls from the innermost */
} Site;

static uint32_t append(Sites *sites, const Frame *frame, const Instruction *in, uint64_t key)
{
    const Instruction *instructions[DEEPEST_CALLS] = {in};
    unsigned depth = 1;
    for (; frame->caller; frame = frame->caller) {
        if (frame->caller->function == frame->function)
            continue;
        depth -= depth == DEEPEST_CALLS; /* the outermost call is the likeliest to be the user's */
        instructions[depth++] = frame->call;
    }
    size_t size = depth * sizeof(const Instruction *);
    Site *site = arena_allocate(&sites->memory, 1, sizeof *site + size);
    Site **entry = site ? LIST_APPEND(&sites->memory, sites->all) : NULL;
    if (!entry)
        return UNKNOWN_SITE;
    site->depth = depth;
    memcpy((void *)site->instructions, (const void *)instructions, size);
    *entry = site;
    table_set(&sites->memory, &sites->numbers, key, span_of(""), sites->all.count);
    return (uint32_t)sites->all.count;
}

uint32_t site_add(Sites *sites, const Frame *frame, const Instruction *in, uint64_t key)
{
    mutex_lock(&sites->lock);
    uint32_t number = (uint32_t)table_get(&sites->numbers, key, span_of(""));
    if (!number && sites->all.count + 1 < 1 << SITE_BITS)
        number = append(sites, frame, in, key);
    mutex_unlock(&sites->lock);
    return number;
}

static const Site *site_at(Sites *sites, uint32_t number)
{
    mutex_lock(&sites->lock);
    const Site *site = number == UNKNOWN_SITE ? NULL : sites->all.items[number - 1];
    mutex_unlock(&sites->lock);
    return site;
}

const Instruction *site_instruction(Sites *sites, uint32_t number)
{
    const Site *site = site_at(sites, number);
    return site ? site->instructions[0] : NULL;
}

void site_describe(Sites *sites, uint32_t number, const ExecProgram *program, Json *json)
{
    const Site *site = site_at(sites, number);
    const char *separator = "";
    json_add(json, "[");
    for (unsigned i = 0; site && i < site->depth; i++) {
        for (uint32_t at = site->instructions[i]->location; at;) {
            const Location *location = &program->locations.items[at - 1];
            at = location->inlined_at;
            if (!location->file->path || !location->line)
                continue;
            json_add(json, "%s[", separator);
            json_add_string(json, location->file->path);
            json_add(json, ",%u]", location->line);
            separator = ",";
        }
    }
    json_add(json, "]");
}
