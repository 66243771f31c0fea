#include "cpu/instructions/builtins.h"

#include "cpu/run/fault.h"
#include "cpu/run/observer.h"

enum { MAX_ARGUMENTS = 5 };

typedef struct {
    ExecReader reader;
    Warp *warp;
    const Instruction *in;
    unsigned lane;
    bool faulted;
} Caller;

static int read_memory(ExecReader *self, uint64_t address, void *out, size_t size)
{
    Caller *caller = (Caller *)self;
    for (size_t i = 0; i < size; i++) {
        const char *byte = map_address(caller->warp, caller->in, caller->lane,
                                       (Access){SPACE_GENERIC, ACCESS_READ, 1}, address + i);
        if (!byte) {
            caller->faulted = true;
            return -1;
        }
        ((char *)out)[i] = *byte;
    }
    return 0;
}

static const char *read_text(Caller *caller, uint64_t address, char *text, size_t capacity)
{
    size_t length = 0;
    while (address && length + 1 < capacity &&
           read_memory(&caller->reader, address + length, &text[length], 1) == 0 && text[length])
        length++;
    text[length] = 0;
    return text;
}

static int fail_assertion(Caller *caller, const uint64_t *arguments)
{
    char condition[400], file[400];
    const char *name = strrchr(read_text(caller, arguments[1], file, sizeof file), '/');
    return fault(caller->warp, caller->in, caller->lane, EXEC_ASSERT,
                 "device-side assert: assertion `%s` failed (%s:%u)",
                 read_text(caller, arguments[0], condition, sizeof condition),
                 name ? name + 1 : file, (unsigned)arguments[2]);
}

static int free_block(const Caller *caller, uint64_t address)
{
    const ExecHost *host = host_of(caller->warp);
    ExecError error;
    if (!address)
        return 0;
    if (host->heap_free(host->context, address, &error) < 0)
        return fault(caller->warp, caller->in, caller->lane, error.status, "%s", error.message);
    atomic_fetch_add(&caller->warp->worker->grid->frees, 1);
    return 0;
}

static int perform(Caller *caller, Builtin builtin, const uint64_t *arguments, uint64_t *result)
{
    const ExecHost *host = host_of(caller->warp);
    switch (builtin) {
    case BUILTIN_PRINTF:
        *result = (uint64_t)host->print(host->context, &caller->reader, arguments[0], arguments[1]);
        return caller->faulted ? -1 : 0;
    case BUILTIN_MALLOC:
        if (!(arguments[1] & (arguments[1] - 1)))
            *result = host->heap_allocate(host->context, arguments[0], arguments[1]);
        if (*result && is_observed(caller->warp))
            observe_allocation(caller->warp, *result, arguments[0]);
        return 0;
    case BUILTIN_FREE:
        return free_block(caller, arguments[0]);
    default:
        return fail_assertion(caller, arguments);
    }
}

int call_builtin(Warp *warp, const Instruction *in, Lanes lanes, Builtin builtin)
{
    const Signature *site = &in->call->arguments;
    FOR_EACH_LANE (lane, lanes) {
        Caller caller = {{read_memory}, warp, in, lane, false};
        char *frame = local_memory(warp, lane, warp->frame->local_base);
        uint64_t arguments[MAX_ARGUMENTS] = {0}, result = 0;
        for (uint32_t i = site->result_count; i < site->count; i++)
            memcpy(&arguments[i - site->result_count], frame + site->items[i].offset,
                   site->items[i].size);
        if (perform(&caller, builtin, arguments, &result) < 0)
            return -1;
        if (site->result_count)
            memcpy(frame + site->items[0].offset, &result, site->items[0].size);
    }
    return 0;
}
