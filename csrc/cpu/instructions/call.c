/* Calls and returns. Arguments and results are copied between the two frames' local memory. */
#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/decode/scope.h"
#include "cpu/instructions/builtins.h"
#include "cpu/instructions/families.h"
#include "cpu/run/fault.h"
#include "cpu/run/frame.h"
#include "cpu/run/warp.h"

static void copy_value(const Warp *warp, Lanes lanes, uint32_t to, uint32_t from, uint32_t size)
{
    FOR_EACH_LANE (lane, size ? lanes : 0) {
        char *target = local_memory(warp, lane, to);
        const char *source = local_memory(warp, lane, from);
        if (size == 4)
            memcpy(target, source, 4);
        else if (size == 8)
            memcpy(target, source, 8);
        else
            memcpy(target, source, size);
    }
}

static int enter(Warp *warp, const Instruction *in, Lanes lanes, const Function *callee)
{
    Frame *caller = warp->frame;
    if (callee->builtin) {
        add_path(warp, (Path){.frame = caller, .next = in + 1, .lanes = lanes});
        return call_builtin(warp, in, lanes, callee->builtin);
    }
    Frame *frame = push_frame(warp, callee, in, lanes);
    if (!frame)
        return -1;
    const Signature *site = &in->call->arguments;
    uint32_t fixed = callee->signature.count - callee->signature.variadic;
    FOR_EACH_LANE (lane, callee->signature.variadic ? lanes : 0) {
        uint64_t rest = caller->local_base + (site->count > fixed ? site->items[fixed].offset : 0);
        uint32_t formal = frame->local_base + callee->signature.items[fixed].offset;
        memcpy(local_memory(warp, lane, formal), &rest, sizeof rest);
    }
    for (uint32_t i = site->result_count; i < fixed; i++)
        copy_value(warp, lanes, frame->local_base + callee->signature.items[i].offset,
                   caller->local_base + site->items[i].offset, site->items[i].size);
    warp->budget -= callee->code_length;
    add_path(warp, (Path){.frame = frame, .next = callee->code, .lanes = lanes});
    return 0;
}

static Step run_call(Warp *warp, const Instruction *in, Lanes lanes)
{
    return enter(warp, in, lanes, in->call->callee) < 0 ? STEP_FAULT : STEP_MOVED;
}

static const Function *function_at(const ExecProgram *program, uint64_t address)
{
    uint64_t offset = address - program->first_function_address;
    if (offset % FUNCTION_ADDRESS_STEP ||
        offset / FUNCTION_ADDRESS_STEP >= program->functions.count)
        return NULL;
    const Function *function = program->functions.items[offset / FUNCTION_ADDRESS_STEP];
    bool callable = function->address_taken && !function->is_kernel && !function->unsupported;
    return callable ? function : NULL;
}

static Step run_indirect_call(Warp *warp, const Instruction *in, Lanes lanes)
{
    while (lanes) {
        unsigned first = first_lane(lanes);
        uint64_t address = read_input(warp, in, 0, first);
        const Function *callee = function_at(warp->worker->grid->program, address);
        if (!callee)
            return fault(warp, in, first, EXEC_ILLEGAL_INSTRUCTION,
                         "indirect call to 0x%llx, which is not a device function of this module",
                         (unsigned long long)address);
        if (!signatures_match(&callee->signature, &in->call->arguments))
            return fault(warp, in, first, EXEC_ILLEGAL_INSTRUCTION,
                         "indirect call to %.200s, whose prototype does not match",
                         callee->symbol.name);
        Lanes same = 0;
        FOR_EACH_LANE (lane, lanes)
            same |= (Lanes)(read_input(warp, in, 0, lane) == address) << lane;
        if (enter(warp, in, same, callee) < 0)
            return STEP_FAULT;
        lanes &= ~same;
    }
    return STEP_MOVED;
}

static Step run_return(Warp *warp, const Instruction *in, Lanes lanes)
{
    (void)in;
    Frame *frame = warp->frame, *caller = frame->caller;
    if (!caller) {
        end_lanes(warp, lanes);
        return STEP_MOVED;
    }
    const Signature *site = &frame->call->call->arguments;
    for (uint32_t i = 0; i < site->result_count; i++)
        copy_value(warp, lanes, caller->local_base + site->items[i].offset,
                   frame->local_base + frame->function->signature.items[i].offset,
                   site->items[i].size);
    add_path(warp, (Path){.frame = caller, .next = frame->call + 1, .lanes = lanes});
    leave_frame(warp, frame, lanes);
    return STEP_MOVED;
}

Draft return_draft(void)
{
    Draft draft = new_draft(run_return);
    draft.in.flow = FLOW_END;
    return draft;
}

typedef struct {
    const Instruction *guarded; /* the call, whose guard applies to its results too */
    const Function *callee;
    LIST(ExecParameter) items;
    LIST(Draft) fetches; /* loads of the results that go to registers */
} Arguments;

/* A register or a constant goes through a piece of local memory made for it. */
static ExecParameter take_by_value(Decoder *d, Arguments *arguments, const Binding *binding,
                                   bool is_result)
{
    const Function *callee = arguments->callee;
    size_t position = arguments->items.count;
    Type type = TYPE_B32;
    if (binding && binding->kind == BOUND_REGISTER)
        type = binding->type;
    else if (callee && position < callee->signature.count)
        type = callee->signature.items[position].size == 8 ? TYPE_B64 : TYPE_B32;
    uint32_t size = (type_bits(type) + 7) / 8, offset = reserve_local(d, size, size);
    Slot slot = is_result ? take_output(d, type, false) : take_input(d, type, false);
    Draft move = frame_transfer(slot, type, offset, !is_result);
    move.in.guard = arguments->guarded->guard;
    move.in.guard_negated = arguments->guarded->guard_negated;
    if (is_result)
        PUSH(d, &d->body.memory, arguments->fetches, move);
    else
        emit(d, &move);
    return (ExecParameter){offset, size};
}

/* The opening parenthesis has been read. */
static void take_arguments(Decoder *d, Arguments *arguments, bool are_results)
{
    for (bool more = !is_at_end_of_group(d); more; more = more_operands(d)) {
        const Binding *binding = peek_binding(d);
        ExecParameter item;
        if (binding && binding->kind == BOUND_LOCAL) {
            item = (ExecParameter){binding->offset, (uint32_t)binding->size};
            take_name(d);
        } else {
            item = take_by_value(d, arguments, binding, are_results);
        }
        PUSH(d, &d->body.memory, arguments->items, item);
    }
    close_group(d, ')');
}

static Function *take_callee(Decoder *d, Draft *draft)
{
    Span name = take_name(d);
    const Binding *binding = find_binding(d, name);
    if (binding && binding->kind == BOUND_REGISTER && type_bits(binding->type) == 64) {
        draft->in.run = run_indirect_call;
        add_input(draft, binding->slot);
        d->body.function.calls_indirectly = true;
        return NULL;
    }
    if (!binding || binding->kind != BOUND_SYMBOL || !binding->symbol->is_function ||
        ((Function *)binding->symbol)->is_kernel) {
        fail(d, "%.*s is not a declared device function", SPAN_ARGUMENTS(name));
        return NULL;
    }
    draft->in.run = run_call;
    binding->symbol->referenced = true;
    note_use(d, binding->symbol);
    return (Function *)binding->symbol;
}

static void decode_call(Decoder *d, Draft *draft)
{
    Arguments arguments = {.guarded = &draft->in};
    CallSite site = {0};
    uint32_t local_top = d->body.local_top;
    take(d, "uni");
    if (accept_group(d, '('))
        take_arguments(d, &arguments, true);
    site.arguments.result_count = (uint32_t)arguments.items.count;
    site.callee = arguments.callee = take_callee(d, draft);
    if (more_operands(d) && accept_group(d, '('))
        take_arguments(d, &arguments, false);
    if (more_operands(d))
        take_name(d); /* the prototype or the list of targets */
    site.arguments.count = (uint32_t)arguments.items.count;
    site.arguments.items =
        program_copy(d, arguments.items.items, arguments.items.count * sizeof(ExecParameter));
    if (!has_failed(d) && site.callee &&
        !signatures_match(&site.callee->signature, &site.arguments))
        fail(d, "a call does not match the prototype of %s", site.callee->symbol.name);
    draft->in.call = program_copy(d, &site, sizeof site);
    emit(d, draft);
    draft->in.run = NULL;
    for (size_t i = 0; i < arguments.fetches.count; i++)
        emit(d, &arguments.fetches.items[i]);
    d->body.local_top = local_top;
}

const Opcode call_opcodes[] = {
    {"call", decode_call, OP_OTHER},
    {0},
};
