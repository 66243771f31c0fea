/* mov, and the conversions between generic addresses and those of a state space. */
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"
#include "cpu/run/memory.h"

static void evaluate_move(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    (void)in;
    outputs[0] = inputs[0];
}

void make_move(Draft *draft, Type type)
{
    draft->in.operation = OP_MOV;
    draft->in.type = type;
    evaluate_with(draft, evaluate_move);
}

static void evaluate_pack(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    unsigned bits = type_bits(in->source_type);
    outputs[0] = 0;
    for (unsigned i = 0; i + 1 < in->operand_count; i++)
        outputs[0] |= low_bits(inputs[i], bits) << i * bits;
}

static void evaluate_unpack(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    for (unsigned i = 0; i < in->output_count; i++)
        outputs[i] = inputs[0] >> i * type_bits(in->source_type);
}

/* Also notes it in the instruction. */
static Type piece_type(Decoder *d, Instruction *in, unsigned pieces)
{
    in->source_type = TYPE_B8;
    for (Type type = TYPE_B8; type <= TYPE_B32 && pieces <= 4; type++)
        if (type_bits(type) * pieces == type_bits(in->type))
            return in->source_type = type;
    fail(d, "a value of %u bits cannot be moved as %u pieces", type_bits(in->type), pieces);
    return TYPE_B8;
}

static void evaluate_vector_move(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    memcpy(outputs, inputs, in->output_count * sizeof *inputs);
}

static void decode_move(Decoder *d, Draft *draft)
{
    Instruction *in = &draft->in;
    unsigned elements;
    in->type = take_elements(d, SCALAR_TYPES | HALF_TYPES | ONLY(PRED), &elements);
    if (elements > 1) {
        evaluate_with(draft, evaluate_vector_move);
        for (int side = 0; side < 2; side++) {
            if (count_elements(d) > elements) /* a .b128 as four pieces */
                refuse(d);
            decode_vector(d, draft, in->type, elements, side == 0);
        }
        return;
    }
    unsigned pieces = count_elements(d);
    if (pieces > 1) {
        evaluate_with(draft, evaluate_unpack);
        decode_vector(d, draft, piece_type(d, in, pieces), pieces < 4 ? pieces : 4, true);
        decode_input(d, draft, in->type);
        return;
    }
    decode_output(d, draft, in->type);
    pieces = count_elements(d);
    if (pieces > 1) {
        evaluate_with(draft, evaluate_pack);
        decode_vector(d, draft, piece_type(d, in, pieces), pieces < 4 ? pieces : 4, false);
    } else {
        make_move(draft, in->type);
        decode_input(d, draft, in->type);
    }
}

static uint64_t window_of(Space space)
{
    return space == SPACE_SHARED ? SHARED_WINDOW : space >= SPACE_LOCAL ? LOCAL_WINDOW : 0;
}

static void decode_cvta(Decoder *d, Draft *draft)
{
    bool from_generic = take(d, "to");
    uint64_t window = window_of(take_space(d));
    Type type = take_type(d, ONLY(U64));
    decode_output(d, draft, type);
    decode_input(d, draft, type);
    if (window) {
        make_addition(draft, type);
        add_input(draft, constant_slot(d, PLANE_WIDE, from_generic ? -window : window));
    } else {
        make_move(draft, type);
    }
}

static Space space_holding(const ExecHost *host, uint64_t address)
{
    ExecAllocation found;
    Space space = space_of_address(SPACE_GENERIC, address);
    if (space != SPACE_GLOBAL)
        return space == SPACE_LOCAL && address & KERNEL_PARAMETERS ? SPACE_PARAM : space;
    if (host && host->find_allocation(host->context, address, false, &found) == 0 &&
        found.read_only && address - found.base < found.size)
        return SPACE_CONST;
    return SPACE_GLOBAL;
}

static Step run_isspacep(Warp *warp, const Instruction *in, Lanes lanes)
{
    const ExecHost *host = in->space <= SPACE_CONST ? host_of(warp) : NULL;
    FOR_EACH_LANE (lane, lanes) {
        Space space = space_holding(host, read_input(warp, in, 0, lane));
        /* A kernel's parameters lie within the global window. */
        write_lane(warp, in->operands[0], lane,
                   space == in->space || (space == SPACE_PARAM && in->space == SPACE_GLOBAL));
    }
    return STEP_NEXT;
}

static void decode_isspacep(Decoder *d, Draft *draft)
{
    draft->in.space = take_space(d);
    draft->in.run = run_isspacep;
    decode_output(d, draft, TYPE_PRED);
    decode_input(d, draft, TYPE_U64);
}

const Opcode move_opcodes[] = {
    {"mov", decode_move, OP_OTHER},
    {"cvta", decode_cvta, OP_OTHER},
    {"isspacep", decode_isspacep, OP_OTHER},
    {0},
};
