#include "cpu/run/memory.h"

#include <stdio.h>

#include "cpu/program/names.h"
#include "cpu/run/fault.h"

typedef struct {
    Warp *warp;
    const Instruction *in;
    unsigned lane;
    Access access;
    uint64_t address;
} Request;

static int refuse_access(const Request *request, ExecStatus status, const char *reason)
{
    static const char *const verbs[] = {"read", "write", "atomic update"};
    return fault(request->warp, request->in, request->lane, status, "%s of %u byte%s at 0x%llx %s",
                 verbs[request->access.kind], request->access.size,
                 request->access.size == 1 ? "" : "s", (unsigned long long)request->address,
                 reason);
}

static bool holds(uint64_t base, uint64_t size, const Request *request)
{
    uint64_t offset = request->address - base;
    return offset < size && size - offset >= request->access.size;
}

/* `what` and `name` say what lies at the mapping. */
static int refuse_near(const Request *request, const Mapping *mapping, const char *what,
                       const char *name)
{
    char object[320], reason[480];
    char spelled[MAX_SPELLED_NAME];
    snprintf(object, sizeof object, "%s%s of %llu bytes", what, source_name(name, spelled),
             (unsigned long long)mapping->size);
    long long offset = (long long)(request->address - mapping->base);
    if (holds(mapping->base, mapping->size, request)) {
        snprintf(reason, sizeof reason, "is misaligned: offset %lld in %s", offset, object);
        return refuse_access(request, EXEC_MISALIGNED_ADDRESS, reason);
    }
    snprintf(reason, sizeof reason, "is out of bounds: offset %lld from the start of %s", offset,
             object);
    return refuse_access(request, EXEC_ILLEGAL_ADDRESS, reason);
}

static int check(const Request *request, const Mapping *mapping, const char *what, const char *name)
{
    if (holds(mapping->base, mapping->size, request) &&
        !(request->address & (request->access.size - 1)))
        return 0;
    return refuse_near(request, mapping, what, name);
}

static int map_shared(const Request *request, uint64_t window, Mapping *mapping)
{
    const Grid *grid = request->warp->worker->grid;
    /* Rounding finds the nearest variable for an address just below one, too. */
    uint64_t stretch =
        (request->address - window + (1U << (SHARED_STRETCH_BITS - 1))) >> SHARED_STRETCH_BITS;
    if (stretch < DYNAMIC_STRETCH || stretch >= grid->program->stretch_count)
        return refuse_access(request, EXEC_ILLEGAL_ADDRESS,
                             "is out of bounds: no shared variable is near");
    const SharedStretch *variable = &grid->program->stretches[stretch];
    bool dynamic = stretch == DYNAMIC_STRETCH;
    *mapping = (Mapping){window + (stretch << SHARED_STRETCH_BITS),
                         dynamic ? grid->launch->dynamic_shared : variable->size,
                         request->warp->block->shared + variable->offset, 0, true};
    return dynamic ? check(request, mapping, "the launch's dynamic shared memory", "")
                   : check(request, mapping, "shared variable ", variable->name);
}

static int map_local(const Request *request, uint64_t window, Mapping *mapping)
{
    const Warp *warp = request->warp;
    if ((request->address - window) >> 30 != KERNEL_PARAMETERS >> 30) {
        *mapping = (Mapping){window, warp->frame->local_top, warp->local, warp->local_stride, true};
        return check(request, mapping, "the thread's local memory", "");
    }
    const ExecLaunch *launch = warp->worker->grid->launch;
    *mapping = (Mapping){window + KERNEL_PARAMETERS, launch->kernel->parameter_bytes,
                         (char *)launch->parameters, 0, true};
    if (request->access.kind != ACCESS_READ)
        return refuse_access(request, EXEC_ILLEGAL_ADDRESS,
                             "is to the kernel's parameters, which are read-only");
    return check(request, mapping, "the kernel's parameters", "");
}

static int refuse_forbidden(const Request *request, const ExecAllocation *found)
{
    const char *what = found->freed ? "is out of reach" : "is to read-only memory";
    char reason[320], spelled[MAX_SPELLED_NAME];
    snprintf(reason, sizeof reason, "%s: offset %llu in %.200s, of %llu bytes",
             found->freed && !found->name ? "is a use after free" : what,
             (unsigned long long)(request->address - found->base),
             found->name    ? source_name(found->name, spelled)
             : found->freed ? "a freed buffer"
                            : "a buffer",
             (unsigned long long)found->size);
    return refuse_access(request, EXEC_ILLEGAL_ADDRESS, reason);
}

static bool owns_variable(const ExecProgram *program, uint64_t address)
{
    Variable *const *variables = program->variables.items;
    for (size_t i = 0; i < program->variables.count; i++)
        if (variables[i]->description.address == address)
            return true;
    return false;
}

static int look_up_global(const Request *request, CachedAllocation *cached, Mapping *mapping)
{
    if (request->address < 4096)
        return refuse_access(request, EXEC_ILLEGAL_ADDRESS, "is out of bounds: a null pointer");
    Grid *grid = request->warp->worker->grid;
    const ExecHost *host = &grid->program->host;
    bool writes = request->access.kind != ACCESS_READ;
    ExecAllocation found = {.base = (uintptr_t)grid->workspace, .size = sizeof grid->workspace};
    if (!holds(found.base, found.size, request) &&
        host->find_allocation(host->context, request->address, writes, &found) < 0)
        return refuse_access(request, EXEC_ILLEGAL_ADDRESS,
                             "is out of bounds: the device has no buffer at all");
    char *bytes = found.stand_in ? found.stand_in : (char *)(uintptr_t)found.base;
    *mapping = (Mapping){found.base, found.size, bytes, 0, false};
    /* To another module's kernel, which cannot have it cached, a constant is ordinary memory. */
    if (found.read_only && found.name && writes)
        found.read_only = owns_variable(grid->program, found.base);
    if (holds(found.base, found.size, request) && (found.freed || (found.read_only && writes)))
        return refuse_forbidden(request, &found);
    const char *what = found.freed ? "the nearest buffer, a freed one" : "the nearest buffer";
    if (found.name)
        what = found.freed ? "" : "variable ";
    if (check(request, mapping, what, found.name ? found.name : "") < 0)
        return -1;
    *cached = (CachedAllocation){found.base,     found.size, bytes, bytes - found.tracked_offset,
                                 found.tracking, writes};
    return 0;
}

static int map_global(const Request *request, Mapping *mapping)
{
    Worker *worker = request->warp->worker;
    unsigned frees = atomic_load_explicit(&worker->grid->frees, memory_order_acquire);
    if (worker->frees_seen != frees) {
        worker->frees_seen = frees;
        memset(worker->allocations, 0, sizeof worker->allocations);
    }
    CachedAllocation *cached = cached_allocation(worker, request->in);
    if (!holds(cached->base, cached->size, request) ||
        request->address & (request->access.size - 1) ||
        (!cached->writable && request->access.kind != ACCESS_READ))
        return look_up_global(request, cached, mapping);
    *mapping = (Mapping){cached->base, cached->size, cached->host, 0, false};
    return 0;
}

int map_access(Warp *warp, const Instruction *in, unsigned lane, Access access, uint64_t address,
               Mapping *mapping)
{
    Request request = {warp, in, lane, access, address};
    Space space = space_of_address(access.space, address);
    bool is_generic = access.space == SPACE_GENERIC;
    if (space == SPACE_SHARED)
        return map_shared(&request, is_generic ? SHARED_WINDOW : 0, mapping);
    if (space >= SPACE_LOCAL)
        return map_local(&request, is_generic ? LOCAL_WINDOW : 0, mapping);
    return map_global(&request, mapping);
}

char *map_address(Warp *warp, const Instruction *in, unsigned lane, Access access, uint64_t address)
{
    Mapping mapping = {0};
    address &= address_mask(access.space);
    if (map_access(warp, in, lane, access, address, &mapping) < 0)
        return NULL;
    return mapped_address(&mapping, lane, address);
}
