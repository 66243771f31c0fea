/* Floating-point arithmetic. Below f64 it is done in doubles, which have room to round correctly
 * afterwards. An approximate instruction gives the exact result, rounded. */
#include <math.h>

#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"
#include "cpu/program/formats.h"

enum { OP_SIN = OP_FAMILY, OP_COS, OP_LG2, OP_TANH };

static double extremum(const Instruction *in, double a, double b)
{
    bool negative = signbit(a) != signbit(b);
    if (in->flags & FLAG_ABS) {
        a = fabs(a);
        b = fabs(b);
    }
    double result;
    if (isnan(a) || isnan(b))
        result = in->flags & FLAG_NAN ? NAN : isnan(a) ? b : a;
    else
        result = (a < b || (a == b && signbit(a))) == (in->operation == OP_MIN) ? a : b;
    return in->flags & FLAG_XORSIGN && negative ? -result : result;
}

static double compute(const Instruction *in, double a, double b, double c)
{
    bool narrow = in->type != TYPE_F64;
    switch (in->operation) {
    case OP_SUB:
        return narrow ? sum_for_rounding(a, -b, in->rounding) : a - b;
    case OP_ADD:
        return narrow ? sum_for_rounding(a, b, in->rounding) : a + b;
    case OP_MUL:
        return a * b;
    case OP_MAD:
        a = in->flags & FLAG_NEGATE_PRODUCT ? -a : a;
        c = in->flags & FLAG_NEGATE_ADDEND ? -c : c;
        return narrow ? sum_for_rounding(a * b, c, in->rounding) : fma(a, b, c);
    case OP_DIV:
        /* div.approx multiplies by a reciprocal that underflows to zero. */
        return in->flags & FLAG_APPROX && fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
    case OP_NEG:
        return -a;
    case OP_ABS:
        return fabs(a);
    case OP_MIN:
    case OP_MAX:
        return extremum(in, a, b);
    case OP_SQRT:
        return sqrt(a);
    case OP_RCP:
        return 1 / a;
    case OP_RSQRT:
        return 1 / sqrt(a);
    case OP_SIN:
        return sin(a);
    case OP_COS:
        return cos(a);
    case OP_LG2:
        return log2(a);
    case OP_EX2:
        return exp2(a);
    default:
        return tanh(a);
    }
}

static void evaluate_narrow(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    Type element = element_type(in->type);
    outputs[0] = 0;
    for (unsigned shift = 0; shift < type_bits(in->type); shift += type_bits(element)) {
        double values[3] = {0};
        for (unsigned i = 0; i + 1 < in->operand_count; i++) {
            values[i] = decode_float(inputs[i] >> shift, element);
            if (in->flags & FLAG_FTZ)
                values[i] = flush_subnormal(values[i], element);
        }
        double exact = compute(in, values[0], values[1], values[2]);
        outputs[0] |= round_result(exact, element, in->rounding, in->flags) << shift;
    }
}

/* The volatiles keep the arithmetic between the two changes of mode. */
static double compute_directed(const Instruction *in, const double *values)
{
    volatile double a = values[0], b = values[1], c = values[2];
    set_host_rounding(in->rounding);
    volatile double result = compute(in, a, b, c);
    set_host_rounding(ROUND_NEAREST);
    return result;
}

/* Hosts differ in which NaN they pass on, so choose as a GPU does. */
static uint64_t choose_nan(const Instruction *in, const uint64_t *inputs)
{
    static const unsigned preference[] = {1, 2, 0};
    if (in->operation == OP_DIV && isnan(double_of_bits(inputs[0])))
        return inputs[0] | QUIET_BIT_F64;
    for (size_t i = 0; i < COUNT_OF(preference); i++)
        if (preference[i] + 1 < in->operand_count && isnan(double_of_bits(inputs[preference[i]])))
            return inputs[preference[i]] | QUIET_BIT_F64;
    return DEFAULT_NAN_F64;
}

static void evaluate_double(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    double values[3] = {0};
    for (unsigned i = 0; i + 1 < in->operand_count; i++)
        values[i] = double_of_bits(inputs[i]);
    double result = in->rounding == ROUND_NEAREST ? compute(in, values[0], values[1], values[2])
                                                  : compute_directed(in, values);
    outputs[0] = isnan(result) ? choose_nan(in, inputs) : bits_of_double(result);
}

/* rcp and rsqrt with .approx.ftz.f64 use only the upper word of operand and result. */
static void evaluate_coarse(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    const uint64_t upper = ~(uint64_t)UINT32_MAX;
    double value = flush_subnormal(double_of_bits(inputs[0] & upper), TYPE_F64);
    double result = flush_subnormal(compute(in, value, 0, 0), TYPE_F64);
    outputs[0] = isnan(result) ? (uint64_t)NAN_F32 << 32 : bits_of_double(result) & upper;
}

typedef struct {
    uint8_t operation, inputs;
    bool rounds;
    uint32_t types, flags;
} Form;

#define ALL_FLOATS (HALF_TYPES | REAL_TYPES)
#define EXTREMUM_FLAGS (FLAG_NAN | FLAG_XORSIGN | FLAG_ABS)

static const Form forms[] = {
    {OP_ADD, 2, true, ALL_FLOATS, FLAG_SAT},
    {OP_SUB, 2, true, ALL_FLOATS, FLAG_SAT},
    {OP_MUL, 2, true, ALL_FLOATS, FLAG_SAT},
    {OP_MAD, 3, true, ALL_FLOATS, FLAG_SAT | FLAG_RELU},
    {OP_DIV, 2, true, REAL_TYPES, FLAG_APPROX | FLAG_FULL},
    {OP_NEG, 1, false, ALL_FLOATS, 0},
    {OP_ABS, 1, false, ALL_FLOATS, 0},
    {OP_MIN, 2, false, ALL_FLOATS, EXTREMUM_FLAGS},
    {OP_MAX, 2, false, ALL_FLOATS, EXTREMUM_FLAGS},
    {OP_SQRT, 1, true, REAL_TYPES, FLAG_APPROX},
    {OP_RCP, 1, true, REAL_TYPES, FLAG_APPROX},
    {OP_RSQRT, 1, false, REAL_TYPES, FLAG_APPROX},
    {OP_SIN, 1, false, ONLY(F32), FLAG_APPROX},
    {OP_COS, 1, false, ONLY(F32), FLAG_APPROX},
    {OP_LG2, 1, false, ONLY(F32), FLAG_APPROX},
    {OP_EX2, 1, false, ONLY(F32) | HALF_TYPES, FLAG_APPROX},
    {OP_TANH, 1, false, ONLY(F32) | HALF_TYPES, FLAG_APPROX},
};

static void decode_arithmetic(Decoder *d, Draft *draft)
{
    Instruction *in = &draft->in;
    const Form *form = forms;
    while (form->operation != in->operation)
        form++;
    in->type = take_type(d, form->types);
    if (in->type == TYPE_F64)
        in->flags = take_flags(d, form->flags & FLAG_APPROX ? FLAG_APPROX | FLAG_FTZ : 0);
    else
        in->flags = take_flags(d, form->flags | FLAG_FTZ);
    if (form->rounds && !take_rounding(d, in) && in->operation <= OP_MUL)
        in->flags |= FLAG_CONTRACTIBLE;
    if (in->type != TYPE_F64)
        evaluate_with(draft, evaluate_narrow);
    else
        evaluate_with(draft, in->flags & FLAG_FTZ ? evaluate_coarse : evaluate_double);
    decode_output(d, draft, in->type);
    decode_inputs(d, draft, in->type, form->inputs);
    if (more_operands(d) && (in->operation == OP_MIN || in->operation == OP_MAX))
        refuse(d); /* the three-input form of sm_100 */
}

static void evaluate_copysign(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    uint64_t sign = UINT64_C(1) << (type_bits(in->type) - 1);
    outputs[0] = (inputs[0] & sign) | (inputs[1] & ~sign);
}

static void decode_copysign(Decoder *d, Draft *draft)
{
    draft->in.type = take_type(d, REAL_TYPES);
    evaluate_with(draft, evaluate_copysign);
    decode_output(d, draft, draft->in.type);
    decode_inputs(d, draft, draft->in.type, 2);
}

static void evaluate_testp(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    double value = decode_float(inputs[0], in->type);
    bool subnormal = value != 0 && flush_subnormal(value, in->type) == 0;
    const bool answers[] = {
        isfinite(value), isinf(value), !isnan(value), isnan(value), isfinite(value) && !subnormal,
        subnormal};
    outputs[0] = answers[in->variant];
}

static void decode_testp(Decoder *d, Draft *draft)
{
    draft->in.variant =
        (uint8_t)require_one_of(d, "finite infinite number notanumber normal subnormal");
    draft->in.type = take_type(d, REAL_TYPES);
    evaluate_with(draft, evaluate_testp);
    decode_output(d, draft, TYPE_PRED);
    decode_input(d, draft, draft->in.type);
}

const Opcode float_opcodes[] = {
    {"add", decode_arithmetic, OP_ADD},
    {"sub", decode_arithmetic, OP_SUB},
    {"mul", decode_arithmetic, OP_MUL},
    {"mad", decode_arithmetic, OP_MAD},
    {"fma", decode_arithmetic, OP_MAD},
    {"div", decode_arithmetic, OP_DIV},
    {"neg", decode_arithmetic, OP_NEG},
    {"abs", decode_arithmetic, OP_ABS},
    {"min", decode_arithmetic, OP_MIN},
    {"max", decode_arithmetic, OP_MAX},
    {"sqrt", decode_arithmetic, OP_SQRT},
    {"rcp", decode_arithmetic, OP_RCP},
    {"rsqrt", decode_arithmetic, OP_RSQRT},
    {"sin", decode_arithmetic, OP_SIN},
    {"cos", decode_arithmetic, OP_COS},
    {"lg2", decode_arithmetic, OP_LG2},
    {"ex2", decode_arithmetic, OP_EX2},
    {"tanh", decode_arithmetic, OP_TANH},
    {"copysign", decode_copysign, OP_OTHER},
    {"testp", decode_testp, OP_OTHER},
    {0},
};
