#include "cpu/load/variable.h"

#include "cpu/decode/scope.h"
#include "cpu/decode/types.h"
#include "cpu/load/symbols.h"

/* An initialiser can be very long, so it is read an operand at a time. */
typedef struct {
    Span name;
    Type type;
    size_t rank;
    uint64_t extents[PTX_MAX_DIMENSIONS + 1]; /* a vector counts as one more dimension */
    PtxOperand next;
    Arena memory;
    LIST(uint8_t) bytes;
    LIST(Relocation) relocations;
} Initialiser;

static void advance(Decoder *d, Initialiser *initialiser)
{
    ptx_next_operand(&d->source.parser, &initialiser->next);
    move_to(d, initialiser->next.token.text.start);
}

static void load_address(Decoder *d, Initialiser *initialiser)
{
    const PtxOperand *address = &initialiser->next;
    Span name = address->token.text;
    if (!address->has_mask && type_bits(initialiser->type) != 64)
        fail(d, "an address in an initialiser needs 64 bits");
    if (address->sign || address->selectors.length || address->has_index)
        fail(d, "an initialiser can only add a number to %.*s", SPAN_ARGUMENTS(name));
    const Binding *binding = find_binding(d, name);
    if (!binding || binding->kind != BOUND_SYMBOL) {
        fail(d, "an initialiser names %.*s, which is not a variable or function",
             SPAN_ARGUMENTS(name));
        return;
    }
    Symbol *target = binding->symbol;
    if (target->is_function)
        ((Function *)target)->address_taken = true;
    else if (((Variable *)target)->space == SPACE_SHARED)
        fail(d, "an initialiser cannot hold the address of shared variable %s", target->name);
    target->referenced = true;
    Relocation relocation = {initialiser->bytes.count, target, address->value, address->shift,
                             address->has_mask ? 1 : 8};
    PUSH(d, &initialiser->memory, initialiser->relocations, relocation);
}

static void load_element(Decoder *d, Initialiser *initialiser)
{
    const PtxOperand *element = &initialiser->next;
    unsigned size = type_bits(initialiser->type) / 8;
    uint64_t value[2] = {0};
    if (element->kind == PTX_END_OF_OPERANDS || element->kind >= PTX_OPEN)
        fail_expecting(d, "a number", &element->token);
    else if (element->problem)
        fail_with(d, element->problem);
    else if (element->kind == PTX_NAME)
        load_address(d, initialiser);
    else if (element->has_mask)
        value[0] = element->value >> element->shift & 0xFF;
    else
        value[0] = constant_as(d, element, initialiser->type);
    uint8_t *bytes = checked(d, LIST_EXTEND(&initialiser->memory, initialiser->bytes, size));
    if (bytes)
        memcpy(bytes, value, size);
    advance(d, initialiser);
}

/* Returns the bytes that the listed items span. Like ptxas, and unlike C, it pads no short row. */
static uint64_t load_items(Decoder *d, Initialiser *initialiser, size_t depth)
{
    const PtxOperand *next = &initialiser->next;
    uint64_t stride = type_bits(initialiser->type) / 8, count = 0;
    if (depth == initialiser->rank) {
        load_element(d, initialiser);
        return stride;
    }
    for (size_t i = initialiser->rank - 1; i > depth; i--)
        stride *= initialiser->extents[i];
    uint64_t extent = initialiser->extents[depth];
    if (next->token.punctuator != '{')
        fail_expecting(d, "'{'", &next->token);
    advance(d, initialiser);
    while (!has_failed(d) && (count ? next->separator == ',' : next->token.punctuator != '}')) {
        if (count == extent && (extent || depth))
            fail(d, "%.*s has too many initial values", SPAN_ARGUMENTS(initialiser->name));
        count++;
        load_items(d, initialiser, depth + 1);
    }
    if (next->token.punctuator != '}' || next->separator)
        fail_expecting(d, "'}'", &next->token);
    advance(d, initialiser);
    return count * stride;
}

static void load_initialiser(Decoder *d, const PtxVariable *parsed, Storage *storage,
                             Variable *variable)
{
    const PtxDeclaration *declared = &parsed->declaration;
    Initialiser initialiser = {
        .name = declared->name, .type = storage->type, .rank = declared->rank};
    memcpy(initialiser.extents, parsed->extents, declared->rank * sizeof *parsed->extents);
    if (declared->lanes > 1)
        initialiser.extents[initialiser.rank++] = declared->lanes;
    advance(d, &initialiser);
    uint64_t spanned = load_items(d, &initialiser, 0);
    if (initialiser.next.kind != PTX_END_OF_OPERANDS || initialiser.next.problem)
        fail_expecting(d, "';'", &initialiser.next.token);
    if (!storage->size)
        storage->size = spanned;
    if (initialiser.bytes.count > storage->size)
        fail(d, "%.*s has too many initial values", SPAN_ARGUMENTS(declared->name));
    variable->initial_size = initialiser.bytes.count;
    variable->initial = program_copy(d, initialiser.bytes.items, initialiser.bytes.count);
    variable->relocation_count = initialiser.relocations.count;
    variable->relocations = program_copy(d, initialiser.relocations.items,
                                         initialiser.relocations.count * sizeof(Relocation));
    arena_release(&initialiser.memory);
}

static void declare_variable(Decoder *d, const PtxStatement *statement, Storage storage)
{
    const PtxDeclaration *declaration = &statement->variable.declaration;
    Space space = space_of(declaration->space);
    PtxLinkage linkage = statement->linkage;
    Variable *variable = (Variable *)declare_symbol(d, declaration->name, false, linkage);
    if (!variable)
        return;
    const char *name = variable->symbol.name;
    if (variable->space && variable->space != space)
        fail_as(d, EXEC_LINK_ERROR, "%s is declared in two state spaces", name);
    variable->space = space;

    Variable declared = {.space = space, .alignment = storage.alignment};
    if (statement->variable.has_initialiser) {
        if (space == SPACE_SHARED || linkage == PTX_EXTERN)
            fail(d, "%s cannot have an initialiser", name);
        load_initialiser(d, &statement->variable, &storage, &declared);
    }
    size_t known = variable->description.size;
    bool replaceable = linkage == PTX_WEAK || variable->symbol.weak;
    if (known && storage.size && known != storage.size && !replaceable && space != SPACE_SHARED)
        fail_as(d, EXEC_LINK_ERROR, "%s is declared with %zu bytes and with %llu", name, known,
                (unsigned long long)storage.size);
    if (linkage == PTX_EXTERN) {
        if (!variable->symbol.defined && !known)
            variable->description.size = storage.size;
        return;
    }
    bool larger_common = variable->symbol.weak && !variable->initial && storage.size > known;
    if (claim_definition(d, &variable->symbol, linkage) || larger_common) {
        declared.symbol = variable->symbol;
        declared.description =
            (ExecVariable){name, 0, storage.size, space == SPACE_CONST, declaration->is_managed};
        *variable = declared;
    }
}

void load_variable(Decoder *d, const PtxStatement *statement)
{
    const PtxDeclaration *declared = &statement->variable.declaration;
    Storage storage = storage_for(d, declared);
    if (storage.type == TYPE_PRED)
        fail(d, "only a register can be a predicate");
    if (declared->is_opaque)
        fail_as(d, EXEC_NOT_SUPPORTED,
                "%.*s is a texture or surface reference (.texref, .surfref), which the "
                "CPU device lacks; use a texture or surface object",
                SPAN_ARGUMENTS(declared->name));
    if (!has_failed(d))
        declare_variable(d, statement, storage);
}
