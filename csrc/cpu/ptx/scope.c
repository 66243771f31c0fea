/* Names inside a function: nested scopes, registers, local memory and labels. */
#include "cpu/ptx/parser.h"

enum { MAX_REGISTERS = 1 << 22 };

/* A range "%r<9>" and a register "%r" may both exist, so they are filed apart. */
static uint64_t key_for(const Scope *scope, bool range)
{
    return scope->number * 2 + range;
}

void open_scope(Parser *p)
{
    Body *body = &p->body;
    if (body->depth == MAX_NESTING)
        parse_error(p, "braces are nested more than %d deep", MAX_NESTING - 1);
    else
        body->scopes[body->depth++] =
            (Scope){body->scope_count++, body->jumps.count, body->local_top};
}

void close_scope(Parser *p)
{
    Body *body = &p->body;
    const Scope *scope = &body->scopes[--body->depth];
    Instruction *code = body->code.items;
    Jump *jumps = body->jumps.items;
    size_t kept = scope->first_jump;
    for (size_t i = kept; i < body->jumps.count && !parse_failed(p); i++) {
        const Binding *label = dictionary_get(&body->names, key_for(scope, false), jumps[i].label);
        if (label && label->kind == BOUND_LABEL) {
            code[jumps[i].instruction].target = label->offset;
        } else if (body->depth) {
            jumps[kept++] = jumps[i];
        } else {
            p->cursor.previous_line = jumps[i].line;
            parse_error(p, "there is no label %.*s", SPAN_ARGUMENTS(jumps[i].label));
        }
    }
    body->jumps.count = kept;
    body->local_top = scope->local_top > body->local_floor ? scope->local_top : body->local_floor;
}

static const Binding *store(Parser *p, Dictionary *names, uint64_t key, Span name, Binding binding)
{
    Region *memory = p->body.depth ? &p->body.memory : &p->memory;
    Binding *stored = parser_checked(p, region_allocate(memory, sizeof binding));
    if (stored)
        *stored = binding;
    parser_remember(p, names, key, name, stored);
    return stored;
}

void bind_name(Parser *p, Span name, Binding binding)
{
    Body *body = &p->body;
    Dictionary *names = body->depth ? &body->names : &p->names;
    uint64_t key = 0;
    if (body->depth)
        key = key_for(&body->scopes[body->depth - 1], binding.kind == BOUND_REGISTER_RANGE);
    if (dictionary_get(names, key, name) && !span_is(name, "_"))
        parse_error(p, "%.*s is declared twice", SPAN_ARGUMENTS(name));
    else
        store(p, names, key, name, binding);
}

/* Makes the register, if the name is a range's prefix and a number within it. */
static const Binding *find_in_ranges(Parser *p, const Scope *scope, Span name)
{
    uint64_t number = 0, weight = 1;
    for (size_t length = name.length; length-- > 1 && weight < 10000000000; weight *= 10) {
        unsigned digit = (unsigned)(name.start[length] - '0');
        if (digit > 9)
            break;
        number += digit * weight;
        const Binding *range =
            dictionary_get(&p->body.names, key_for(scope, true), (Span){name.start, length});
        if (range && number < range->size && (digit || weight == 1))
            return store(p, &p->body.names, key_for(scope, false), name,
                         new_registers(p, range->type, range->elements));
    }
    return NULL;
}

const Binding *find_binding(Parser *p, Span name)
{
    for (unsigned depth = p->body.depth; depth-- > 0;) {
        const Scope *scope = &p->body.scopes[depth];
        const Binding *binding = dictionary_get(&p->body.names, key_for(scope, false), name);
        if (!binding)
            binding = find_in_ranges(p, scope, name);
        if (binding)
            return binding;
    }
    return dictionary_get(&p->names, 0, name);
}

Slot new_register(Parser *p, PlaneKind kind)
{
    if (p->body.register_count == MAX_REGISTERS) {
        parse_error(p, "a function uses more than %d registers", MAX_REGISTERS);
        return FRAME_ADDRESS_SLOT;
    }
    return make_slot(p->body.register_count++ * 8, kind, false);
}

Binding new_registers(Parser *p, Type type, unsigned elements)
{
    if (type == TYPE_B128) { /* held as a vector of its halves */
        type = TYPE_B64;
        elements = 2;
    }
    Slot first = new_register(p, plane_for(type));
    for (unsigned i = 1; i < elements; i++)
        new_register(p, plane_for(type));
    return (Binding){.kind = BOUND_REGISTER, .type = type, .elements = elements, .slot = first};
}

uint32_t reserve_local(Parser *p, uint64_t size, uint32_t alignment)
{
    Function *function = &p->body.function;
    uint64_t offset = align_to(p->body.local_top, alignment);
    if (offset + size > MAX_LOCAL_BYTES) {
        parse_error(p, "a function needs %llu bytes of local memory, past the limit of %d",
                    (unsigned long long)offset + size, MAX_LOCAL_BYTES);
        return 0;
    }
    p->body.local_top = (uint32_t)(offset + size);
    if (function->local_bytes < p->body.local_top)
        function->local_bytes = p->body.local_top;
    if (function->local_alignment < alignment)
        function->local_alignment = alignment;
    return (uint32_t)offset;
}

void jump_to_label(Parser *p, Span label)
{
    Jump jump = {label, (uint32_t)p->body.code.count, p->cursor.previous_line};
    parser_append(p, &p->body.jumps, &jump, sizeof jump);
}

void note_use(Parser *p, Symbol *symbol)
{
    parser_append(p, &p->body.uses, (const void *)&symbol, sizeof(Symbol *));
}
