/* The statements of a function's body. */
#include "cpu/ptx/decode.h"

#include "cpu/run/warp.h"

#include <stdio.h>

/* The newest version of PTX whose every opcode is either implemented or listed here. */
enum { KNOWN_VERSION = 900 };
static const char *const lacking_opcodes[] = {"clusterlaunchcontrol",
                                              "elect",
                                              "getctarank",
                                              "griddepcontrol",
                                              "istypep",
                                              "mapa",
                                              "multimem",
                                              "setmaxnreg",
                                              "stmatrix",
                                              "sured",
                                              "tcgen05",
                                              "tensormap",
                                              "wgmma"};

void index_opcodes(Parser *p)
{
    static const Opcode *const families[] = {
        integer_opcodes,    bit_opcodes,     video_opcodes,  compare_opcodes,
        convert_opcodes,    move_opcodes,    access_opcodes, atomic_opcodes,
        async_opcodes,      control_opcodes, call_opcodes,   barrier_opcodes,
        collective_opcodes, texture_opcodes, matrix_opcodes, float_opcodes};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const Opcode *opcode = families[i]; opcode->name; opcode++)
            parser_remember(p, &p->opcodes, families[i] == float_opcodes, span_of(opcode->name),
                            (void *)opcode);
}

static const Opcode *find_opcode(const Parser *p, Span name)
{
    const Opcode *general = dictionary_get(&p->opcodes, false, name);
    const Opcode *floating = dictionary_get(&p->opcodes, true, name);
    for (unsigned i = 0; general && floating && i < p->modifier_count; i++)
        if (type_is_float(type_named(p->modifiers[i])))
            return floating;
    return general ? general : floating;
}

static bool could_be_opcode(const Parser *p, Span name)
{
    for (size_t i = 0; i < COUNT_OF(lacking_opcodes); i++)
        if (span_is(name, lacking_opcodes[i]))
            return true;
    return p->version > KNOWN_VERSION;
}

Draft new_draft(Handler *run)
{
    return (Draft){.in = {.run = run, .guard = NO_SLOT}};
}

void evaluate_with(Draft *draft, Evaluator *evaluate)
{
    draft->in.run = run_evaluator;
    draft->in.evaluate = evaluate;
}

void emit(Parser *p, const Draft *draft)
{
    Body *body = &p->body;
    Instruction *in = parser_append(p, &body->code, &draft->in, sizeof draft->in);
    if (!in)
        return;
    in->first_operand = (uint32_t)body->operands.count;
    in->location = body->location;
    in->ptx_line = p->cursor.previous_line;
    Slot *slots =
        parser_checked(p, sequence_extend(&body->operands, sizeof(Slot), in->operand_count));
    if (slots)
        memcpy(slots, draft->operands, in->operand_count * sizeof(Slot));
}

/* Marks the function as one that cannot run, and skips the instruction from its operands on. Not
 * being understood, they may have seemed malformed. */
static void skip_unsupported(Parser *p, Span mnemonic, const Cursor *operands, size_t jump_count)
{
    if (p->error->status == EXEC_INVALID_PTX)
        p->error->status = EXEC_OK;
    if (parse_failed(p))
        return;
    p->cursor = *operands;
    p->body.jumps.count = jump_count;
    if (!p->body.function.unsupported) {
        char message[800];
        snprintf(message, sizeof message,
                 "the CPU device cannot run %.*s%s%.*s (%.200s, line %u); it needs a GPU",
                 SPAN_ARGUMENTS(mnemonic), p->refused_name.length ? " with " : "",
                 SPAN_ARGUMENTS(p->refused_name), p->source_name, operands->previous_line);
        p->body.function.unsupported = program_copy(p, message, strlen(message));
    }
    skip_past(p, ';');
}

static void parse_instruction(Parser *p, Span name, Draft *draft)
{
    Span mnemonic = name;
    p->modifier_count = 0;
    p->needs_comma = p->refused = false;
    p->refused_name = span_of("");
    while (at_token(p, TOKEN_DIRECTIVE)) {
        Span modifier = next_token(p).text;
        mnemonic.length = (size_t)(modifier.start + modifier.length - name.start);
        if (p->modifier_count == MAX_MODIFIERS)
            parse_error(p, "an instruction has more than %d modifiers", MAX_MODIFIERS);
        else
            p->modifiers[p->modifier_count++] = modifier;
    }
    const Opcode *opcode = find_opcode(p, name);
    if (!opcode && !could_be_opcode(p, name))
        parse_error(p, "%.*s is not a PTX instruction", SPAN_ARGUMENTS(name));
    if (parse_failed(p))
        return;
    Cursor operands = p->cursor;
    size_t jump_count = p->body.jumps.count;
    if (opcode) {
        draft->in.operation = opcode->operation;
        opcode->decode(p, draft);
    }
    if (!opcode || p->refused || p->modifier_count) {
        skip_unsupported(p, mnemonic, &operands, jump_count);
        return;
    }
    if (draft->in.run)
        emit(p, draft);
    expect_mark(p, ';');
}

static void parse_guarded(Parser *p)
{
    Draft draft = new_draft(NULL);
    draft.in.guard_negated = accept_mark(p, '!');
    Span name = expect_name(p);
    const Binding *guard = find_binding(p, name);
    if (!guard || guard->kind != BOUND_REGISTER || guard->type != TYPE_PRED) {
        parse_error(p, "%.*s is not a declared predicate", SPAN_ARGUMENTS(name));
        return;
    }
    draft.in.guard = guard->slot;
    parse_instruction(p, expect_name(p), &draft);
}

/* The table is code: a branch to each target, behind one that skips them all. Their guards are
 * always true, and are there so that the blocks seem to follow one another. */
static void parse_branch_table(Parser *p, Span name)
{
    Draft branch = new_draft(NULL);
    make_branch(&branch);
    size_t skip = p->body.code.count;
    emit(p, &branch);
    branch.in.guard = constant_slot(p, PLANE_PREDICATE, true);
    do {
        jump_to_label(p, expect_name(p));
        emit(p, &branch);
    } while (accept_mark(p, ','));
    expect_mark(p, ';');
    if (parse_failed(p))
        return;
    Instruction *code = p->body.code.items;
    code[p->body.code.count - 1].guard = NO_SLOT;
    code[skip].target = (uint32_t)p->body.code.count;
    bind_name(p, name,
              (Binding){.kind = BOUND_BRANCH_TABLE,
                        .offset = (uint32_t)skip + 1,
                        .size = p->body.code.count - skip - 1});
}

static void parse_label(Parser *p, Span name)
{
    if (accept_directive(p, "branchtargets"))
        parse_branch_table(p, name);
    else if (accept_directive(p, "callprototype") || accept_directive(p, "calltargets"))
        skip_past(p, ';'); /* an indirect call is checked against its callee when it runs */
    else
        bind_name(p, name, (Binding){.kind = BOUND_LABEL, .offset = (uint32_t)p->body.code.count});
}

static void parse_registers(Parser *p)
{
    Declaration declaration;
    parse_declaration_type(p, &declaration);
    do {
        Span name = expect_name(p);
        if (accept_mark(p, '<')) {
            bind_name(p, name,
                      (Binding){.kind = BOUND_REGISTER_RANGE,
                                .type = declaration.type,
                                .elements = declaration.elements,
                                .size = expect_integer(p, UINT32_MAX)});
            expect_mark(p, '>');
        } else {
            bind_name(p, name, new_registers(p, declaration.type, declaration.elements));
        }
    } while (accept_mark(p, ','));
    expect_mark(p, ';');
}

static void parse_locals(Parser *p, Space space)
{
    Declaration declaration;
    parse_declaration_type(p, &declaration);
    do {
        parse_declarator(p, &declaration);
        bind_name(p, declaration.name,
                  (Binding){.kind = BOUND_LOCAL,
                            .type = declaration.type,
                            .offset = reserve_local(p, declaration.size, declaration.alignment),
                            .size = declaration.size});
        if (space == SPACE_LOCAL) {
            p->body.local_floor = p->body.local_top;
            p->body.function.kernel.local_bytes += (uint32_t)declaration.size;
        }
    } while (accept_mark(p, ','));
    expect_mark(p, ';');
}

static void parse_directive(Parser *p)
{
    Linkage linkage = accept_directive(p, "extern") ? LINKAGE_EXTERN : LINKAGE_INTERNAL;
    Space space = space_named(p->cursor.token.text);
    if (accept_directive(p, "loc")) {
        parse_location(p);
    } else if (accept_directive(p, "reg")) {
        parse_registers(p);
    } else if (accept_directive(p, "pragma")) {
        skip_past(p, ';');
    } else if (accept_directive(p, "file")) {
        parse_file_directive(p);
    } else if (space == SPACE_GENERIC || !at_token(p, TOKEN_DIRECTIVE)) {
        parse_expected(p, "a declaration or an instruction");
    } else {
        next_token(p);
        if (space == SPACE_LOCAL || space == SPACE_PARAM)
            parse_locals(p, space);
        else
            parse_variables(p, space, linkage);
    }
}

/* Reads up to and including the brace that ends the body, and leaves its scope open. */
void parse_statements(Parser *p)
{
    unsigned outermost = p->body.depth;
    while (!parse_failed(p)) {
        if (at_token(p, TOKEN_DIRECTIVE)) {
            parse_directive(p);
        } else if (at_token(p, TOKEN_NAME)) {
            Span name = next_token(p).text;
            Draft draft = new_draft(NULL);
            if (accept_mark(p, ':'))
                parse_label(p, name);
            else
                parse_instruction(p, name, &draft);
        } else if (accept_mark(p, '@')) {
            parse_guarded(p);
        } else if (accept_mark(p, '{')) {
            open_scope(p);
        } else if (accept_mark(p, '}')) {
            if (p->body.depth == outermost)
                return;
            close_scope(p);
        } else if (!accept_mark(p, ';')) {
            parse_expected(p, "an instruction or '}'");
        }
    }
}
