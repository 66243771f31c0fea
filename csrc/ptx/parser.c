#include "ptx/parser.h"

#include "ptx/constant.h"
#include "ptx/declaration.h"

bool ptx_recognise(Span text)
{
    PtxToken first = {0};
    if (text.length)
        ptx_scan(text.start, span_end(text), &first);
    return span_is(first.text, ".version");
}

void ptx_start(PtxParser *parser, Arena *arena, Span text)
{
    while (text.length && !span_end(text)[-1])
        text.length--;
    if (!text.length)
        text.start = "";
    *parser = (PtxParser){
        .arena = arena, .lexer = {.end = span_end(text)}, .counted = text.start, .line = 1};
    ptx_seek(&parser->lexer, text.start);
}

size_t ptx_line_at(PtxParser *parser, const char *place)
{
    bool is_ahead = place > parser->counted;
    const char *at = is_ahead ? parser->counted : place, *end = is_ahead ? place : parser->counted;
    size_t newlines = 0;
    for (; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        newlines++;
    parser->counted = place;
    return parser->line = is_ahead ? parser->line + newlines : parser->line - newlines;
}

static void open_operands(PtxParser *parser, PtxListKind kind)
{
    parser->operands = (PtxOperandList){.kind = kind, .is_in_body = parser->depth != 0};
}

static void end_declarator(PtxParser *parser)
{
    parser->declaration_continues = ptx_accept_char(&parser->lexer, ',');
    if (!parser->declaration_continues)
        ptx_expect_char(&parser->lexer, "';'");
}

/* Returns what is wrong with their end, if anything. */
static const PtxProblem *close_operands(PtxParser *parser, PtxListKind kind)
{
    PtxLexer *lexer = &parser->lexer;
    if (parser->depth) /* braces that were left open are blocks, since we misread them */
        parser->depth += parser->operands.depth;
    if (ptx_has_stopped(lexer))
        ptx_expected(lexer, parser->depth                  ? "the '}' of a function"
                            : kind == PTX_LIST_INITIALISER ? "the end of an initial value"
                                                           : "';'");
    else if (kind == PTX_LIST_INITIALISER)
        end_declarator(parser);
    else if (lexer->token.kind != PTX_TOKEN_DIRECTIVE)
        ptx_expect_char(lexer, "';'");
    if (!lexer->has_failed)
        return NULL;
    if (lexer->problem.found.punctuator == '}')
        ptx_resume(lexer);
    return &lexer->problem;
}

bool ptx_next_operand(PtxParser *parser, PtxOperand *operand)
{
    PtxListKind kind = parser->operands.kind;
    if (kind == PTX_LIST_CLOSED) {
        *operand = (PtxOperand){.token = parser->lexer.token};
        return false;
    }
    ptx_read_operand(&parser->lexer, &parser->operands, operand);
    if (operand->kind != PTX_END_OF_OPERANDS)
        return true;
    const PtxProblem *problem = close_operands(parser, kind);
    if (problem)
        operand->problem = problem;
    return false;
}

bool ptx_next_name(PtxParser *parser, Span *name)
{
    PtxListKind kind = parser->operands.kind;
    if (kind == PTX_LIST_CLOSED)
        return false;
    if (ptx_read_next_name(&parser->lexer, &parser->operands, name))
        return true;
    close_operands(parser, kind);
    return false;
}

bool ptx_next_datum(PtxParser *parser, PtxDatum *datum)
{
    return parser->section.is_open && ptx_read_datum(&parser->lexer, &parser->section, datum);
}

static PtxStatementKind read_version(PtxLexer *lexer, PtxStatement *statement)
{
    if (!ptx_accept(lexer, ".version"))
        ptx_expected(lexer, ".version");
    Span text = lexer->token.text;
    const char *dot = memchr(text.start, '.', text.length);
    uint64_t major = 0, minor = 0;
    if (!dot || !span_to_digits((Span){text.start, (size_t)(dot - text.start)}, 10, &major) ||
        !span_to_digits((Span){dot + 1, (size_t)(span_end(text) - dot - 1)}, 10, &minor) ||
        major > 999 || minor > 999)
        ptx_expected(lexer, "a version such as 8.0");
    statement->name = ptx_advance(lexer);
    statement->version.major = (unsigned)major;
    statement->version.minor = (unsigned)minor;
    return PTX_VERSION;
}

static PtxStatementKind read_target(PtxLexer *lexer, PtxStatement *statement)
{
    if (!ptx_accept(lexer, ".target"))
        ptx_expected(lexer, ".target");
    statement->target.architecture = 0;
    do {
        Span name = ptx_expect_name(lexer);
        if (!span_starts_with(name, "sm_") && !span_starts_with(name, "compute_"))
            continue;
        const char *at = (const char *)memchr(name.start, '_', name.length) + 1;
        unsigned number = 0;
        for (; at < span_end(name) && is_digit(*at) && number < 10000; at++)
            number = 10 * number + (unsigned)(*at - '0');
        statement->target.architecture = number;
        statement->target.suffix = at < span_end(name) && (*at == 'a' || *at == 'f') ? *at : 0;
    } while (ptx_accept_char(lexer, ','));
    return PTX_TARGET;
}

/* A directory may come before the name, and a time and a size after it. */
static PtxStatementKind read_file(PtxLexer *lexer, PtxStatement *statement)
{
    statement->number = ptx_expect_integer(lexer, UINT64_MAX);
    if (lexer->token.kind != PTX_TOKEN_STRING)
        ptx_expected(lexer, "a file name");
    for (;; ptx_advance(lexer)) {
        PtxToken token = lexer->token;
        if (token.kind == PTX_TOKEN_STRING)
            statement->name = (Span){token.text.start + 1, token.text.length - 2};
        else if (token.kind != PTX_TOKEN_NUMBER && token.punctuator != ',')
            return PTX_FILE;
    }
}

static void read_position(PtxLexer *lexer, PtxPosition *position)
{
    position->file = (uint32_t)ptx_expect_integer(lexer, UINT32_MAX);
    position->line = (uint32_t)ptx_expect_integer(lexer, UINT32_MAX);
    position->column = (uint32_t)ptx_expect_integer(lexer, UINT32_MAX);
}

static PtxStatementKind read_location(PtxLexer *lexer, PtxStatement *statement)
{
    read_position(lexer, &statement->location.position);
    statement->location.is_inlined = false;
    while (ptx_accept_char(lexer, ',')) {
        if (ptx_accept(lexer, "inlined_at")) {
            statement->location.is_inlined = true;
            read_position(lexer, &statement->location.caller);
        } else if (ptx_accept(lexer, "function_name")) {
            if (!lexer->token.punctuator) /* a label, or a section */
                ptx_advance(lexer);
            if (lexer->token.punctuator == '+' || lexer->token.punctuator == '-')
                ptx_read_integer(lexer);
        } else {
            ptx_expected(lexer, "function_name or inlined_at");
        }
    }
    return PTX_LOCATION;
}

static PtxStatementKind read_alias(PtxLexer *lexer, PtxStatement *statement)
{
    statement->name = ptx_expect_name(lexer);
    ptx_expect_char(lexer, "','");
    statement->original = ptx_expect_name(lexer);
    ptx_expect_char(lexer, "';'");
    return PTX_ALIAS;
}

static PtxStatementKind read_section(PtxParser *parser)
{
    PtxLexer *lexer = &parser->lexer;
    parser->statement.name = lexer->token.text;
    while (!ptx_has_stopped(lexer) && lexer->token.punctuator != '{')
        ptx_advance(lexer);
    if (!(parser->section.is_open = ptx_accept_char(lexer, '{')))
        ptx_expected(lexer, "'{' after .section");
    return PTX_SECTION;
}

static PtxStatementKind read_variable(PtxParser *parser)
{
    PtxVariable *variable = &parser->statement.variable;
    parser->declaration_continues = false;
    ptx_read_declarator(&parser->lexer, &variable->declaration, variable->extents);
    parser->statement.name = variable->declaration.name;
    if ((variable->has_initialiser = ptx_accept_char(&parser->lexer, '=')))
        open_operands(parser, PTX_LIST_INITIALISER);
    else
        end_declarator(parser);
    return PTX_VARIABLE;
}

static PtxStatementKind read_function(PtxParser *parser)
{
    PtxLexer *lexer = &parser->lexer;
    PtxFunction *function = &parser->statement.function;
    function->is_kernel = span_is(ptx_advance(lexer), ".entry");
    parser->statement.name = ptx_read_heading(lexer, parser->arena, function);
    parser->depth = function->has_body = ptx_accept_char(lexer, '{');
    if (!function->has_body && !ptx_accept_char(lexer, ';') &&
        !(parser->statement.linkage == PTX_EXTERN && lexer->token.kind == PTX_TOKEN_DIRECTIVE))
        ptx_expected(lexer, "a function's body or ';'");
    return PTX_FUNCTION;
}

static PtxLinkage read_linkage(PtxLexer *lexer)
{
    if (ptx_accept(lexer, ".extern")) {
        if (!ptx_accept(lexer, ".visible"))
            ptx_accept(lexer, ".weak");
        return PTX_EXTERN;
    }
    bool is_visible = ptx_accept(lexer, ".visible");
    if (ptx_accept(lexer, ".weak") || ptx_accept(lexer, ".common"))
        return PTX_WEAK;
    return is_visible ? PTX_VISIBLE : PTX_INTERNAL;
}

/* The directives that may stand both inside and outside a body. */
static PtxStatementKind read_directive(PtxParser *parser)
{
    PtxLexer *lexer = &parser->lexer;
    PtxStatement *statement = &parser->statement;
    if (ptx_accept(lexer, ".loc"))
        return read_location(lexer, statement);
    if (ptx_accept(lexer, ".file"))
        return read_file(lexer, statement);
    if (ptx_at(lexer, ".target"))
        return read_target(lexer, statement);
    statement->linkage = read_linkage(lexer);
    if (!parser->depth && (ptx_at(lexer, ".entry") || ptx_at(lexer, ".func")))
        return read_function(parser);
    if (ptx_is_at_variable(lexer)) {
        ptx_read_specifiers(lexer, &statement->variable.declaration);
        return read_variable(parser);
    }
    if (lexer->token.kind != PTX_TOKEN_DIRECTIVE) {
        ptx_expected(lexer, "a directive");
        return PTX_BROKEN;
    }
    open_operands(parser, PTX_LIST_UNKNOWN);
    return span_is(ptx_advance(lexer), ".pragma") ? PTX_PRAGMA : PTX_UNKNOWN;
}

static PtxStatementKind read_outside_body(PtxParser *parser)
{
    PtxLexer *lexer = &parser->lexer;
    PtxStatement *statement = &parser->statement;
    if (parser->statement_count < 2)
        return (parser->statement_count ? read_target : read_version)(lexer, statement);
    if (lexer->token.kind == PTX_TOKEN_END)
        return PTX_END;
    if (ptx_accept(lexer, ".address_size")) {
        statement->number = ptx_expect_integer(lexer, UINT64_MAX);
        return PTX_ADDRESS_SIZE;
    }
    if (ptx_accept(lexer, ".section"))
        return read_section(parser);
    if (ptx_accept(lexer, ".alias"))
        return read_alias(lexer, statement);
    if (ptx_accept_char(lexer, ';'))
        return PTX_UNKNOWN;
    if (lexer->token.punctuator == '@') { /* @@DWARF, which takes up a line */
        const char *at = lexer->token.text.start;
        const char *newline = memchr(at, '\n', (size_t)(lexer->end - at));
        ptx_seek(lexer, newline ? newline : lexer->end);
        return PTX_UNKNOWN;
    }
    return read_directive(parser);
}

static PtxStatementKind read_labelled(PtxParser *parser)
{
    PtxLexer *lexer = &parser->lexer;
    if (ptx_accept(lexer, ".callprototype")) {
        ptx_read_heading(lexer, parser->arena, &parser->statement.function);
        ptx_expect_char(lexer, "';'");
        return PTX_PROTOTYPE;
    }
    bool branches = ptx_accept(lexer, ".branchtargets");
    if (!branches && !ptx_accept(lexer, ".calltargets"))
        return PTX_LABEL;
    open_operands(parser, PTX_LIST_PLAIN);
    return branches ? PTX_BRANCH_TARGETS : PTX_CALL_TARGETS;
}

static PtxStatementKind read_instruction_or_label(PtxParser *parser)
{
    PtxLexer *lexer = &parser->lexer;
    PtxInstruction *instruction = &parser->statement.instruction;
    bool is_guarded = ptx_accept_char(lexer, '@');
    instruction->guard_negated = is_guarded && ptx_accept_char(lexer, '!');
    instruction->guard = is_guarded ? ptx_expect_name(lexer) : span_of("");
    Span name = parser->statement.name = ptx_expect_name(lexer);
    if (!is_guarded && ptx_accept_char(lexer, ':'))
        return read_labelled(parser);
    instruction->modifier_count = 0;
    while (lexer->token.kind == PTX_TOKEN_DIRECTIVE) {
        Span modifier = ptx_without_dot(ptx_advance(lexer));
        if (instruction->modifier_count++ < PTX_MAX_MODIFIERS)
            instruction->modifiers[instruction->modifier_count - 1] = modifier;
    }
    instruction->mnemonic = (Span){name.start, (size_t)(lexer->consumed - name.start)};
    open_operands(parser, span_is(name, "call") ? PTX_LIST_CALL : PTX_LIST_PLAIN);
    return PTX_INSTRUCTION;
}

static PtxStatementKind read_inside_body(PtxParser *parser)
{
    PtxLexer *lexer = &parser->lexer;
    if (lexer->token.kind == PTX_TOKEN_NAME || lexer->token.punctuator == '@')
        return read_instruction_or_label(parser);
    if (lexer->token.kind == PTX_TOKEN_DIRECTIVE)
        return read_directive(parser);
    if (ptx_accept_char(lexer, '{')) {
        parser->depth++;
        return PTX_BLOCK;
    }
    if (ptx_accept_char(lexer, '}'))
        return --parser->depth ? PTX_END_OF_BLOCK : PTX_END_OF_BODY;
    ptx_expected(lexer, ptx_has_stopped(lexer) ? "the '}' of a function" : "an instruction or '}'");
    return PTX_BROKEN;
}

/* What a module offers to the host must be understood. Of the rest, the end is enough. */
static bool can_pass_over(const PtxParser *parser, PtxStatementKind kind)
{
    PtxSpace space = parser->statement.variable.declaration.space;
    if (parser->lexer.problem.found.kind <= PTX_TOKEN_INVALID || parser->arena->out_of_memory)
        return false;
    return parser->statement.is_in_body || kind == PTX_LOCATION || kind == PTX_ALIAS ||
           (kind == PTX_VARIABLE && space != PTX_GLOBAL && space != PTX_CONST);
}

static PtxStatementKind read_statement(PtxParser *parser)
{
    PtxLexer *lexer = &parser->lexer;
    PtxStatement *statement = &parser->statement;
    while (parser->depth && !parser->declaration_continues && lexer->token.punctuator == ';')
        ptx_advance(lexer);
    statement->first = lexer->token;
    statement->is_in_body = parser->depth != 0;
    PtxStatementKind kind = parser->declaration_continues ? read_variable(parser)
                            : parser->depth               ? read_inside_body(parser)
                                                          : read_outside_body(parser);
    parser->statement_count++;
    if (!lexer->has_failed)
        return kind;
    if (!can_pass_over(parser, kind))
        return PTX_BROKEN;
    parser->problem = lexer->problem;
    statement->problem = &parser->problem;
    ptx_resume(lexer);
    open_operands(parser, PTX_LIST_UNKNOWN);
    return PTX_UNKNOWN;
}

const PtxStatement *ptx_next_statement(PtxParser *parser)
{
    PtxStatement *statement = &parser->statement;
    for (Span unread; ptx_next_name(parser, &unread);)
        continue;
    if (parser->section.is_open)
        ptx_skip_section(&parser->lexer, &parser->section);
    statement->problem = NULL;
    statement->kind = parser->lexer.has_failed ? PTX_BROKEN : read_statement(parser);
    if (statement->kind == PTX_BROKEN)
        statement->problem = &parser->lexer.problem;
    return statement;
}
