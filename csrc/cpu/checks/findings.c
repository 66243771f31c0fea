#include "cpu/checks/findings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cpu/program/names.h"
#include "cpu/run/fault.h"

char *describe_launch(const ExecLaunch *launch, uint64_t tag)
{
    const ExecKernel *kernel = launch->kernel;
    Json json = {0};
    json_add(&json, "{\"program\":%" PRIu64 ",\"kernel\":", tag);
    json_add_string(&json, kernel->name);
    json_add(&json, ",\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u],\"parameters\":[", launch->grid[0],
             launch->grid[1], launch->grid[2], launch->block[0], launch->block[1],
             launch->block[2]);
    /* For each, the words that could be pointers. */
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const ExecParameter *parameter = &kernel->parameters[i];
        json_add(&json, i ? ",[" : "[");
        for (uint32_t at = 0; at + sizeof(uint64_t) <= parameter->size; at += sizeof(uint64_t)) {
            uint64_t word;
            memcpy(&word, (const char *)launch->parameters + parameter->offset + at, sizeof word);
            json_add(&json, "%s%" PRIu64, at ? "," : "", word);
        }
        json_add(&json, "]");
    }
    json_add(&json, "]}");
    return json_finish(&json);
}

static void describe_memory(Json *json, const char *space, const char *symbol, uint64_t start,
                            uint64_t size, uint64_t offset)
{
    char room[MAX_SPELLED_NAME];
    json_add(json, "\"memory\":{\"space\":\"%s\",\"symbol\":", space);
    json_add_string(json, symbol);
    json_add(json, ",\"name\":");
    json_add_string(json, symbol ? source_name(symbol, room) : NULL);
    json_add(json, ",\"start\":%" PRIu64 ",\"size\":%" PRIu64 ",\"offset\":%" PRIu64 "}", start,
             size, offset);
}

void describe_global_memory(Json *json, const Tracking *tracking, uint64_t offset)
{
    describe_memory(json, tracking->is_heap ? "heap" : "global", tracking->name,
                    tracking->base + tracking->lead, tracking->size - tracking->lead,
                    offset - tracking->lead);
}

static void describe_shared_memory(Json *json, const Inquiry *inquiry, uint64_t offset)
{
    const ExecProgram *program = inquiry->program;
    SharedStretch found = {NULL, program->stretches[DYNAMIC_STRETCH].offset,
                           inquiry->launch->dynamic_shared};
    for (uint32_t i = RESERVED_STRETCH; i < program->stretch_count; i++)
        if (offset - program->stretches[i].offset < program->stretches[i].size)
            found = program->stretches[i];
    if (!found.name)
        found.name = program->stretches[DYNAMIC_STRETCH].name;
    describe_memory(json, "shared", found.name, 0, found.size, offset - found.offset);
}

static void describe_party(Json *json, Inquiry *inquiry, const Party *party)
{
    const Instruction *in = site_instruction(&inquiry->sites, party->site);
    json_add(json,
             "{\"work\":%s,\"action\":\"%s\",\"block\":%" PRIu64 ",\"thread\":%u,\"ptx_line\":%u,"
             "\"stack\":",
             inquiry->work, party->action, party->block, party->thread, in ? in->ptx_line : 0);
    site_describe(&inquiry->sites, party->site, inquiry->program, json);
    json_add(json, ",\"lacks_fence\":%d}", party->lacks_fence);
}

char *report_hazard(Inquiry *inquiry, const char *kind, const MemoryAccess *access, uint64_t offset,
                    const Party *parties, unsigned count)
{
    Json json = {0};
    uint8_t traits = function_of_kernel(inquiry->launch->kernel)->reached_traits;
    json_add(&json, "{\"kind\":\"%s\",\"size\":%u,\"has_flags\":%d,", kind, access->size,
             (traits & TRAIT_OBSERVES) != 0);
    if (access->is_shared)
        describe_shared_memory(&json, inquiry, offset);
    else
        describe_global_memory(&json, access->tracking, offset);
    json_add(&json, ",\"parties\":[");
    for (unsigned i = 0; i < count; i++) {
        json_add(&json, "%s", i ? "," : "");
        describe_party(&json, inquiry, &parties[i]);
    }
    json_add(&json, "]}");
    return json_finish(&json);
}

char *report_limit(const char *limit, uint64_t value)
{
    Json json = {0};
    json_add(&json, "{\"kind\":\"limit\",\"limit\":\"%s\",\"value\":%" PRIu64 "}", limit, value);
    return json_finish(&json);
}

int conclude(Inquiry *inquiry, Grid *grid, char *report)
{
    if (!stop_grid(grid)) {
        free(report);
        return -1;
    }
    inquiry->report = report;
    return exec_fail(grid->error, EXEC_STOPPED_BY_OBSERVER, "a check has failed");
}
