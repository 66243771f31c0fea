#include "cpu/load/symbols.h"

#include "cpu/decode/scope.h"

static Symbol *new_symbol(Decoder *d, Span name, bool is_function)
{
    ExecProgram *program = d->program;
    Symbol *symbol = checked(
        d, arena_allocate(&program->memory, 1, is_function ? sizeof(Function) : sizeof(Variable)));
    const char *copy = program_copy(d, name.start, name.length);
    if (!symbol || !copy)
        return NULL;
    *symbol = (Symbol){.name = copy, .is_function = is_function};
    if (is_function)
        PUSH(d, &program->memory, program->functions, (Function *)symbol);
    else
        PUSH(d, &program->memory, program->variables, (Variable *)symbol);
    return symbol;
}

Symbol *declare_symbol(Decoder *d, Span name, bool is_function, PtxLinkage linkage)
{
    Table *linked = &d->program->names;
    const Binding *earlier = d->body.depth ? NULL : find_binding(d, name);
    Symbol *symbol = earlier ? earlier->symbol : NULL;
    Symbol *external =
        linkage == PTX_INTERNAL ? NULL : (Symbol *)table_get(linked, NAME_LINKED, name);
    if (!symbol)
        symbol = external ? external : new_symbol(d, name, is_function);
    if (!symbol)
        return NULL;
    if (symbol->is_function != is_function) {
        fail_as(d, EXEC_LINK_ERROR, "%s is both a function and a variable", symbol->name);
        return NULL;
    }
    if (linkage != PTX_INTERNAL && !external)
        remember(d, &d->program->memory, linked, NAME_LINKED, span_of(symbol->name),
                 (uintptr_t)symbol);
    if (!earlier)
        bind_name(d, name, (Binding){.kind = BOUND_SYMBOL, .type = TYPE_B8, .symbol = symbol});
    return symbol;
}

bool claim_definition(Decoder *d, Symbol *symbol, PtxLinkage linkage)
{
    bool weak = linkage == PTX_WEAK;
    if (symbol->defined && weak)
        return false;
    if (symbol->defined && !symbol->weak) {
        fail_as(d, EXEC_LINK_ERROR, "%s has multiple definitions", symbol->name);
        return false;
    }
    symbol->defined = true;
    symbol->weak = weak;
    return true;
}
