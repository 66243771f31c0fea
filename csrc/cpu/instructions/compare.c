/* Comparison and selection. */
#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"
#include "cpu/program/formats.h"

uint8_t take_comparison(Decoder *d)
{
    /* The position of each of the first sixteen is its set of outcomes. */
    int position =
        require_one_of(d, "- lt eq le gt ne ge num nan ltu equ leu gtu neu geu - lo ls hi hs");
    static const uint8_t unsigned_ones[] = {IS_LESS, IS_LESS | IS_EQUAL, IS_GREATER,
                                            IS_GREATER | IS_EQUAL};
    return position < 16 ? (uint8_t)position : unsigned_ones[position - 16];
}

static unsigned outcome_of(uint64_t a, uint64_t b, Type type, uint32_t flags)
{
    if (type_is_float(type)) {
        double x = decode_float(a, type), y = decode_float(b, type);
        if (flags & FLAG_FTZ) {
            x = flush_subnormal(x, type);
            y = flush_subnormal(y, type);
        }
        return x < y ? IS_LESS : x == y ? IS_EQUAL : x > y ? IS_GREATER : IS_UNORDERED;
    }
    uint64_t bias = (uint64_t)type_is_signed(type) << 63;
    a = extend(a, type) ^ bias;
    b = extend(b, type) ^ bias;
    return a < b ? IS_LESS : a == b ? IS_EQUAL : IS_GREATER;
}

/* `rounding` holds the boolean operation: none, and, or, xor. */
static bool combine(const Instruction *in, bool result, const uint64_t *inputs)
{
    switch (in->rounding) {
    case 0:
        return result;
    case 1:
        return result && inputs[2];
    case 2:
        return result || inputs[2];
    default:
        return result != (bool)inputs[2];
    }
}

static bool holds(const Instruction *in, const uint64_t *inputs, unsigned shift)
{
    return in->variant & outcome_of(inputs[0] >> shift, inputs[1] >> shift,
                                    element_type(in->source_type), in->flags);
}

static bool is_pair(Type type)
{
    return element_type(type) != type;
}

static void evaluate_setp(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    bool result = holds(in, inputs, 0);
    outputs[0] = combine(in, result, inputs);
    if (in->output_count == 2)
        outputs[1] =
            combine(in, is_pair(in->source_type) ? holds(in, inputs, 16) : !result, inputs);
}

static void evaluate_set(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    uint64_t truth = type_is_float(in->type)
                         ? encode_float(1, element_type(in->type), ROUND_NEAREST)
                         : UINT64_MAX;
    outputs[0] = combine(in, holds(in, inputs, 0), inputs) ? truth : 0;
    if (is_pair(in->source_type))
        outputs[0] = low_bits(outputs[0], 16) |
                     (combine(in, holds(in, inputs, 16), inputs) ? truth << 16 : 0);
}

static void decode_comparison(Decoder *d, Draft *draft)
{
    Instruction *in = &draft->in;
    bool is_setp = in->operation == OP_SETP;
    in->variant = take_comparison(d);
    in->rounding = (uint8_t)(take_one_of(d, "and or xor") + 1);
    in->flags = take_flags(d, FLAG_FTZ);
    in->type = is_setp ? TYPE_PRED : take_type(d, INTEGER_TYPES | HALF_TYPES | ONLY(F32));
    in->source_type = take_type(d, SCALAR_TYPES | HALF_TYPES);
    evaluate_with(draft, is_setp ? evaluate_setp : evaluate_set);
    decode_output(d, draft, in->type);
    if (is_setp && accept_second_output(d))
        decode_output(d, draft, TYPE_PRED);
    decode_inputs(d, draft, in->source_type, 2);
    if (in->rounding)
        decode_input(d, draft, TYPE_PRED);
}

static void evaluate_select(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    bool first = in->operation == OP_SELP ? inputs[2]
                                          : outcome_of(inputs[2], 0, in->source_type, in->flags) &
                                                (IS_EQUAL | IS_GREATER);
    outputs[0] = first ? inputs[0] : inputs[1];
}

static void decode_select(Decoder *d, Draft *draft)
{
    Instruction *in = &draft->in;
    in->type = take_type(d, SCALAR_TYPES);
    if (in->operation != OP_SELP) {
        in->source_type = take_type(d, ONLY(S32) | ONLY(F32));
        in->flags = take_flags(d, FLAG_FTZ);
    }
    evaluate_with(draft, evaluate_select);
    decode_output(d, draft, in->type);
    decode_inputs(d, draft, in->type, 2);
    decode_input(d, draft, in->operation == OP_SELP ? TYPE_PRED : in->source_type);
}

const Opcode compare_opcodes[] = {
    {"setp", decode_comparison, OP_SETP},
    {"set", decode_comparison, OP_OTHER},
    {"selp", decode_select, OP_SELP},
    {"slct", decode_select, OP_OTHER},
    {0},
};
