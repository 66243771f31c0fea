/* Calls and returns. Arguments and results are copied between the two frames' local memory. */
#include "cpu/instructions/builtins.h"
#include "cpu/ptx/decode.h"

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
    const Function *function =
        ((Function **)program->functions.items)[offset / FUNCTION_ADDRESS_STEP];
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
    Sequence items;   /* ExecParameter */
    Sequence fetches; /* Draft: loads of the results that go to registers */
} Arguments;

/* A register or a constant goes through a piece of local memory made for it. */
static ExecParameter parse_by_value(Parser *p, Arguments *arguments, const Binding *binding,
                                    bool is_result)
{
    const Function *callee = arguments->callee;
    size_t position = arguments->items.count;
    Type type = TYPE_B32;
    if (binding && binding->kind == BOUND_REGISTER)
        type = binding->type;
    else if (callee && position < callee->signature.count)
        type = callee->signature.items[position].size == 8 ? TYPE_B64 : TYPE_B32;
    uint32_t size = (type_bits(type) + 7) / 8, offset = reserve_local(p, size, size);
    Slot slot = is_result ? parse_output(p, type, false) : parse_input(p, type, false);
    Draft move = frame_transfer(slot, type, offset, !is_result);
    move.in.guard = arguments->guarded->guard;
    move.in.guard_negated = arguments->guarded->guard_negated;
    if (is_result)
        parser_append(p, &arguments->fetches, &move, sizeof move);
    else
        emit(p, &move);
    return (ExecParameter){offset, size};
}

/* The opening parenthesis has been read. */
static void parse_arguments(Parser *p, Arguments *arguments, bool are_results)
{
    if (accept_mark(p, ')'))
        return;
    do {
        const Binding *binding =
            at_token(p, TOKEN_NAME) ? find_binding(p, p->cursor.token.text) : NULL;
        ExecParameter item;
        if (binding && binding->kind == BOUND_LOCAL) {
            item = (ExecParameter){binding->offset, (uint32_t)binding->size};
            next_token(p);
        } else {
            p->needs_comma = false;
            item = parse_by_value(p, arguments, binding, are_results);
        }
        parser_append(p, &arguments->items, &item, sizeof item);
    } while (accept_mark(p, ','));
    expect_mark(p, ')');
}

static Function *parse_callee(Parser *p, Draft *draft)
{
    Span name = expect_name(p);
    const Binding *binding = find_binding(p, name);
    if (binding && binding->kind == BOUND_REGISTER && type_bits(binding->type) == 64) {
        draft->in.run = run_indirect_call;
        add_input(draft, binding->slot);
        p->body.function.calls_indirectly = true;
        return NULL;
    }
    if (!binding || binding->kind != BOUND_SYMBOL || !binding->symbol->is_function ||
        ((Function *)binding->symbol)->is_kernel) {
        parse_error(p, "%.*s is not a declared device function", SPAN_ARGUMENTS(name));
        return NULL;
    }
    draft->in.run = run_call;
    binding->symbol->referenced = true;
    note_use(p, binding->symbol);
    return (Function *)binding->symbol;
}

static void decode_call(Parser *p, Draft *draft)
{
    Arguments arguments = {.guarded = &draft->in};
    CallSite site = {0};
    uint32_t local_top = p->body.local_top;
    take(p, "uni");
    if (accept_mark(p, '(')) {
        parse_arguments(p, &arguments, true);
        expect_mark(p, ',');
    }
    site.arguments.result_count = (uint32_t)arguments.items.count;
    site.callee = arguments.callee = parse_callee(p, draft);
    bool more = accept_mark(p, ',');
    if (more && accept_mark(p, '(')) {
        parse_arguments(p, &arguments, false);
        more = accept_mark(p, ',');
    }
    if (more)
        expect_name(p); /* the prototype or the list of targets */
    site.arguments.count = (uint32_t)arguments.items.count;
    site.arguments.items =
        program_copy(p, arguments.items.items, arguments.items.count * sizeof(ExecParameter));
    if (!parse_failed(p) && site.callee &&
        !signatures_match(&site.callee->signature, &site.arguments))
        parse_error(p, "a call does not match the prototype of %s", site.callee->symbol.name);
    draft->in.call = program_copy(p, &site, sizeof site);
    emit(p, draft);
    draft->in.run = NULL;
    for (size_t i = 0; i < arguments.fetches.count; i++)
        emit(p, (const Draft *)arguments.fetches.items + i);
    p->body.local_top = local_top;
    sequence_free(&arguments.items);
    sequence_free(&arguments.fetches);
}

const Opcode call_opcodes[] = {
    {"call", decode_call, OP_OTHER},
    {0},
};
