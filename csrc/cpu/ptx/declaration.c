/* Declarations, and the global, constant and shared variables with their initialisers. */
#include "cpu/ptx/parser.h"

#define MAX_VARIABLE_BYTES (UINT64_C(1) << 40)

Type type_named(Span name)
{
    static const char *const names[TYPE_COUNT] = {
        "",   "pred", "b8",  "b16", "b32", "b64",   "b128", "u8",     "u16",  "u32", "u64",
        "s8", "s16",  "s32", "s64", "f16", "f16x2", "bf16", "bf16x2", "tf32", "f32", "f64"};
    for (Type type = TYPE_PRED; type < TYPE_COUNT; type++)
        if (span_is(name, names[type]))
            return type;
    return TYPE_NONE;
}

Space space_named(Span name)
{
    static const struct {
        const char *name;
        Space space;
    } spaces[] = {{"global", SPACE_GLOBAL},     {"const", SPACE_CONST},
                  {"shared", SPACE_SHARED},     {"shared::cta", SPACE_SHARED},
                  {"local", SPACE_LOCAL},       {"param", SPACE_PARAM},
                  {"param::func", SPACE_PARAM}, {"param::entry", SPACE_PARAM}};
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        if (span_is(name, spaces[i].name))
            return spaces[i].space;
    return SPACE_GENERIC;
}

static uint32_t parse_alignment(Parser *p)
{
    uint32_t alignment = (uint32_t)expect_integer(p, MAX_ALIGNMENT);
    if (alignment && !(alignment & (alignment - 1)))
        return alignment;
    parse_error(p, "an alignment must be a power of two, not %u", alignment);
    return 1;
}

static void parse_attribute(Parser *p, Declaration *declaration)
{
    expect_mark(p, '(');
    declaration->managed = accept_directive(p, "managed");
    if (!declaration->managed)
        parse_failure(p, EXEC_NOT_SUPPORTED, "the CPU device lacks the attribute .%.*s",
                      SPAN_ARGUMENTS(p->cursor.token.text));
    expect_mark(p, ')');
}

/* What follows .ptr describes the memory pointed to, not the parameter. */
static void skip_pointer_attributes(Parser *p)
{
    if (at_token(p, TOKEN_DIRECTIVE) && space_named(p->cursor.token.text) != SPACE_GENERIC)
        next_token(p);
    if (accept_directive(p, "align"))
        parse_alignment(p);
}

void parse_declaration_type(Parser *p, Declaration *declaration)
{
    *declaration = (Declaration){.elements = 1, .alignment = 1};
    while (at_token(p, TOKEN_DIRECTIVE)) {
        Span word = next_token(p).text;
        if (span_is(word, "align")) {
            declaration->alignment = parse_alignment(p);
        } else if (span_is(word, "attribute")) {
            parse_attribute(p, declaration);
        } else if (span_is(word, "ptr")) {
            skip_pointer_attributes(p);
        } else if (span_is(word, "v2") || span_is(word, "v4")) {
            declaration->elements = (unsigned)(word.start[1] - '0');
        } else if (span_is(word, "texref") || span_is(word, "samplerref") ||
                   span_is(word, "surfref")) {
            declaration->opaque = true;
            declaration->type = TYPE_B64;
        } else if (declaration->type || !(declaration->type = type_named(word))) {
            parse_error(p, "'.%.*s' cannot stand in a declaration", SPAN_ARGUMENTS(word));
        }
    }
    if (!declaration->type)
        parse_expected(p, "a type");
    uint32_t natural = type_bits(declaration->type) / 8 * declaration->elements;
    if (declaration->alignment < natural)
        declaration->alignment = natural;
}

void parse_declarator(Parser *p, Declaration *declaration)
{
    declaration->name = expect_name(p);
    declaration->rank = 0;
    declaration->size = (type_bits(declaration->type) + 7) / 8;
    while (accept_mark(p, '[')) {
        if (declaration->rank == MAX_NESTING) {
            parse_error(p, "an array has more than %d dimensions", MAX_NESTING);
            break;
        }
        bool unsized = declaration->rank == 0 && at_mark(p, ']');
        declaration->extents[declaration->rank++] = unsized ? 0 : parse_integer(p);
        expect_mark(p, ']');
    }
    if (declaration->elements > 1)
        declaration->extents[declaration->rank++] = declaration->elements;
    for (unsigned i = declaration->rank; i-- > 0;) {
        if (__builtin_mul_overflow(declaration->size, declaration->extents[i],
                                   &declaration->size) ||
            declaration->size > MAX_VARIABLE_BYTES) {
            parse_error(p, "%.*s is too large", SPAN_ARGUMENTS(declaration->name));
            declaration->size = 0;
        }
    }
}

typedef struct {
    const Declaration *declaration;
    Sequence bytes;
    Sequence relocations;
} Initialiser;

/* "name", "generic(name)" or either plus a number. */
static void parse_address(Parser *p, Initialiser *initialiser, unsigned shift, unsigned size)
{
    Span name = expect_name(p);
    bool wrapped = span_is(name, "generic") && accept_mark(p, '(');
    if (wrapped) {
        name = expect_name(p);
        expect_mark(p, ')');
    }
    const Binding *binding = find_binding(p, name);
    if (!binding || binding->kind != BOUND_SYMBOL) {
        parse_error(p, "an initialiser names %.*s, which is not a variable or function",
                    SPAN_ARGUMENTS(name));
        return;
    }
    Symbol *target = binding->symbol;
    if (target->is_function)
        ((Function *)target)->address_taken = true;
    else if (((Variable *)target)->space == SPACE_SHARED)
        parse_error(p, "an initialiser cannot hold the address of shared variable %s",
                    target->name);
    target->referenced = true;
    Relocation relocation = {initialiser->bytes.count, target, parse_displacement(p),
                             (uint8_t)shift, (uint8_t)size};
    parser_append(p, &initialiser->relocations, &relocation, sizeof relocation);
}

static bool at_address(const Parser *p)
{
    return at_token(p, TOKEN_NAME) && !span_is(p->cursor.token.text, "WARP_SZ");
}

/* "0xFF00(value)" picks one byte of the value. */
static uint64_t parse_masked(Parser *p, Initialiser *initialiser, uint64_t mask)
{
    unsigned shift = mask ? (unsigned)__builtin_ctzll(mask) : 0;
    uint64_t value = 0;
    if (mask >> shift != 0xFF)
        parse_error(p, "a mask in an initialiser must select one byte");
    if (at_address(p))
        parse_address(p, initialiser, shift, 1);
    else
        value = parse_integer(p) >> shift & 0xFF;
    expect_mark(p, ')');
    return value;
}

static void parse_element(Parser *p, Initialiser *initialiser)
{
    Type type = initialiser->declaration->type;
    unsigned size = type_bits(type) / 8;
    uint64_t value[2] = {0};
    if (at_address(p)) {
        if (size != 8)
            parse_error(p, "an address in an initialiser needs 64 bits");
        parse_address(p, initialiser, 0, 8);
    } else {
        Token constant = parse_constant(p);
        value[0] = accept_mark(p, '(') ? parse_masked(p, initialiser, constant.bits)
                                       : constant_as(p, constant, type);
    }
    void *bytes = parser_checked(p, sequence_extend(&initialiser->bytes, 1, size));
    if (bytes)
        memcpy(bytes, value, size);
}

/* Returns the bytes that the listed items span. Like ptxas, and unlike C, it pads no short row. */
static uint64_t parse_items(Parser *p, Initialiser *initialiser, unsigned depth)
{
    const Declaration *declaration = initialiser->declaration;
    uint64_t stride = type_bits(declaration->type) / 8, count = 0;
    if (depth == declaration->rank) {
        parse_element(p, initialiser);
        return stride;
    }
    for (unsigned i = declaration->rank - 1; i > depth; i--)
        stride *= declaration->extents[i];
    uint64_t extent = declaration->extents[depth];
    expect_mark(p, '{');
    if (accept_mark(p, '}'))
        return 0;
    do {
        if (count == extent && (extent || depth))
            parse_error(p, "%.*s has too many initial values", SPAN_ARGUMENTS(declaration->name));
        count++;
        parse_items(p, initialiser, depth + 1);
    } while (accept_mark(p, ','));
    expect_mark(p, '}');
    return count * stride;
}

static void parse_initialiser(Parser *p, Declaration *declaration, Variable *variable)
{
    Initialiser initialiser = {.declaration = declaration};
    uint64_t spanned = parse_items(p, &initialiser, 0);
    if (!declaration->size)
        declaration->size = spanned;
    if (initialiser.bytes.count > declaration->size)
        parse_error(p, "%.*s has too many initial values", SPAN_ARGUMENTS(declaration->name));
    variable->initial_size = initialiser.bytes.count;
    variable->initial = program_copy(p, initialiser.bytes.items, initialiser.bytes.count);
    variable->relocation_count = initialiser.relocations.count;
    variable->relocations = program_copy(p, initialiser.relocations.items,
                                         initialiser.relocations.count * sizeof(Relocation));
    sequence_free(&initialiser.bytes);
    sequence_free(&initialiser.relocations);
}

static void declare_variable(Parser *p, Declaration *declaration, Space space, Linkage linkage)
{
    Variable *variable = (Variable *)declare_symbol(p, declaration->name, false, linkage);
    if (!variable)
        return;
    const char *name = variable->symbol.name;
    if (variable->space && variable->space != space)
        parse_failure(p, EXEC_LINK_ERROR, "%s is declared in two state spaces", name);
    variable->space = space;

    Variable declared = {.space = space, .alignment = declaration->alignment};
    if (accept_mark(p, '=')) {
        if (space == SPACE_SHARED || linkage == LINKAGE_EXTERN)
            parse_error(p, "%s cannot have an initialiser", name);
        parse_initialiser(p, declaration, &declared);
    }
    size_t known = variable->description.size;
    bool replaceable = linkage == LINKAGE_WEAK || variable->symbol.weak;
    if (known && declaration->size && known != declaration->size && !replaceable &&
        space != SPACE_SHARED)
        parse_failure(p, EXEC_LINK_ERROR, "%s is declared with %zu bytes and with %llu", name,
                      known, (unsigned long long)declaration->size);
    if (linkage == LINKAGE_EXTERN) {
        if (!variable->symbol.defined && !known)
            variable->description.size = declaration->size;
        return;
    }
    bool larger_common = variable->symbol.weak && !variable->initial && declaration->size > known;
    if (claim_definition(p, &variable->symbol, linkage) || larger_common) {
        declared.symbol = variable->symbol;
        declared.description =
            (ExecVariable){name, 0, declaration->size, space == SPACE_CONST, declaration->managed};
        *variable = declared;
    }
}

void parse_variables(Parser *p, Space space, Linkage linkage)
{
    Declaration declaration;
    parse_declaration_type(p, &declaration);
    if (declaration.type == TYPE_PRED)
        parse_error(p, "only a register can be a predicate");
    do {
        parse_declarator(p, &declaration);
        if (declaration.opaque)
            parse_failure(p, EXEC_NOT_SUPPORTED,
                          "%.*s is a texture or surface reference (.texref, .surfref), which the "
                          "CPU device lacks; use a texture or surface object",
                          SPAN_ARGUMENTS(declaration.name));
        declare_variable(p, &declaration, space, linkage);
    } while (accept_mark(p, ','));
    expect_mark(p, ';');
}
