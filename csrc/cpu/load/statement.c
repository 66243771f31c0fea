#include "cpu/load/statement.h"

#include "cpu/decode/cursor.h"
#include "cpu/decode/operands.h"
#include "cpu/decode/scope.h"
#include "cpu/decode/types.h"
#include "cpu/instructions/families.h"
#include "cpu/load/lines.h"
#include "cpu/load/variable.h"

/* The newest version of PTX whose every opcode is either implemented or listed here. */
enum { KNOWN_VERSION = 900 };
static const char *const lacking_opcodes[] = {
    "clusterlaunchcontrol", "elect",    "getctarank", "istypep", "mapa",      "multimem",
    "setmaxnreg",           "stmatrix", "sured",      "tcgen05", "tensormap", "wgmma"};

void index_opcodes(Decoder *d)
{
    static const Opcode *const families[] = {
        integer_opcodes,    bit_opcodes,     video_opcodes,  compare_opcodes,
        convert_opcodes,    move_opcodes,    access_opcodes, atomic_opcodes,
        async_opcodes,      control_opcodes, call_opcodes,   barrier_opcodes,
        collective_opcodes, texture_opcodes, matrix_opcodes, float_opcodes};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const Opcode *opcode = families[i]; opcode->name; opcode++)
            remember(d, &d->memory, &d->opcodes, families[i] == float_opcodes,
                     span_of(opcode->name), (uintptr_t)opcode);
}

static const Opcode *find_opcode(const Decoder *d, Span name)
{
    const Opcode *general = (const Opcode *)table_get(&d->opcodes, false, name);
    const Opcode *floating = (const Opcode *)table_get(&d->opcodes, true, name);
    for (unsigned i = 0; general && floating && i < d->modifier_count; i++)
        if (type_is_float(type_named(d->modifiers[i])))
            return floating;
    return general ? general : floating;
}

static bool could_be_opcode(const Decoder *d, Span name)
{
    for (size_t i = 0; i < COUNT_OF(lacking_opcodes); i++)
        if (span_is(name, lacking_opcodes[i]))
            return true;
    return d->source.version > KNOWN_VERSION;
}

/* Marks the function as one that cannot run. Not being understood, the operands may have seemed
 * malformed. */
static void note_unsupported(Decoder *d, Span mnemonic, size_t jump_count)
{
    if (d->error->status == EXEC_INVALID_PTX)
        d->error->status = EXEC_OK;
    if (has_failed(d))
        return;
    d->body.jumps.count = jump_count;
    move_to(d, span_end(mnemonic));
    if (!d->body.function.unsupported)
        d->body.function.unsupported = checked(
            d,
            arena_format(&d->program->memory,
                         "the CPU device cannot run %.*s%s%.*s (%.200s, line %u); it needs a GPU",
                         SPAN_ARGUMENTS(mnemonic), d->refused_name.length ? " with " : "",
                         SPAN_ARGUMENTS(d->refused_name), d->source.name, d->line));
    skip_operands(d);
}

static Slot guard_named(Decoder *d, Span name)
{
    const Binding *guard = find_binding(d, name);
    if (guard && guard->kind == BOUND_REGISTER && guard->type == TYPE_PRED)
        return guard->slot;
    fail(d, "%.*s is not a declared predicate", SPAN_ARGUMENTS(name));
    return NO_SLOT;
}

static void load_instruction(Decoder *d, Span name, const PtxInstruction *parsed)
{
    Draft draft = new_draft(NULL);
    draft.in.guard_negated = parsed->guard_negated;
    if (parsed->guard.length)
        draft.in.guard = guard_named(d, parsed->guard);
    if (parsed->modifier_count > PTX_MAX_MODIFIERS) {
        fail(d, "an instruction has more than %d modifiers", PTX_MAX_MODIFIERS);
        return;
    }
    d->modifier_count = (unsigned)parsed->modifier_count;
    memcpy(d->modifiers, parsed->modifiers, d->modifier_count * sizeof(Span));
    d->refused = false;
    d->refused_name = span_of("");
    const Opcode *opcode = find_opcode(d, name);
    if (!opcode && !could_be_opcode(d, name))
        fail(d, "%.*s is not a PTX instruction", SPAN_ARGUMENTS(name));
    begin_operands(d);
    if (has_failed(d))
        return;
    size_t jump_count = d->body.jumps.count;
    if (opcode) {
        draft.in.operation = opcode->operation;
        opcode->decode(d, &draft);
    }
    if (!opcode || d->refused || d->modifier_count)
        note_unsupported(d, parsed->mnemonic, jump_count);
    else if (draft.in.run)
        emit(d, &draft);
    end_operands(d);
}

/* The table is code: a branch to each target, behind one that skips them all. Their guards are
 * always true, and are there so that the blocks seem to follow one another. */
static void load_branch_table(Decoder *d, Span name)
{
    begin_operands(d);
    if (has_failed(d))
        return;
    Draft branch = new_draft(NULL);
    make_branch(&branch);
    size_t skip = d->body.code.count;
    emit(d, &branch);
    branch.in.guard = constant_slot(d, PLANE_PREDICATE, true);
    do {
        jump_to_label(d, take_name(d));
        emit(d, &branch);
    } while (more_operands(d));
    end_operands(d);
    if (has_failed(d))
        return;
    Instruction *code = d->body.code.items;
    code[d->body.code.count - 1].guard = NO_SLOT;
    code[skip].target = (uint32_t)d->body.code.count;
    bind_name(d, name,
              (Binding){.kind = BOUND_BRANCH_TABLE,
                        .offset = (uint32_t)skip + 1,
                        .size = d->body.code.count - skip - 1});
}

static Binding register_binding(Decoder *d, const PtxDeclaration *declared, Type type)
{
    if (declared->rank)
        fail(d, "expected ';', but found '['");
    if (!declared->is_range)
        return new_registers(d, type, declared->lanes);
    return (Binding){.kind = BOUND_REGISTER_RANGE,
                     .type = type,
                     .elements = declared->lanes,
                     .size = declared->count};
}

static Binding local_binding(Decoder *d, PtxSpace space, Storage storage)
{
    uint32_t offset = reserve_local(d, storage.size, storage.alignment);
    if (space == PTX_LOCAL) {
        d->body.local_floor = d->body.local_top;
        d->body.function.kernel.local_bytes += (uint32_t)storage.size;
    }
    return (Binding){
        .kind = BOUND_LOCAL, .type = storage.type, .offset = offset, .size = storage.size};
}

static void load_declaration(Decoder *d, const PtxStatement *statement)
{
    const PtxDeclaration *declared = &statement->variable.declaration;
    PtxSpace space = declared->space;
    if (!space) {
        fail_expecting(d, "a declaration or an instruction", &statement->first);
    } else if (space == PTX_REG || space == PTX_LOCAL || space == PTX_PARAM) {
        Storage storage = storage_for(d, declared);
        if (statement->variable.has_initialiser)
            fail(d, "expected ';', but found '='");
        bind_name(d, declared->name,
                  space == PTX_REG ? register_binding(d, declared, storage.type)
                                   : local_binding(d, space, storage));
    } else {
        load_variable(d, statement);
    }
}

/* Even braces that do not pair up must not get past, or the scopes would not either. */
static void pass_over_operands(Decoder *d)
{
    begin_operands(d);
    if (has_failed(d))
        return;
    skip_operands(d);
    end_operands(d);
}

static void load_statement(Decoder *d, const PtxStatement *statement)
{
    switch (statement->kind) {
    case PTX_INSTRUCTION:
        load_instruction(d, statement->name, &statement->instruction);
        break;
    case PTX_LOCATION:
        load_location(d, statement);
        break;
    case PTX_FILE:
        load_file_name(d, statement);
        break;
    case PTX_VARIABLE:
        load_declaration(d, statement);
        break;
    case PTX_BLOCK:
        open_scope(d);
        break;
    case PTX_END_OF_BLOCK:
        close_scope(d);
        break;
    case PTX_LABEL:
        bind_name(d, statement->name,
                  (Binding){.kind = BOUND_LABEL, .offset = (uint32_t)d->body.code.count});
        break;
    case PTX_BRANCH_TARGETS:
        load_branch_table(d, statement->name);
        break;
    case PTX_PRAGMA:
    case PTX_CALL_TARGETS:
        pass_over_operands(d);
        break;
    case PTX_PROTOTYPE: /* an indirect call is checked against its callee when it runs */
        break;
    default:
        fail_expecting(d, "a declaration or an instruction", &statement->first);
    }
}

void load_statements(Decoder *d)
{
    for (const PtxStatement *next; (next = next_statement(d)) && next->kind != PTX_END_OF_BODY;)
        load_statement(d, next);
}
