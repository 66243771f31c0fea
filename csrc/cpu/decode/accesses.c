/* Works out, for the checks, what a function does with the values that it reads from memory. */
#include "cpu/decode/passes.h"

/* What is known of a register. */
enum {
    IS_READ = 1,
    IS_NEEDED = 2,   /* it reaches an effect, and no selection can drop it on the way */
    IS_GUESS = 4,    /* it reaches a compare-and-swap as the expected value */
    STEERS = 8,      /* it reaches a branch */
    IS_OPERAND = 16, /* something other than a store reads it */
};
enum { TRACING_ROUNDS = 4, NEARBY_INSTRUCTIONS = 48, NEARBY_BYTES = 16 };

static void mark(uint8_t *marks, Slot slot, uint8_t mark)
{
    if (slot != NO_SLOT && !slot_is_constant(slot))
        marks[slot_offset(slot) / 8] |= mark;
}

static bool has_marked_output(const Body *body, const Instruction *in, const uint8_t *marks,
                              uint8_t mark)
{
    for (unsigned k = 0; k < in->output_count; k++)
        if (marks[slot_offset(body->operands.items[in->first_operand + k]) / 8] & mark)
            return true;
    return false;
}

/* A debug build does not inline it. */
static bool calls_compare_and_swap(const Body *body)
{
    for (size_t i = 0; i < body->uses.count; i++)
        if (body->uses.items[i]->is_function && strcasestr(body->uses.items[i]->name, "atomicCAS"))
            return true;
    return false;
}

static void mark_inputs(const Body *body, uint8_t *marks)
{
    bool passes_guesses = calls_compare_and_swap(body);
    for (const Instruction *in = body->code.items; in < body->code.items + body->code.count; in++) {
        const Slot *operands = body->operands.items + in->first_operand;
        for (unsigned k = in->output_count; k < in->operand_count; k++) {
            bool is_guess = in->effect == EFFECT_COMPARE_AND_SWAP
                                ? k == in->output_count + 1U
                                : passes_guesses && in->space == SPACE_PARAM && k > 0;
            if (in->effect != EFFECT_STORE || k == 0)
                mark(marks, operands[k], IS_OPERAND);
            mark(marks, operands[k],
                 IS_READ | (in->is_pure ? 0 : IS_NEEDED) | (is_guess ? IS_GUESS : 0));
        }
        mark(marks, in->guard, IS_READ | IS_NEEDED | STEERS);
    }
}

static void trace_back(const Body *body, uint8_t *marks)
{
    for (size_t i = body->code.count; i-- > 0;) {
        const Instruction *in = &body->code.items[i];
        bool passes_guess = (in->operation == OP_MOV || in->operation == OP_CVT) &&
                            has_marked_output(body, in, marks, IS_GUESS);
        bool steers = in->is_pure && has_marked_output(body, in, marks, STEERS);
        bool is_needed = has_marked_output(body, in, marks, IS_NEEDED);
        for (unsigned k = in->output_count; k < in->operand_count; k++)
            mark(marks, body->operands.items[in->first_operand + k],
                 (passes_guess ? IS_GUESS : 0) | (steers ? STEERS : 0) |
                     (is_needed && !is_gated_input(in, k - in->output_count) ? IS_NEEDED : 0));
    }
}

/* A compiler loads early only from an address that it knows to be valid: a variable's. */
static bool may_be_speculative(const Body *body, const Instruction *in, const uint8_t *marks)
{
    const Slot *operands = body->operands.items + in->first_operand;
    if (in->effect != EFFECT_LOAD || in->ordering || in->space == SPACE_CONST ||
        !slot_is_constant(operands[in->output_count]))
        return false;
    for (unsigned k = 0; k < in->output_count; k++)
        if ((marks[slot_offset(operands[k]) / 8] & (IS_READ | IS_NEEDED)) == IS_READ)
            return true;
    return in->is_unplaced;
}

/* It is only stored again, and lies beside another such load from the same place in the source, or
 * a wider one through the same pointer. */
static bool may_be_padding(const Body *body, size_t index, const uint8_t *marks)
{
    const Instruction *in = &body->code.items[index];
    if (in->effect != EFFECT_LOAD || has_marked_output(body, in, marks, IS_OPERAND))
        return false;
    const Slot *slots = body->operands.items;
    for (size_t i = index < NEARBY_INSTRUCTIONS ? 0 : index - NEARBY_INSTRUCTIONS;
         i < body->code.count && i <= index + NEARBY_INSTRUCTIONS; i++) {
        const Instruction *other = &body->code.items[i];
        if (other->effect != EFFECT_LOAD || other->offset == in->offset ||
            other->offset - in->offset + NEARBY_BYTES > (uint64_t)2 * NEARBY_BYTES)
            continue;
        if ((in->location && other->location == in->location &&
             !has_marked_output(body, other, marks, IS_OPERAND)) ||
            (type_bits(other->type) > type_bits(in->type) &&
             slots[other->first_operand + other->output_count] ==
                 slots[in->first_operand + in->output_count]))
            return true;
    }
    return false;
}

static unsigned unread_outputs(const Body *body, const Instruction *in, const uint8_t *marks)
{
    unsigned unread = 0;
    for (unsigned k = 0; in->effect == EFFECT_LOAD && !in->ordering && k < in->output_count; k++)
        unread |= (unsigned)!(marks[slot_offset(body->operands.items[in->first_operand + k]) / 8] &
                              IS_READ)
                  << k;
    return in->output_count > 1 ? unread : 0;
}

void classify_accesses(Decoder *d)
{
    Body *body = &d->body;
    uint8_t *marks = checked(d, arena_allocate(&body->memory, body->register_count, 1));
    if (!marks)
        return;
    mark_inputs(body, marks);
    for (int round = 0; round < TRACING_ROUNDS; round++)
        trace_back(body, marks);
    for (Instruction *in = body->code.items; in < body->code.items + body->code.count; in++) {
        if (in->effect >= EFFECT_LOAD && in->ordering & ORDER_STRONG &&
            (in->ordering & ORDER_ACQUIRES || has_marked_output(body, in, marks, IS_READ))) {
            in->ordering |= ORDER_OBSERVES;
            body->function.traits |= TRAIT_OBSERVES;
            /* A function may return the value to one that branches. */
            if (in->space != SPACE_GLOBAL && (has_marked_output(body, in, marks, STEERS) ||
                                              body->function.signature.result_count))
                body->function.traits |= TRAIT_POLLS;
        }
        /* The loop that CUDA's guide gives for a new atomic starts from a plain load, which is
         * harmless since the compare-and-swap checks its value. */
        if (in->effect == EFFECT_LOAD && !in->ordering &&
            has_marked_output(body, in, marks, IS_GUESS))
            in->ordering = ORDER_STRONG | ORDER_SPANS_BLOCKS;
        in->may_be_padding = may_be_padding(body, (size_t)(in - body->code.items), marks);
        in->unread_outputs = unread_outputs(body, in, marks);
        in->is_speculative = may_be_speculative(body, in, marks);
        if (in->ordering & (ORDER_ACQUIRES | ORDER_RELEASES))
            body->function.traits |= TRAIT_ORDERS_SOME;
    }
}
