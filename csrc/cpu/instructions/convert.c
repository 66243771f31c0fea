/* cvt. */
#include <math.h>

#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"
#include "cpu/program/formats.h"

#define TF32_BITS 0xFFFFE000U

static uint64_t highest_of(Type type)
{
    return low_bits(UINT64_MAX, type_bits(type) - type_is_signed(type));
}

static uint64_t lowest_of(Type type)
{
    return type_is_signed(type) ? ~highest_of(type) : 0;
}

static void evaluate_from_integer(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    uint64_t value = extend(inputs[0], in->source_type);
    bool negative = type_is_signed(in->source_type) && value >> 63;
    if (type_is_float(in->type)) {
        if (in->flags & FLAG_SAT)
            outputs[0] = encode_integer(!negative && value, false, in->type, in->rounding);
        else
            outputs[0] =
                encode_integer(negative ? -value : value, negative, in->type, in->rounding);
        return;
    }
    if (in->flags & FLAG_SAT && negative && (int64_t)value < (int64_t)lowest_of(in->type))
        value = lowest_of(in->type);
    else if (in->flags & FLAG_SAT && !negative && value > highest_of(in->type))
        value = highest_of(in->type);
    outputs[0] = extend(value, in->type);
}

static double source_value(const Instruction *in, uint64_t bits)
{
    double value = decode_float(bits, in->source_type);
    if (in->flags & FLAG_FTZ && in->source_type == TYPE_F32 && in->type != TYPE_F16)
        value = flush_subnormal(value, TYPE_F32);
    if (!(in->flags & FLAG_INTEGRAL))
        return value;
    switch (in->rounding) {
    case ROUND_NEAREST:
        return rint(value);
    case ROUND_ZERO:
        return trunc(value);
    case ROUND_DOWN:
        return floor(value);
    default:
        return ceil(value);
    }
}

static void evaluate_to_integer(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    double value = source_value(in, inputs[0]);
    unsigned bits = type_bits(in->type);
    if (isnan(value))
        outputs[0] = in->source_type == TYPE_F64 || bits == 64
                         ? extend(UINT64_C(1) << (bits - 1), in->type)
                         : 0;
    else if (value >= (double)highest_of(in->type))
        outputs[0] = highest_of(in->type);
    else if (value <= (double)(int64_t)lowest_of(in->type))
        outputs[0] = lowest_of(in->type);
    else
        outputs[0] = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

/* Only conversions to and from f64 keep a NaN's sign and the top of its payload. */
static uint64_t convert_nan(const Instruction *in, uint64_t bits, double value)
{
    Type to = element_type(in->type);
    uint64_t wide = bits_of_double(value) | QUIET_BIT_F64;
    if (in->source_type == TYPE_BF16 && to == TYPE_F32)
        return low_bits(bits, 16) << 16;
    if (to == TYPE_TF32 && in->rounding != ROUND_NEAREST_AWAY)
        return NAN_F32 & TF32_BITS;
    if (to == TYPE_TF32) /* done in integers, so it can even become infinite */
        return (bits & TF32_BITS) - (in->flags & FLAG_SATFINITE ? 1 << 13 : 0);
    if (to == TYPE_F64)
        return in->flags & FLAG_FTZ ? bits_of_double(float_of_bits(NAN_F32)) : wide;
    if (in->source_type != TYPE_F64)
        return encode_float(value, to, ROUND_NEAREST);
    unsigned fraction_bits = to == TYPE_F32 ? 23 : to == TYPE_F16 ? 10 : 7;
    return encode_float(copysign(INFINITY, value), to, ROUND_NEAREST) |
           low_bits(wide, 52) >> (52 - fraction_bits);
}

static uint64_t convert_float(const Instruction *in, uint64_t bits)
{
    double value = source_value(in, bits);
    if (isnan(value) && !(in->flags & FLAG_SAT))
        return convert_nan(in, bits, value);
    uint32_t flags = in->type == TYPE_F32 ? in->flags : in->flags & ~FLAG_FTZ;
    return round_result(value, element_type(in->type), in->rounding, flags);
}

static void evaluate_between_floats(const Instruction *in, const uint64_t *inputs,
                                    uint64_t *outputs)
{
    outputs[0] = convert_float(in, inputs[0]);
    if (in->operand_count == 3)
        outputs[0] = outputs[0] << 16 | convert_float(in, inputs[1]);
}

/* `variant` is the bits of an element. */
static void evaluate_pack(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    bool is_signed = type_is_signed(in->type);
    int32_t highest = (1 << (in->variant - is_signed)) - 1, lowest = is_signed ? -highest - 1 : 0;
    outputs[0] = in->operand_count == 4 ? inputs[2] : 0;
    for (unsigned i = 0; i < 2; i++) {
        int32_t value = (int32_t)inputs[i];
        value = value < lowest ? lowest : value > highest ? highest : value;
        outputs[0] = outputs[0] << in->variant | low_bits((uint64_t)value, in->variant);
    }
}

static void decode_pack(Decoder *d, Draft *draft)
{
    int format = require_one_of(d, "u2 s2 u4 s4 u8 s8 u16 s16");
    require_one_of(d, "sat");
    require_one_of(d, "s32");
    take(d, "b32");
    draft->in.operation = OP_OTHER;
    draft->in.type = format % 2 ? TYPE_S32 : TYPE_U32;
    draft->in.variant = (uint8_t)(2 << format / 2);
    evaluate_with(draft, evaluate_pack);
    decode_output(d, draft, TYPE_U32);
    decode_inputs(d, draft, TYPE_S32, draft->in.variant == 16 ? 2 : 3);
}

static void take_conversion_rounding(Decoder *d, Instruction *in)
{
    int integral = take_one_of(d, "rni rzi rmi rpi");
    if (integral >= 0) {
        in->rounding = (uint8_t)integral;
        in->flags |= FLAG_INTEGRAL;
    } else if (take(d, "rna")) {
        in->rounding = ROUND_NEAREST_AWAY;
    } else {
        take_rounding(d, in);
    }
}

static void decode_convert(Decoder *d, Draft *draft)
{
    if (take(d, "pack")) {
        decode_pack(d, draft);
        return;
    }
    const uint32_t numbers = INTEGER_TYPES | ONLY(U8) | ONLY(S8) | REAL_TYPES;
    Instruction *in = &draft->in;
    in->type = take_type(d, numbers | HALF_TYPES | ONLY(TF32));
    bool pair = element_type(in->type) != in->type;
    in->source_type =
        take_type(d, pair || in->type == TYPE_TF32 ? ONLY(F32) : numbers | ONLY(F16) | ONLY(BF16));
    in->flags = take_flags(d, FLAG_FTZ | FLAG_SAT | FLAG_RELU | FLAG_SATFINITE);
    take_conversion_rounding(d, in);
    if (!type_is_float(in->source_type))
        evaluate_with(draft, evaluate_from_integer);
    else
        evaluate_with(draft,
                      type_is_float(in->type) ? evaluate_between_floats : evaluate_to_integer);
    add_output(draft, take_output(d, in->type, true));
    for (int i = 0; i <= pair; i++)
        add_input(draft, take_input(d, in->source_type, true));
}

const Opcode convert_opcodes[] = {
    {"cvt", decode_convert, OP_CVT},
    {0},
};
