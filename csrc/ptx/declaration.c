#include "ptx/declaration.h"

PtxSpace ptx_space_named(Span name)
{
    if (span_is(name, "global"))
        return PTX_GLOBAL;
    if (span_is(name, "const"))
        return PTX_CONST;
    if (span_is(name, "shared") || span_is(name, "shared::cta"))
        return PTX_SHARED;
    if (span_is(name, "local"))
        return PTX_LOCAL;
    if (span_is(name, "param") || span_is(name, "param::func") || span_is(name, "param::entry"))
        return PTX_PARAM;
    return span_is(name, "reg") ? PTX_REG : PTX_NO_SPACE;
}

static const char OPAQUE_TYPES[] = "texref samplerref surfref";

/* 0 if the word is not a type. */
static uint32_t type_bytes(Span word)
{
    static const struct {
        uint32_t bytes;
        const char *names;
    } types[] = {{4, "b32 u32 s32 f32 f16x2 bf16x2 tf32"},
                 {8, "b64 u64 s64 f64"},
                 {1, "b8 u8 s8 pred"},
                 {2, "b16 u16 s16 f16 bf16"},
                 {16, "b128"},
                 {8, OPAQUE_TYPES}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (span_is_among(word, types[i].names))
            return types[i].bytes;
    return 0;
}

bool ptx_is_at_variable(const PtxLexer *lexer)
{
    if (lexer->token.kind != PTX_TOKEN_DIRECTIVE)
        return false;
    Span word = ptx_without_dot(lexer->token.text);
    return ptx_space_named(word) || span_is_among(word, "align attribute v2 v4 v8") ||
           type_bytes(word);
}

static void read_attributes(PtxLexer *lexer, PtxDeclaration *declaration)
{
    size_t depth = 0;
    do {
        if (ptx_has_stopped(lexer) || (!depth && lexer->token.punctuator != '(')) {
            ptx_expected(lexer, "attributes in parentheses");
            return;
        }
        depth += lexer->token.punctuator == '(';
        depth -= lexer->token.punctuator == ')';
        if (ptx_at(lexer, ".managed"))
            declaration->is_managed = true;
        else if (lexer->token.kind == PTX_TOKEN_DIRECTIVE && !declaration->unknown_attribute.length)
            declaration->unknown_attribute = ptx_without_dot(lexer->token.text);
        ptx_advance(lexer);
    } while (depth);
}

static void read_alignment(PtxLexer *lexer, PtxDeclaration *declaration)
{
    uint32_t alignment = (uint32_t)ptx_expect_integer(lexer, UINT32_MAX);
    if (!alignment || (alignment & (alignment - 1)))
        ptx_fail(lexer, "an alignment must be a power of two, not %u", alignment);
    if (!declaration->is_pointer)
        declaration->alignment = alignment;
}

/* A state space or alignment after .ptr is that of the memory pointed to. */
void ptx_read_specifiers(PtxLexer *lexer, PtxDeclaration *declaration)
{
    *declaration = (PtxDeclaration){.lanes = 1};
    while (lexer->token.kind == PTX_TOKEN_DIRECTIVE) {
        Span directive = ptx_advance(lexer), word = ptx_without_dot(directive);
        PtxSpace space = ptx_space_named(word);
        if (space && !declaration->space) {
            declaration->space = space;
            declaration->space_word = directive;
        } else if (span_is(word, "align")) {
            read_alignment(lexer, declaration);
        } else if (span_is(word, "attribute")) {
            read_attributes(lexer, declaration);
        } else if (span_is(word, "ptr")) {
            declaration->is_pointer = true;
        } else if (span_is_among(word, "v2 v4 v8")) {
            declaration->lanes = (uint32_t)(word.start[1] - '0');
        } else if (!declaration->element_bytes && (declaration->element_bytes = type_bytes(word))) {
            declaration->type = word;
            declaration->is_opaque = span_is_among(word, OPAQUE_TYPES);
        } else if (!(space && declaration->is_pointer) && !declaration->unknown.length) {
            declaration->unknown = word;
        }
    }
    if (!declaration->element_bytes && declaration->unknown.length && !lexer->has_failed) {
        ptx_fail(lexer, "'.%.*s' cannot stand in a declaration",
                 SPAN_ARGUMENTS(declaration->unknown));
        lexer->problem.expected = "a type";
    } else if (!declaration->element_bytes) {
        ptx_expected(lexer, "a type");
    }
    declaration->element_bytes *= declaration->lanes;
}

static uint64_t read_extent(PtxLexer *lexer, bool is_first)
{
    bool is_unsized = is_first && lexer->token.punctuator == ']';
    uint64_t extent = is_unsized ? 0 : ptx_expect_integer(lexer, UINT64_MAX);
    ptx_expect_char(lexer, "']'");
    return extent;
}

void ptx_read_declarator(PtxLexer *lexer, PtxDeclaration *declaration, uint64_t *extents)
{
    declaration->name = ptx_expect_name(lexer);
    declaration->size = declaration->element_bytes;
    declaration->is_unsized = false;
    if ((declaration->is_range = ptx_accept_char(lexer, '<'))) {
        declaration->count = (uint32_t)ptx_expect_integer(lexer, UINT32_MAX);
        ptx_expect_char(lexer, "'>'");
    }
    for (declaration->rank = 0; ptx_accept_char(lexer, '['); declaration->rank++) {
        uint64_t extent = read_extent(lexer, !declaration->rank);
        if (extents && declaration->rank < PTX_MAX_DIMENSIONS)
            extents[declaration->rank] = extent;
        if (!extent && !declaration->rank)
            declaration->is_unsized = true;
        else if (__builtin_mul_overflow(declaration->size, extent, &declaration->size))
            declaration->size = UINT64_MAX;
    }
}

static void read_parameters(PtxLexer *lexer, Arena *arena, PtxParameters *parameters)
{
    parameters->count = 0;
    if (!ptx_accept_char(lexer, '(') || ptx_accept_char(lexer, ')'))
        return;
    do {
        if (parameters->count == PTX_MAX_PARAMETERS)
            ptx_fail(lexer, "a function has more than %d parameters", PTX_MAX_PARAMETERS);
        PtxDeclaration *parameter = LIST_APPEND(arena, *parameters);
        if (!parameter) {
            ptx_fail(lexer, "%.70s", arena->error);
            return;
        }
        ptx_read_specifiers(lexer, parameter);
        ptx_read_declarator(lexer, parameter, NULL);
    } while (ptx_accept_char(lexer, ','));
    if (!ptx_accept_char(lexer, ')'))
        ptx_expected(lexer, "',' or ')'");
}

static void read_tuning(PtxLexer *lexer, Arena *arena, PtxFunction *function)
{
    if (ptx_accept(lexer, ".pragma")) {
        while (lexer->token.kind == PTX_TOKEN_STRING || lexer->token.punctuator == ',')
            ptx_advance(lexer);
        ptx_accept_char(lexer, ';');
        return;
    }
    PtxTuning *tuning = LIST_APPEND(arena, function->tuning);
    if (!tuning) {
        ptx_fail(lexer, "%.70s", arena->error);
        return;
    }
    tuning->directive = lexer->token;
    ptx_advance(lexer);
    for (bool more = lexer->token.kind == PTX_TOKEN_NUMBER; more;
         more = ptx_accept_char(lexer, ',')) {
        uint64_t value = ptx_expect_integer(lexer, UINT64_MAX);
        if (tuning->count++ < COUNT_OF(tuning->values))
            tuning->values[tuning->count - 1] = value;
    }
}

bool ptx_is_at_top_level_statement(const PtxLexer *lexer)
{
    return span_is_among(lexer->token.text, ".visible .extern .weak .common .entry .func .global "
                                            ".const .shared .alias .file .section");
}

Span ptx_read_heading(PtxLexer *lexer, Arena *arena, PtxFunction *function)
{
    if (ptx_accept(lexer, ".attribute"))
        read_attributes(lexer, &(PtxDeclaration){0});
    read_parameters(lexer, arena, &function->results);
    Span name = ptx_expect_name(lexer);
    read_parameters(lexer, arena, &function->parameters);
    function->tuning.count = 0;
    while (lexer->token.kind == PTX_TOKEN_DIRECTIVE && !ptx_is_at_top_level_statement(lexer))
        read_tuning(lexer, arena, function);
    return name;
}
