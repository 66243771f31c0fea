/* Lists where PTX declares and uses its symbols, for those who check or edit the text. */
#include "image/bytes.h"
#include "image/ptx_problem.h"
#include "image/readers.h"

struct outliner {
    Arena *arena;
    PtxParser parser;
    Table symbols;
    struct image_statement item;
    LIST(struct image_operand) operands; /* of `item`, until it proves worth keeping */
};

static bool is_symbol(const struct outliner *outliner, Span name)
{
    return table_get(&outliner->symbols, 0, name);
}

static int add_operand(struct outliner *outliner, Span name, Span extent)
{
    struct image_operand *operand = LIST_APPEND(outliner->arena, outliner->operands);
    if (!operand)
        return -1;
    *operand = (struct image_operand){name, extent};
    return 0;
}

static int read_operands(struct outliner *outliner)
{
    for (PtxOperand each; ptx_next_operand(&outliner->parser, &each);)
        if (each.kind == PTX_NAME && add_operand(outliner, each.token.text, each.extent) < 0)
            return -1;
    return 0;
}

static int read_data(struct outliner *outliner)
{
    for (PtxDatum each; ptx_next_datum(&outliner->parser, &each);)
        if (each.kind == PTX_DATA_REFERENCE && is_symbol(outliner, each.name) &&
            add_operand(outliner, each.name, each.name) < 0)
            return -1;
    return 0;
}

static int read_sizes(Arena *arena, const PtxParameters *declared, image_sizes *sizes)
{
    if (declared->count && !LIST_EXTEND(arena, *sizes, declared->count))
        return -1;
    for (size_t i = 0; i < declared->count; i++)
        sizes->items[i] = declared->items[i].is_unsized ? 0 : declared->items[i].size;
    return 0;
}

static bool concerns_symbols(const struct outliner *outliner, const PtxStatement *statement)
{
    const PtxInstruction *instruction = &statement->instruction;
    for (size_t i = 0; i < instruction->modifier_count && i < PTX_MAX_MODIFIERS; i++)
        if (span_is(instruction->modifiers[i], "const"))
            return true;
    for (size_t i = 0; i < outliner->operands.count; i++)
        if (is_symbol(outliner, outliner->operands.items[i].name))
            return true;
    return span_is(statement->name, "call");
}

/* Returns whether the statement belongs in the outline, or -1. */
static int read_statement(struct outliner *outliner, const PtxStatement *statement)
{
    Arena *arena = outliner->arena;
    struct image_statement *item = &outliner->item;
    const PtxDeclaration *declared = &statement->variable.declaration;
    switch (statement->kind) {
    case PTX_BROKEN:
        return image_fail_in_ptx(arena, &outliner->parser, statement->problem);
    case PTX_VARIABLE:
        if (declared->space != PTX_GLOBAL && declared->space != PTX_CONST)
            return false;
        item->kind = IMAGE_STATEMENT_VARIABLE;
        item->keyword = declared->space_word;
        return read_operands(outliner) < 0 ? -1 : true;
    case PTX_FUNCTION:
    case PTX_PROTOTYPE:
        item->kind = statement->kind == PTX_PROTOTYPE ? IMAGE_STATEMENT_PROTOTYPE
                     : statement->function.has_body   ? IMAGE_STATEMENT_DEFINITION
                                                      : IMAGE_STATEMENT_DECLARATION;
        if (read_sizes(arena, &statement->function.results, &item->results) < 0)
            return -1;
        return read_sizes(arena, &statement->function.parameters, &item->params) < 0 ? -1 : true;
    case PTX_INSTRUCTION:
        item->kind = IMAGE_STATEMENT_INSTRUCTION;
        item->keyword = statement->instruction.mnemonic;
        return read_operands(outliner) < 0 ? -1 : concerns_symbols(outliner, statement);
    case PTX_SECTION:
        item->kind = IMAGE_STATEMENT_SECTION;
        return read_data(outliner) < 0 ? -1 : true;
    default:
        return false;
    }
}

static int keep(struct outliner *outliner, struct image *image, const PtxStatement *statement)
{
    Arena *arena = outliner->arena;
    struct image_statement *item = &outliner->item;
    size_t count = outliner->operands.count;
    item->text.length = (size_t)(ptx_position(&outliner->parser) - item->text.start);
    if (count && !LIST_EXTEND(arena, item->operands, count))
        return -1;
    for (size_t i = 0; i < count; i++)
        item->operands.items[i] = outliner->operands.items[i];
    struct image_statement *kept = LIST_APPEND(arena, image->outline);
    if (!kept)
        return -1;
    *kept = *item;
    bool declares = statement->kind == PTX_VARIABLE || statement->kind == PTX_FUNCTION;
    return declares ? table_set(arena, &outliner->symbols, 0, item->name, true) : 0;
}

int image_outline_ptx(struct image *image, struct image_bytes bytes)
{
    struct outliner outliner = {.arena = &image->arena};
    ptx_start(&outliner.parser, outliner.arena, bytes_as_text(bytes));
    for (const PtxStatement *next;
         (next = ptx_next_statement(&outliner.parser))->kind != PTX_END;) {
        Span start = {next->first.text.start, 0};
        outliner.item =
            (struct image_statement){.name = next->name, .text = start, .keyword = start};
        outliner.operands.count = 0;
        int wanted = read_statement(&outliner, next);
        if (wanted < 0 || (wanted && keep(&outliner, image, next) < 0))
            return -1;
    }
    return 0;
}
