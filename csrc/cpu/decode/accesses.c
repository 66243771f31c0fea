/* Works out, for the checks, what a function does with the values that it reads from memory. */
#include "cpu/decode/passes.h"

enum { IS_READ = 1, IS_GUESS = 2, TRACING_ROUNDS = 4 };

static void mark(uint8_t *marks, Slot slot, uint8_t mark)
{
    if (!slot_is_constant(slot))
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
        if (body->uses.items[i]->is_function && strstr(body->uses.items[i]->name, "atomicCAS"))
            return true;
    return false;
}

/* Returns whether there is any guess. */
static bool mark_inputs(const Body *body, uint8_t *marks)
{
    bool passes_guesses = calls_compare_and_swap(body), has_guesses = passes_guesses;
    for (const Instruction *in = body->code.items; in < body->code.items + body->code.count; in++) {
        const Slot *operands = body->operands.items + in->first_operand;
        for (unsigned k = in->output_count; k < in->operand_count; k++) {
            bool is_guess = in->effect == EFFECT_COMPARE_AND_SWAP
                                ? k == in->output_count + 1U
                                : passes_guesses && in->space == SPACE_PARAM && k > 0;
            mark(marks, operands[k], is_guess ? IS_READ | IS_GUESS : IS_READ);
        }
        has_guesses |= in->effect == EFFECT_COMPARE_AND_SWAP;
    }
    return has_guesses;
}

static void trace_guesses(const Body *body, uint8_t *marks)
{
    for (size_t i = body->code.count; i-- > 0;) {
        const Instruction *in = &body->code.items[i];
        if ((in->operation == OP_MOV || in->operation == OP_CVT) &&
            has_marked_output(body, in, marks, IS_GUESS))
            for (unsigned k = in->output_count; k < in->operand_count; k++)
                mark(marks, body->operands.items[in->first_operand + k], IS_GUESS);
    }
}

void classify_accesses(Decoder *d)
{
    Body *body = &d->body;
    uint8_t *marks = checked(d, arena_allocate(&body->memory, body->register_count, 1));
    if (!marks)
        return;
    bool has_guesses = mark_inputs(body, marks);
    for (int round = 0; has_guesses && round < TRACING_ROUNDS; round++)
        trace_guesses(body, marks);
    for (Instruction *in = body->code.items; in < body->code.items + body->code.count; in++) {
        if (in->effect >= EFFECT_LOAD && in->ordering & ORDER_STRONG &&
            (in->ordering & ORDER_ACQUIRES || has_marked_output(body, in, marks, IS_READ))) {
            in->ordering |= ORDER_OBSERVES;
            body->function.traits |= TRAIT_OBSERVES;
        }
        /* The loop that CUDA's guide gives for a new atomic starts from a plain load, which is
         * harmless since the compare-and-swap checks its value. */
        if (in->effect == EFFECT_LOAD && !in->ordering &&
            has_marked_output(body, in, marks, IS_GUESS))
            in->ordering = ORDER_STRONG | ORDER_SPANS_BLOCKS;
        if (in->ordering & (ORDER_ACQUIRES | ORDER_RELEASES))
            body->function.traits |= TRAIT_ORDERS_SOME;
    }
}
