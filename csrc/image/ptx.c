/* Describes parsed PTX. Of an instruction, only the names that it uses matter. */
#include "image/bytes.h"
#include "image/ptx_problem.h"
#include "image/ptx_sections.h"

enum symbol_kind { SYMBOL_VARIABLE, SYMBOL_KERNEL, SYMBOL_FUNCTION };

struct symbol {
    const char *name;
    enum symbol_kind kind;
    size_t index; /* into the image's list of that kind; functions have one even if undefined */
    bool is_defined, is_referenced;
};

struct reader {
    struct image *image;
    Arena *arena;
    PtxParser parser;
    LIST(struct symbol) symbols;
    Table symbol_numbers;      /* to one more than the index */
    bool starts_a_symbol[256]; /* spares most names in a body the look-up */
    struct ptx_sections sections;
};

bool image_is_ptx(struct image_bytes bytes)
{
    return ptx_recognise(bytes_as_text(bytes));
}

static struct symbol *find_symbol(const struct reader *reader, Span name)
{
    if (!reader->starts_a_symbol[(unsigned char)*name.start])
        return NULL;
    size_t number = table_get(&reader->symbol_numbers, 0, name);
    return number ? &reader->symbols.items[number - 1] : NULL;
}

static struct symbol *declare(struct reader *reader, Span name, enum symbol_kind kind)
{
    struct symbol *symbol = find_symbol(reader, name);
    if (symbol && symbol->kind != kind) {
        arena_fail(reader->arena, "the PTX declares '%.*s' as two different things",
                   SPAN_ARGUMENTS(name));
        return NULL;
    }
    if (symbol)
        return symbol;
    const char *copy = arena_copy(reader->arena, name.start, name.length);
    symbol = copy ? LIST_APPEND(reader->arena, reader->symbols) : NULL;
    if (!symbol ||
        table_set(reader->arena, &reader->symbol_numbers, 0, name, reader->symbols.count) < 0)
        return NULL;
    *symbol = (struct symbol){.name = copy, .kind = kind, .index = SIZE_MAX};
    reader->starts_a_symbol[(unsigned char)*name.start] = true;
    return symbol;
}

static void note_references(struct reader *reader)
{
    for (Span name; ptx_next_name(&reader->parser, &name);) {
        struct symbol *symbol = find_symbol(reader, name);
        if (symbol)
            symbol->is_referenced = true;
    }
}

/* `items` stands for a first extent that is left out. */
static int measure(Arena *arena, const PtxDeclaration *declared, uint64_t items, uint64_t *size)
{
    if (declared->size > IMAGE_MAX_OBJECT_BYTES ||
        __builtin_mul_overflow(declared->size, declared->is_unsized ? items : 1, size) ||
        *size > IMAGE_MAX_OBJECT_BYTES)
        return arena_fail(arena, "'%.*s' is larger than 2^48 bytes",
                          SPAN_ARGUMENTS(declared->name));
    return 0;
}

static uint64_t alignment_of(const PtxDeclaration *declared)
{
    return declared->alignment ? declared->alignment : declared->element_bytes;
}

static const char *type_of(Arena *arena, const PtxDeclaration *declared)
{
    bool is_array = declared->rank || declared->lanes > 1;
    return arena_format(arena, "%.*s%s", SPAN_ARGUMENTS(declared->type), is_array ? "[]" : "");
}

static int read_variable(struct reader *reader, const PtxStatement *statement)
{
    const PtxDeclaration *declared = &statement->variable.declaration;
    note_references(reader);
    uint64_t items = statement->variable.has_initialiser ? ptx_item_count(&reader->parser) : 0;
    uint64_t size = 0;
    /* To numbered names, as in x<4>, ptxas gives no symbol. */
    if (statement->is_in_body || declared->is_opaque || declared->is_range ||
        (declared->space != PTX_GLOBAL && declared->space != PTX_CONST))
        return 0;
    if (measure(reader->arena, declared, items, &size) < 0)
        return -1;
    struct symbol *symbol = declare(reader, declared->name, SYMBOL_VARIABLE);
    if (!symbol)
        return -1;
    if (statement->linkage == PTX_EXTERN || symbol->is_defined)
        return 0;
    symbol->is_defined = true;
    symbol->index = reader->image->variables.count;
    struct image_variable *variable = LIST_APPEND(reader->arena, reader->image->variables);
    if (!variable)
        return -1;
    *variable = (struct image_variable){.entry = symbol->name,
                                        .ptx_type = type_of(reader->arena, declared),
                                        .space = declared->is_managed           ? IMAGE_MANAGED
                                                 : declared->space == PTX_CONST ? IMAGE_CONSTANT
                                                                                : IMAGE_GLOBAL,
                                        .size = size,
                                        .align = alignment_of(declared)};
    return variable->ptx_type ? 0 : -1;
}

static int read_params(Arena *arena, const PtxParameters *declared, image_params *params)
{
    if (declared->count && !LIST_EXTEND(arena, *params, declared->count))
        return -1;
    uint64_t offset = 0;
    for (size_t i = 0; i < declared->count; i++) {
        const PtxDeclaration *each = &declared->items[i];
        struct image_param *param = &params->items[i];
        *param = (struct image_param){.name = "",
                                      .ptx_type = type_of(arena, each),
                                      .align = alignment_of(each),
                                      .offset = align_to(offset, alignment_of(each)),
                                      .is_address = each->is_pointer};
        if (!param->ptx_type || measure(arena, each, 0, &param->size) < 0)
            return -1;
        offset = param->offset + param->size;
    }
    return 0;
}

static int add_function(struct reader *reader, struct symbol *symbol,
                        const struct image_function *function)
{
    struct image *image = reader->image;
    symbol->is_defined = function->is_defined;
    if (symbol->kind == SYMBOL_FUNCTION) {
        if (symbol->index == SIZE_MAX) {
            symbol->index = image->functions.count;
            if (!LIST_APPEND(reader->arena, image->functions))
                return -1;
        }
        image->functions.items[symbol->index] = *function;
    } else if (function->is_defined) {
        struct image_kernel *kernel = LIST_APPEND(reader->arena, image->kernels);
        if (!kernel)
            return -1;
        *kernel = (struct image_kernel){.entry = function->entry,
                                        .params = function->params,
                                        .is_static = function->linkage == IMAGE_LINK_LOCAL};
    }
    return 0;
}

static int read_function(struct reader *reader, const PtxStatement *statement)
{
    static const enum image_linkage LINKAGES[] = {[PTX_INTERNAL] = IMAGE_LINK_LOCAL,
                                                  [PTX_EXTERN] = IMAGE_LINK_GLOBAL,
                                                  [PTX_WEAK] = IMAGE_LINK_WEAK,
                                                  [PTX_VISIBLE] = IMAGE_LINK_GLOBAL};
    const PtxFunction *declared = &statement->function;
    struct symbol *symbol =
        declare(reader, statement->name, declared->is_kernel ? SYMBOL_KERNEL : SYMBOL_FUNCTION);
    if (!symbol)
        return -1;
    struct image_function function = {.entry = symbol->name,
                                      .linkage = LINKAGES[statement->linkage],
                                      .is_defined = declared->has_body,
                                      .has_prototype = true};
    if (read_params(reader->arena, &declared->results, &function.results) < 0 ||
        read_params(reader->arena, &declared->parameters, &function.params) < 0)
        return -1;
    return symbol->is_defined ? 0 : add_function(reader, symbol, &function);
}

static void define_alias(struct reader *reader, Span name)
{
    struct symbol *alias = find_symbol(reader, name);
    if (alias && alias->kind == SYMBOL_FUNCTION) {
        alias->is_defined = true;
        reader->image->functions.items[alias->index].is_defined = true;
    }
}

static int read_statement(struct reader *reader, const PtxStatement *statement)
{
    struct image *image = reader->image;
    switch (statement->kind) {
    case PTX_BROKEN:
        return image_fail_in_ptx(reader->arena, &reader->parser, statement->problem);
    case PTX_VERSION:
        image->ptx_version = 10 * statement->version.major + statement->version.minor;
        return 0;
    case PTX_TARGET:
        if (statement->target.architecture && !statement->is_in_body)
            image->arch =
                (struct image_arch){statement->target.architecture, statement->target.suffix};
        return 0;
    case PTX_ALIAS:
        define_alias(reader, statement->name);
        return 0;
    case PTX_SECTION:
        return image_read_ptx_section(&reader->sections, reader->arena, &reader->parser,
                                      statement->name);
    case PTX_VARIABLE:
        return read_variable(reader, statement);
    case PTX_FUNCTION:
        return read_function(reader, statement);
    default:
        if (statement->is_in_body)
            note_references(reader);
        return 0;
    }
}

static int record_references(struct reader *reader)
{
    for (size_t i = 0; i < reader->symbols.count; i++) {
        const struct symbol *symbol = &reader->symbols.items[i];
        if (!symbol->is_referenced)
            continue;
        if (!symbol->is_defined && image_note_import(reader->image, symbol->name) < 0)
            return -1;
        if (symbol->is_defined && symbol->kind == SYMBOL_VARIABLE)
            reader->image->variables.items[symbol->index].is_referenced = true;
    }
    return 0;
}

int image_read_ptx(struct image *image, struct image_bytes bytes, struct dwarf_sections *dwarf)
{
    while (bytes.size && !bytes.data[bytes.size - 1])
        bytes.size--;
    const uint8_t *nul = bytes.size ? memchr(bytes.data, 0, bytes.size) : NULL;
    if (nul)
        return arena_fail(
            &image->arena,
            "the PTX has a NUL at byte %td of %zu, where the driver would stop reading",
            nul - bytes.data, bytes.size);
    struct reader reader = {.image = image, .arena = &image->arena};
    ptx_start(&reader.parser, reader.arena, bytes_as_text(bytes));
    for (const PtxStatement *next; (next = ptx_next_statement(&reader.parser))->kind != PTX_END;)
        if (read_statement(&reader, next) < 0)
            return -1;
    image_finish_ptx_sections(&reader.sections, dwarf);
    return record_references(&reader);
}
