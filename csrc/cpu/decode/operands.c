#include "cpu/decode/operands.h"

#include "cpu/decode/cursor.h"
#include "cpu/decode/scope.h"
#include "cpu/decode/special.h"
#include "cpu/decode/types.h"

enum { MAX_CONSTANT_PLANE_BYTES = 1 << 30 };

static Slot new_constant(Decoder *d, PlaneKind kind, uint64_t value)
{
    ExecProgram *program = d->program;
    size_t offset = program->constants.count;
    if (offset > MAX_CONSTANT_PLANE_BYTES) {
        fail(d, "the program has too many different constants");
        return FRAME_ADDRESS_SLOT;
    }
    void *plane = checked(
        d, LIST_EXTEND(&program->memory, program->constants, align_to(plane_bytes(kind), 64)));
    if (plane)
        fill_plane(plane, kind, value);
    return make_slot((uint32_t)offset, kind, true);
}

Slot constant_slot(Decoder *d, PlaneKind kind, uint64_t value)
{
    Span kind_name = {&"nwp"[kind], 1};
    if (kind != PLANE_WIDE)
        value = kind == PLANE_NARROW ? (uint32_t)value : value != 0;
    Slot slot = (Slot)table_get(&d->constants, value, kind_name);
    if (!slot) {
        slot = new_constant(d, kind, value);
        remember(d, &d->memory, &d->constants, value, kind_name, slot);
    }
    return slot;
}

static Slot checked_register(Decoder *d, Span name, const Binding *binding, Type type, bool wider)
{
    unsigned has = type_bits(binding->type), needs = type_bits(type);
    if (has != needs && !(wider && has > needs && type != TYPE_PRED))
        fail(d, "%.*s has %u bits where the instruction takes %u", SPAN_ARGUMENTS(name), has,
             needs);
    return binding->slot;
}

static Slot scalar_register(Decoder *d, Span name, const Binding *binding, Type type, bool wider)
{
    Slot slot = checked_register(d, name, binding, type, wider);
    if (binding->elements == 1)
        return slot;
    int element = span_position(peek_selector(d), "x y z w r g b a") % 4;
    if (element < 0 || (unsigned)element >= binding->elements) {
        fail_after_operand(d, "an element of the vector");
        return slot;
    }
    take_selector(d);
    return slot + (unsigned)element * 8;
}

Slot take_output(Decoder *d, Type type, bool wider)
{
    Span name = take_name(d);
    if (span_is(name, "_"))
        return new_register(d, plane_for(type));
    const Binding *binding = find_binding(d, name);
    if (binding && binding->kind == BOUND_REGISTER)
        return scalar_register(d, name, binding, type, wider);
    fail(d, "%.*s is not a declared register", SPAN_ARGUMENTS(name));
    return FRAME_ADDRESS_SLOT;
}

static Slot symbol_slot(Decoder *d, Symbol *symbol, PlaneKind kind)
{
    bool shared = !symbol->is_function && ((Variable *)symbol)->space == SPACE_SHARED;
    symbol->referenced = true;
    if (shared)
        note_use(d, symbol);
    else if (symbol->is_function)
        ((Function *)symbol)->address_taken = true;
    if (kind == PLANE_NARROW && !shared) {
        refuse(d);
        d->refused_name = span_of("a 32-bit address");
    }
    if (!symbol->planes[kind])
        symbol->planes[kind] = new_constant(d, kind, 0);
    return symbol->planes[kind];
}

static void evaluate_sum(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    (void)in;
    outputs[0] = inputs[0] + inputs[1];
}

static void evaluate_negation(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    (void)in;
    outputs[0] = !inputs[0];
}

static Draft operation_draft(Operation operation, Type type, Evaluator *evaluate)
{
    Draft draft = new_draft(NULL);
    draft.in.operation = operation;
    draft.in.type = type;
    evaluate_with(&draft, evaluate);
    return draft;
}

static uint64_t take_offset(PtxOperand *name)
{
    name->has_offset = false;
    return name->value;
}

static Slot emit_sum(Decoder *d, Slot base, uint64_t addend, PlaneKind kind)
{
    Draft sum = operation_draft(OP_ADD, kind == PLANE_WIDE ? TYPE_U64 : TYPE_U32, evaluate_sum);
    add_output(&sum, new_register(d, kind));
    add_input(&sum, base);
    add_input(&sum, constant_slot(d, kind, addend));
    emit(d, &sum);
    return sum.operands[0];
}

/* The address of a variable, parameter or function is the slot's value plus *offset. */
static Slot address_base(Decoder *d, Span name, const Binding *binding, PlaneKind kind,
                         uint64_t *offset)
{
    switch (binding->kind) {
    case BOUND_LOCAL:
        *offset += binding->offset;
        return FRAME_ADDRESS_SLOT;
    case BOUND_KERNEL_PARAMETER:
        *offset += binding->offset;
        return constant_slot(d, kind, KERNEL_PARAMETERS);
    case BOUND_SYMBOL:
        return symbol_slot(d, binding->symbol, kind);
    default:
        fail(d, "%.*s has no address", SPAN_ARGUMENTS(name));
        return FRAME_ADDRESS_SLOT;
    }
}

static Slot address_value(Decoder *d, PtxOperand *operand, const Binding *binding, Type type)
{
    Span name = operand->token.text;
    if (type_bits(type) < 32 || type_is_float(type)) {
        fail(d, "the address of %.*s does not fit the instruction", SPAN_ARGUMENTS(name));
        return FRAME_ADDRESS_SLOT;
    }
    uint64_t offset = operand->index * (type_bits(binding->type) / 8) + take_offset(operand);
    operand->has_index = false;
    PlaneKind kind = plane_for(type);
    Slot base = address_base(d, name, binding, kind, &offset);
    return offset || slot_kind(base) != kind ? emit_sum(d, base, offset, kind) : base;
}

static Slot emit_negation(Decoder *d, Slot predicate)
{
    Draft negation = operation_draft(OP_NOT, TYPE_PRED, evaluate_negation);
    add_output(&negation, new_register(d, PLANE_PREDICATE));
    add_input(&negation, predicate);
    emit(d, &negation);
    return negation.operands[0];
}

static Slot take_value(Decoder *d, Type type, bool wider)
{
    PtxOperand *operand = take_operand(d, "a number");
    if (operand->kind != PTX_NAME)
        return constant_slot(d, plane_for(type), constant_as(d, operand, type));
    Span name = operand->token.text;
    const Binding *binding = find_binding(d, name);
    if (binding && binding->kind == BOUND_REGISTER) {
        Slot slot = scalar_register(d, name, binding, type, wider);
        bool displaced = type_bits(type) > 8 && !type_is_float(type) && operand->has_offset;
        return displaced ? emit_sum(d, slot, take_offset(operand), slot_kind(slot)) : slot;
    }
    if (binding)
        return address_value(d, operand, binding, type);
    Slot special = read_special_register(d, name, plane_for(type));
    if (special != NO_SLOT)
        return special;
    fail(d, "%.*s is not declared", SPAN_ARGUMENTS(name));
    return FRAME_ADDRESS_SLOT;
}

Slot take_input(Decoder *d, Type type, bool wider)
{
    PtxOperand *next = peek_operand(d);
    if (type != TYPE_PRED || next->sign != '!')
        return take_value(d, type, wider);
    next->sign = 0;
    return emit_negation(d, take_value(d, type, false));
}

void decode_output(Decoder *d, Draft *draft, Type type)
{
    add_output(draft, take_output(d, type, false));
}

void decode_input(Decoder *d, Draft *draft, Type type)
{
    add_input(draft, take_input(d, type, false));
}

void decode_inputs(Decoder *d, Draft *draft, Type type, unsigned count)
{
    while (count--)
        decode_input(d, draft, type);
}

const Binding *peek_binding(Decoder *d)
{
    const PtxOperand *next = peek_operand(d);
    return next->kind == PTX_NAME ? find_binding(d, next->token.text) : NULL;
}

/* The next operand, if it is a vector register with no element selected. */
static const Binding *whole_vector(Decoder *d)
{
    const Binding *binding = peek_binding(d);
    if (!binding || binding->kind != BOUND_REGISTER || binding->elements == 1)
        return NULL;
    return peek_operand(d)->selectors.length ? NULL : binding;
}

void decode_vector(Decoder *d, Draft *draft, Type type, unsigned count, bool output)
{
    bool braced = accept_group(d, '{');
    const Binding *vector = braced ? NULL : whole_vector(d);
    if (vector) {
        Slot first = checked_register(d, take_name(d), vector, type, true);
        if (vector->elements != count)
            fail(d, "expected a vector of %u elements", count);
        for (unsigned i = 0; i < count; i++)
            (output ? add_output : add_input)(draft, first + i * 8);
        return;
    }
    if (!braced && count > 1)
        fail_expecting(d, "a vector", &peek_operand(d)->token);
    for (unsigned i = 0; i < count; i++) {
        if (output)
            add_output(draft, take_output(d, type, true));
        else
            add_input(draft, take_input(d, type, true));
    }
    if (braced)
        close_group(d, '}');
}

unsigned count_elements(Decoder *d)
{
    const Binding *vector = whole_vector(d);
    if (vector)
        return vector->elements;
    unsigned count = 1;
    const PtxOperand *next = peek_operand(d);
    if (next->kind == PTX_OPEN && next->token.punctuator == '{')
        for (next++; next->kind != PTX_END_OF_OPERANDS && next->kind != PTX_CLOSE; next++)
            count += next->separator == ',';
    return count;
}

/* A variable named in a generic access stands for its generic address. */
static void check_space(Decoder *d, Instruction *in, Span name, const Binding *binding)
{
    Space home = SPACE_LOCAL;
    if (binding->kind == BOUND_SYMBOL)
        home = binding->symbol->is_function ? SPACE_GENERIC : ((Variable *)binding->symbol)->space;
    if (in->space == SPACE_GENERIC)
        in->space = (uint8_t)home;
    else if (in->space != home && !(in->space == SPACE_PARAM && home == SPACE_LOCAL))
        fail(d, "%.*s is in another state space", SPAN_ARGUMENTS(name));
}

const Binding *decode_address(Decoder *d, Draft *draft)
{
    const Binding *binding = NULL;
    Slot base = FRAME_ADDRESS_SLOT;
    open_group(d, '[');
    if (peek_operand(d)->kind == PTX_NAME) {
        PtxOperand *operand = take_operand(d, "a number");
        Span name = operand->token.text;
        binding = find_binding(d, name);
        draft->in.offset = take_offset(operand);
        if (!binding) {
            fail(d, "%.*s is not declared", SPAN_ARGUMENTS(name));
        } else if (binding->kind == BOUND_REGISTER) {
            base = checked_register(d, name, binding, TYPE_B32, true);
        } else {
            check_space(d, &draft->in, name, binding);
            base = address_base(d, name, binding, PLANE_WIDE, &draft->in.offset);
        }
    } else {
        base = constant_slot(d, PLANE_WIDE, take_integer(d));
    }
    close_group(d, ']');
    add_input(draft, base);
    return binding;
}
