#include "cpu/decode/scope.h"

#include "cpu/run/warp.h"

enum { MAX_REGISTERS = 1 << 22 };

/* A range "%r<9>" and a register "%r" may both exist, so they are filed apart. */
static uint64_t key_for(const Scope *scope, bool range)
{
    return scope->number * 2 + range;
}

static const Binding *look_up(const Table *names, uint64_t key, Span name)
{
    return (const Binding *)table_get(names, key, name);
}

void open_scope(Decoder *d)
{
    Body *body = &d->body;
    if (body->depth == MAX_SCOPES)
        fail(d, "braces are nested more than %d deep", MAX_SCOPES - 1);
    else
        body->scopes[body->depth++] =
            (Scope){body->scope_count++, body->jumps.count, body->local_top};
}

void close_scope(Decoder *d)
{
    Body *body = &d->body;
    const Scope *scope = &body->scopes[--body->depth];
    Instruction *code = body->code.items;
    Jump *jumps = body->jumps.items;
    size_t kept = scope->first_jump;
    for (size_t i = kept; i < body->jumps.count && !has_failed(d); i++) {
        const Binding *label = look_up(&body->names, key_for(scope, false), jumps[i].label);
        if (label && label->kind == BOUND_LABEL) {
            code[jumps[i].instruction].target = label->offset;
        } else if (body->depth) {
            jumps[kept++] = jumps[i];
        } else {
            d->line = jumps[i].line;
            fail(d, "there is no label %.*s", SPAN_ARGUMENTS(jumps[i].label));
        }
    }
    body->jumps.count = kept;
    body->local_top = scope->local_top > body->local_floor ? scope->local_top : body->local_floor;
}

static const Binding *store(Decoder *d, Table *names, uint64_t key, Span name, Binding binding)
{
    Arena *memory = d->body.depth ? &d->body.memory : &d->source.memory;
    Binding *stored = checked(d, arena_allocate(memory, 1, sizeof binding));
    if (stored)
        *stored = binding;
    remember(d, memory, names, key, name, (uintptr_t)stored);
    return stored;
}

void bind_name(Decoder *d, Span name, Binding binding)
{
    Body *body = &d->body;
    Table *names = body->depth ? &body->names : &d->source.names;
    uint64_t key = 0;
    if (body->depth)
        key = key_for(&body->scopes[body->depth - 1], binding.kind == BOUND_REGISTER_RANGE);
    if (look_up(names, key, name) && !span_is(name, "_"))
        fail(d, "%.*s is declared twice", SPAN_ARGUMENTS(name));
    else
        store(d, names, key, name, binding);
}

/* Makes the register, if the name is a range's prefix and a number within it. */
static const Binding *find_in_ranges(Decoder *d, const Scope *scope, Span name)
{
    uint64_t number = 0, weight = 1;
    for (size_t length = name.length; length-- > 1 && weight < 10000000000; weight *= 10) {
        unsigned digit = (unsigned)(name.start[length] - '0');
        if (digit > 9)
            break;
        number += digit * weight;
        const Binding *range =
            look_up(&d->body.names, key_for(scope, true), (Span){name.start, length});
        if (range && number < range->size && (digit || weight == 1))
            return store(d, &d->body.names, key_for(scope, false), name,
                         new_registers(d, range->type, range->elements));
    }
    return NULL;
}

const Binding *find_binding(Decoder *d, Span name)
{
    for (unsigned depth = d->body.depth; depth-- > 0;) {
        const Scope *scope = &d->body.scopes[depth];
        const Binding *binding = look_up(&d->body.names, key_for(scope, false), name);
        if (!binding)
            binding = find_in_ranges(d, scope, name);
        if (binding)
            return binding;
    }
    return look_up(&d->source.names, 0, name);
}

Slot new_register(Decoder *d, PlaneKind kind)
{
    if (d->body.register_count == MAX_REGISTERS) {
        fail(d, "a function uses more than %d registers", MAX_REGISTERS);
        return FRAME_ADDRESS_SLOT;
    }
    return make_slot(d->body.register_count++ * 8, kind, false);
}

Binding new_registers(Decoder *d, Type type, unsigned elements)
{
    if (type == TYPE_B128) { /* held as a vector of its halves */
        type = TYPE_B64;
        elements = 2;
    }
    Slot first = new_register(d, plane_for(type));
    for (unsigned i = 1; i < elements; i++)
        new_register(d, plane_for(type));
    return (Binding){.kind = BOUND_REGISTER, .type = type, .elements = elements, .slot = first};
}

uint32_t reserve_local(Decoder *d, uint64_t size, uint32_t alignment)
{
    Function *function = &d->body.function;
    uint64_t offset = align_to(d->body.local_top, alignment);
    if (offset + size > MAX_LOCAL_BYTES) {
        fail(d, "a function needs %llu bytes of local memory, past the limit of %d",
             (unsigned long long)offset + size, MAX_LOCAL_BYTES);
        return 0;
    }
    d->body.local_top = (uint32_t)(offset + size);
    if (function->local_bytes < d->body.local_top)
        function->local_bytes = d->body.local_top;
    if (function->local_alignment < alignment)
        function->local_alignment = alignment;
    return (uint32_t)offset;
}

void jump_to_label(Decoder *d, Span label)
{
    Jump jump = {label, (uint32_t)d->body.code.count, d->line};
    PUSH(d, &d->body.memory, d->body.jumps, jump);
}

void note_use(Decoder *d, Symbol *symbol)
{
    PUSH(d, &d->body.memory, d->body.uses, symbol);
}
