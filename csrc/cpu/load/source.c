#include "cpu/load/source.h"

#include "cpu/decode/scope.h"
#include "cpu/decode/types.h"
#include "cpu/load/function.h"
#include "cpu/load/lines.h"
#include "cpu/load/variable.h"

enum { NEWEST_MAJOR_VERSION = 9, MAX_SOURCE_BYTES = 1 << 30 };

static void load_version(Decoder *d, const PtxStatement *statement)
{
    d->source.version = statement->version.major * 100 + statement->version.minor;
    if (statement->version.major > NEWEST_MAJOR_VERSION)
        fail_as(d, EXEC_PTX_VERSION,
                "PTX version %.*s is newer than the CPU device, which reads up to %d.x",
                SPAN_ARGUMENTS(statement->name), NEWEST_MAJOR_VERSION);
}

static void load_alias(Decoder *d, const PtxStatement *statement)
{
    const Binding *alias = find_binding(d, statement->name);
    const Binding *original = find_binding(d, statement->original);
    if (!alias || !original || !alias->symbol->is_function || !original->symbol->is_function ||
        alias->symbol->defined || !original->symbol->defined) {
        fail(d, ".alias needs a declared function and a defined one");
        return;
    }
    Function *copy = (Function *)alias->symbol, merged = *(const Function *)original->symbol;
    if (!signatures_match(&copy->signature, &merged.signature) || copy->is_kernel ||
        merged.is_kernel) {
        fail(d, "the prototype of alias %s does not match", copy->symbol.name);
        return;
    }
    merged.symbol = copy->symbol;
    merged.symbol.defined = true;
    merged.address_taken = copy->address_taken;
    *copy = merged;
}

/* Returns false for one that cannot stand at the top level. */
static bool load_statement(Decoder *d, const PtxStatement *statement)
{
    Space space = space_of(statement->variable.declaration.space);
    switch (statement->kind) {
    case PTX_VERSION:
        load_version(d, statement);
        return true;
    case PTX_TARGET:
        if (!d->source.target)
            d->source.target = statement->target.architecture;
        if (!d->source.target)
            fail(d, ".target names no architecture");
        return true;
    case PTX_ADDRESS_SIZE:
        if (statement->number != 64)
            fail_as(d, EXEC_NOT_SUPPORTED, "the CPU device needs .address_size 64");
        return true;
    case PTX_FILE:
        load_file_name(d, statement);
        return true;
    case PTX_ALIAS:
        load_alias(d, statement);
        return true;
    case PTX_FUNCTION:
        load_function(d, statement);
        return true;
    case PTX_VARIABLE:
        if (space != SPACE_GLOBAL && space != SPACE_CONST && space != SPACE_SHARED)
            return false;
        load_variable(d, statement);
        return true;
    default:
        return statement->kind == PTX_SECTION || statement->kind == PTX_PRAGMA;
    }
}

void load_source(Decoder *d, const ExecSource *source)
{
    const char *name = source->name ? source->name : "PTX";
    const char *kept_name = program_copy(d, name, strlen(name));
    if (!kept_name)
        return;
    d->source = (Source){.name = kept_name};
    d->line = 1;
    if (source->text && source->length > MAX_SOURCE_BYTES)
        fail(d, "the PTX is larger than %d bytes", MAX_SOURCE_BYTES);
    Span text = {source->text, source->text ? source->length : 0};
    ptx_start(&d->source.parser, &d->source.memory, text);
    bool is_in_header = true;
    for (const PtxStatement *next; (next = next_statement(d)) && next->kind != PTX_END;) {
        bool needs_header = next->kind == PTX_TARGET || next->kind == PTX_ADDRESS_SIZE;
        if ((needs_header && !is_in_header) || !load_statement(d, next))
            fail_expecting(d, "a kernel, function or variable", &next->first);
        is_in_header = next->kind == PTX_VERSION || next->kind == PTX_TARGET;
    }
    arena_release(&d->source.memory);
}
