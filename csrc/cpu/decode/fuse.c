/* Fuses a multiplication into the additions that use it, where neither names a rounding mode. PTX
 * allows this and ptxas does it, so a GPU's bits depend on it. The rule is the one that ptxas
 * shows: every use of the product, through any mov or neg, must be such an addition in the same
 * basic block; and of two products the addition takes its first. */
#include "cpu/decode/passes.h"

/* Positions are 1 + an instruction's index, so that 0 means none. */
typedef struct {
    uint32_t written;
    uint32_t product; /* the multiplication whose result it holds */
    bool negated;
    bool enters_blocks; /* some block reads it before writing it */
} Content;

typedef struct {
    uint32_t products[2]; /* of an addition: those that its inputs hold */
    bool negated[2];
    bool escapes; /* of a multiplication: its rounded result is needed */
} Note;

typedef struct {
    Body *body;
    Content *contents;
    Note *notes;
} Fusion;

static Slot *operands_of(const Fusion *fusion, const Instruction *in)
{
    return fusion->body->operands.items + in->first_operand;
}

static Content *content_of(const Fusion *fusion, Slot slot)
{
    return slot_is_constant(slot) ? NULL : &fusion->contents[slot_offset(slot) / 8];
}

static void find_entering(const Fusion *fusion)
{
    const Instruction *code = fusion->body->code.items;
    for (uint32_t i = 0, start = 0; i < fusion->body->code.count; i++) {
        start = code[i].starts_block ? i : start;
        for (unsigned k = code[i].operand_count; k-- > 0;) {
            Content *content = content_of(fusion, operands_of(fusion, &code[i])[k]);
            if (content && k < code[i].output_count && code[i].guard == NO_SLOT)
                content->written = i + 1;
            else if (content && content->written <= start)
                content->enters_blocks = true;
        }
    }
    for (uint32_t i = 0; i < fusion->body->register_count; i++)
        fusion->contents[i].written = 0;
}

static bool can_absorb(const Fusion *fusion, const Instruction *in, uint32_t product)
{
    const Instruction *multiply = fusion->body->code.items + product - 1;
    const Slot *operands = operands_of(fusion, in);
    if (!(in->flags & FLAG_CONTRACTIBLE) || in->operation == OP_MUL || operands[1] == operands[2] ||
        in->type != multiply->type || (in->flags ^ multiply->flags) & FLAG_FTZ)
        return false;
    for (unsigned k = 1; k <= 2; k++) {
        const Content *factor = content_of(fusion, operands_of(fusion, multiply)[k]);
        if (factor && factor->written >= product)
            return false;
    }
    return true;
}

static bool passes_on(const Fusion *fusion, const Instruction *in, uint32_t product)
{
    const Instruction *multiply = fusion->body->code.items + product - 1;
    return in->guard == NO_SLOT &&
           (in->operation == OP_MOV || (in->operation == OP_NEG && in->type == multiply->type));
}

static void follow(const Fusion *fusion, uint32_t index)
{
    const Instruction *in = fusion->body->code.items + index;
    const Slot *operands = operands_of(fusion, in);
    Content result = {0};
    for (unsigned k = in->output_count; k < in->operand_count; k++) {
        const Content *input = content_of(fusion, operands[k]);
        if (!input || !input->product)
            continue;
        if (can_absorb(fusion, in, input->product)) {
            fusion->notes[index].products[k - 1] = input->product;
            fusion->notes[index].negated[k - 1] = input->negated;
        } else if (passes_on(fusion, in, input->product)) {
            result.product = input->product;
            result.negated = input->negated != (in->operation == OP_NEG);
        } else {
            fusion->notes[input->product - 1].escapes = true;
        }
    }
    if (in->operation == OP_MUL && (in->flags & ~FLAG_FTZ) == FLAG_CONTRACTIBLE &&
        in->guard == NO_SLOT)
        result.product = index + 1;
    for (unsigned k = 0; k < in->output_count; k++) {
        Content *output = content_of(fusion, operands[k]);
        if (output->product && in->guard != NO_SLOT)
            fusion->notes[output->product - 1].escapes = true;
        *output = (Content){index + 1, result.product, result.negated, output->enters_blocks};
    }
}

static void end_block(const Fusion *fusion, uint32_t start, uint32_t end)
{
    const Instruction *code = fusion->body->code.items;
    for (uint32_t i = start; i < end; i++) {
        for (unsigned k = 0; k < code[i].output_count; k++) {
            Content *output = content_of(fusion, operands_of(fusion, &code[i])[k]);
            if (output->product && output->enters_blocks)
                fusion->notes[output->product - 1].escapes = true;
            output->product = 0;
        }
    }
}

static void absorb(Decoder *d, const Fusion *fusion, uint32_t index, unsigned side)
{
    Instruction *code = fusion->body->code.items, *in = &code[index];
    const Note *note = &fusion->notes[index];
    const Slot *sum = operands_of(fusion, in);
    const Slot *product = operands_of(fusion, &code[note->products[side] - 1]);
    Slot fused[] = {sum[0], product[1], product[2], sum[2 - side]};
    bool subtracts = in->operation == OP_SUB;
    in->flags &= ~FLAG_CONTRACTIBLE;
    if (note->negated[side] != (subtracts && side == 1))
        in->flags |= FLAG_NEGATE_PRODUCT;
    if (subtracts && side == 0)
        in->flags |= FLAG_NEGATE_ADDEND;
    in->operation = OP_MAD;
    in->first_operand = (uint32_t)fusion->body->operands.count;
    in->operand_count = COUNT_OF(fused);
    for (size_t k = 0; k < COUNT_OF(fused); k++)
        PUSH(d, &fusion->body->memory, fusion->body->operands, fused[k]);
}

void fuse_multiplications(Decoder *d)
{
    Body *body = &d->body;
    const Instruction *code = body->code.items;
    uint32_t count = (uint32_t)body->code.count;
    Fusion fusion = {
        body, checked(d, arena_allocate(&body->memory, body->register_count, sizeof(Content))),
        checked(d, arena_allocate(&body->memory, count, sizeof(Note)))};
    if (!fusion.contents || !fusion.notes)
        return;
    find_entering(&fusion);
    for (uint32_t i = 0, start = 0; i < count; i++) {
        follow(&fusion, i);
        if (i + 1 == count || code[i + 1].starts_block) {
            end_block(&fusion, start, i + 1);
            start = i + 1;
        }
    }
    for (uint32_t i = 0; i < count && !has_failed(d); i++) {
        for (unsigned side = 0; side < 2; side++) {
            uint32_t product = fusion.notes[i].products[side];
            if (product && !fusion.notes[product - 1].escapes) {
                absorb(d, &fusion, i, side);
                break;
            }
        }
    }
}
