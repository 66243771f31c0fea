/* Reads operands. Whatever is not a register or a constant, such as a special register or the
 * address of a local variable, is first computed into a new register. */
#include "cpu/ptx/decode.h"

enum { MAX_CONSTANT_PLANE_BYTES = 1 << 30 };

static Slot new_constant(Parser *p, PlaneKind kind, uint64_t value)
{
    Sequence *constants = &p->program->constants;
    size_t offset = constants->count;
    if (offset > MAX_CONSTANT_PLANE_BYTES) {
        parse_error(p, "the program has too many different constants");
        return FRAME_ADDRESS_SLOT;
    }
    void *plane = parser_checked(p, sequence_extend(constants, 1, align_to(plane_bytes(kind), 64)));
    if (plane)
        fill_plane(plane, kind, value);
    return make_slot((uint32_t)offset, kind, true);
}

Slot constant_slot(Parser *p, PlaneKind kind, uint64_t value)
{
    Span kind_name = {&"nwp"[kind], 1};
    if (kind != PLANE_WIDE)
        value = kind == PLANE_NARROW ? (uint32_t)value : value != 0;
    Slot *known = dictionary_get(&p->constants, value, kind_name);
    if (known)
        return *known;
    known = parser_checked(p, region_allocate(&p->memory, sizeof *known));
    if (!known)
        return FRAME_ADDRESS_SLOT;
    *known = new_constant(p, kind, value);
    parser_remember(p, &p->constants, value, kind_name, known);
    return *known;
}

void add_input(Draft *draft, Slot slot)
{
    draft->operands[draft->in.operand_count++] = slot;
}

void add_output(Draft *draft, Slot slot)
{
    add_input(draft, slot);
    draft->in.output_count++;
}

void begin_operand(Parser *p)
{
    if (p->needs_comma)
        expect_mark(p, ',');
    p->needs_comma = true;
}

bool more_operands(const Parser *p)
{
    return at_mark(p, ',');
}

bool accept_group(Parser *p, char mark)
{
    begin_operand(p);
    p->needs_comma = false;
    return accept_mark(p, mark);
}

void open_group(Parser *p, char mark)
{
    if (!accept_group(p, mark))
        expect_mark(p, mark);
}

void close_group(Parser *p, char mark)
{
    expect_mark(p, mark);
    p->needs_comma = true;
}

bool accept_second_output(Parser *p)
{
    if (!accept_mark(p, '|'))
        return false;
    p->needs_comma = false;
    return true;
}

static Slot checked_register(Parser *p, Span name, const Binding *binding, Type type, bool wider)
{
    unsigned has = type_bits(binding->type), needs = type_bits(type);
    if (has != needs && !(wider && has > needs && type != TYPE_PRED))
        parse_error(p, "%.*s has %u bits where the instruction takes %u", SPAN_ARGUMENTS(name), has,
                    needs);
    return binding->slot;
}

static Slot scalar_register(Parser *p, Span name, const Binding *binding, Type type, bool wider)
{
    Slot slot = checked_register(p, name, binding, type, wider);
    if (binding->elements == 1)
        return slot;
    static const char *const selectors[] = {"x", "y", "z", "w", "r", "g", "b", "a"};
    for (unsigned i = 0; i < COUNT_OF(selectors); i++)
        if (i % 4 < binding->elements && accept_directive(p, selectors[i]))
            return slot + i % 4 * 8;
    parse_expected(p, "an element of the vector");
    return slot;
}

Slot parse_output(Parser *p, Type type, bool wider)
{
    begin_operand(p);
    if (accept_word(p, "_"))
        return new_register(p, plane_for(type));
    Span name = expect_name(p);
    const Binding *binding = find_binding(p, name);
    if (binding && binding->kind == BOUND_REGISTER)
        return scalar_register(p, name, binding, type, wider);
    parse_error(p, "%.*s is not a declared register", SPAN_ARGUMENTS(name));
    return FRAME_ADDRESS_SLOT;
}

static Slot symbol_slot(Parser *p, Symbol *symbol, PlaneKind kind)
{
    bool shared = !symbol->is_function && ((Variable *)symbol)->space == SPACE_SHARED;
    symbol->referenced = true;
    if (shared)
        note_use(p, symbol);
    else if (symbol->is_function)
        ((Function *)symbol)->address_taken = true;
    if (kind == PLANE_NARROW && !shared) {
        refuse(p);
        p->refused_name = span_of("a 32-bit address");
    }
    if (!symbol->planes[kind])
        symbol->planes[kind] = new_constant(p, kind, 0);
    return symbol->planes[kind];
}

static Slot emit_sum(Parser *p, Slot base, uint64_t addend, PlaneKind kind)
{
    Draft sum = new_draft(NULL);
    make_addition(&sum, kind == PLANE_WIDE ? TYPE_U64 : TYPE_U32);
    add_output(&sum, new_register(p, kind));
    add_input(&sum, base);
    add_input(&sum, constant_slot(p, kind, addend));
    emit(p, &sum);
    return sum.operands[0];
}

/* The address of a variable, parameter or function is the slot's value plus *offset. */
static Slot address_base(Parser *p, Span name, const Binding *binding, PlaneKind kind,
                         uint64_t *offset)
{
    switch (binding->kind) {
    case BOUND_LOCAL:
        *offset += binding->offset;
        return FRAME_ADDRESS_SLOT;
    case BOUND_KERNEL_PARAMETER:
        *offset += binding->offset;
        return constant_slot(p, kind, KERNEL_PARAMETERS);
    case BOUND_SYMBOL:
        return symbol_slot(p, binding->symbol, kind);
    default:
        parse_error(p, "%.*s has no address", SPAN_ARGUMENTS(name));
        return FRAME_ADDRESS_SLOT;
    }
}

static Slot address_value(Parser *p, Span name, const Binding *binding, Type type)
{
    if (type_bits(type) < 32 || type_is_float(type)) {
        parse_error(p, "the address of %.*s does not fit the instruction", SPAN_ARGUMENTS(name));
        return FRAME_ADDRESS_SLOT;
    }
    uint64_t offset = 0;
    if (accept_mark(p, '[')) {
        offset = parse_integer(p) * (type_bits(binding->type) / 8);
        expect_mark(p, ']');
    }
    offset += parse_displacement(p);
    PlaneKind kind = plane_for(type);
    Slot base = address_base(p, name, binding, kind, &offset);
    return offset || slot_kind(base) != kind ? emit_sum(p, base, offset, kind) : base;
}

static Slot emit_negation(Parser *p, Slot predicate)
{
    Draft negation = new_draft(NULL);
    make_negation(&negation);
    add_output(&negation, new_register(p, PLANE_PREDICATE));
    add_input(&negation, predicate);
    emit(p, &negation);
    return negation.operands[0];
}

static Slot parse_value(Parser *p, Type type, bool wider)
{
    if (!at_token(p, TOKEN_NAME) || span_is(p->cursor.token.text, "WARP_SZ"))
        return constant_slot(p, plane_for(type), constant_as(p, parse_constant(p), type));
    Span name = next_token(p).text;
    const Binding *binding = find_binding(p, name);
    if (binding && binding->kind == BOUND_REGISTER) {
        Slot slot = scalar_register(p, name, binding, type, wider);
        bool displaced = type_bits(type) > 8 && !type_is_float(type) && at_mark(p, '+');
        return displaced ? emit_sum(p, slot, parse_displacement(p), slot_kind(slot)) : slot;
    }
    if (binding)
        return address_value(p, name, binding, type);
    Slot special = read_special_register(p, name, plane_for(type));
    if (special != NO_SLOT)
        return special;
    parse_error(p, "%.*s is not declared", SPAN_ARGUMENTS(name));
    return FRAME_ADDRESS_SLOT;
}

Slot parse_input(Parser *p, Type type, bool wider)
{
    begin_operand(p);
    if (type == TYPE_PRED && accept_mark(p, '!'))
        return emit_negation(p, parse_value(p, type, false));
    return parse_value(p, type, wider);
}

void decode_output(Parser *p, Draft *draft, Type type)
{
    add_output(draft, parse_output(p, type, false));
}

void decode_input(Parser *p, Draft *draft, Type type)
{
    add_input(draft, parse_input(p, type, false));
}

void decode_inputs(Parser *p, Draft *draft, Type type, unsigned count)
{
    while (count--)
        decode_input(p, draft, type);
}

/* The register at the cursor, if it is a vector with no element selected. */
static const Binding *whole_vector(Parser *p)
{
    const Binding *binding = at_token(p, TOKEN_NAME) ? find_binding(p, p->cursor.token.text) : NULL;
    if (!binding || binding->kind != BOUND_REGISTER || binding->elements == 1)
        return NULL;
    return p->cursor.next < p->cursor.end && *p->cursor.next == '.' ? NULL : binding;
}

void decode_vector(Parser *p, Draft *draft, Type type, unsigned count, bool output)
{
    bool braced = accept_group(p, '{');
    const Binding *vector = braced ? NULL : whole_vector(p);
    if (vector) {
        Slot first = checked_register(p, next_token(p).text, vector, type, true);
        if (vector->elements != count)
            parse_error(p, "expected a vector of %u elements", count);
        for (unsigned i = 0; i < count; i++)
            (output ? add_output : add_input)(draft, first + i * 8);
        p->needs_comma = true;
        return;
    }
    if (!braced && count > 1)
        parse_expected(p, "a vector");
    for (unsigned i = 0; i < count; i++) {
        if (output)
            add_output(draft, parse_output(p, type, true));
        else
            add_input(draft, parse_input(p, type, true));
    }
    if (braced)
        close_group(p, '}');
}

unsigned count_elements(Parser *p)
{
    Cursor start = p->cursor;
    unsigned count = 1;
    if (p->needs_comma)
        accept_mark(p, ',');
    const Binding *vector = whole_vector(p);
    if (vector)
        count = vector->elements;
    else if (accept_mark(p, '{'))
        for (; !at_mark(p, '}') && !at_mark(p, ';') && !at_token(p, TOKEN_END); next_token(p))
            count += at_mark(p, ',');
    if (!parse_failed(p))
        p->cursor = start;
    return count;
}

/* A variable named in a generic access stands for its generic address. */
static void check_space(Parser *p, Instruction *in, Span name, const Binding *binding)
{
    Space home = SPACE_LOCAL;
    if (binding->kind == BOUND_SYMBOL)
        home = binding->symbol->is_function ? SPACE_GENERIC : ((Variable *)binding->symbol)->space;
    if (in->space == SPACE_GENERIC)
        in->space = (uint8_t)home;
    else if (in->space != home && !(in->space == SPACE_PARAM && home == SPACE_LOCAL))
        parse_error(p, "%.*s is in another state space", SPAN_ARGUMENTS(name));
}

const Binding *decode_address(Parser *p, Draft *draft)
{
    const Binding *binding = NULL;
    Slot base = FRAME_ADDRESS_SLOT;
    open_group(p, '[');
    if (at_token(p, TOKEN_NAME)) {
        Span name = next_token(p).text;
        binding = find_binding(p, name);
        draft->in.offset = parse_displacement(p);
        if (!binding) {
            parse_error(p, "%.*s is not declared", SPAN_ARGUMENTS(name));
        } else if (binding->kind == BOUND_REGISTER) {
            base = checked_register(p, name, binding, TYPE_B32, true);
        } else {
            check_space(p, &draft->in, name, binding);
            base = address_base(p, name, binding, PLANE_WIDE, &draft->in.offset);
        }
    } else {
        base = constant_slot(p, PLANE_WIDE, parse_integer(p));
    }
    close_group(p, ']');
    add_input(draft, base);
    return binding;
}
