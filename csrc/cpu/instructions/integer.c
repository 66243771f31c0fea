/* Integer arithmetic, with the carry chain and the dot products. */
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"

__extension__ typedef __int128 Wide;
__extension__ typedef unsigned __int128 UnsignedWide;

enum { OP_MUL24 = OP_FAMILY, OP_MAD24, OP_SAD };

static Wide value_of(uint64_t bits, Type type)
{
    return type_is_signed(type) ? (Wide)(int64_t)extend(bits, type) : (Wide)extend(bits, type);
}

static uint64_t saturate32(Wide value)
{
    return (uint64_t)(value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? INT32_MIN : value);
}

static uint64_t multiply(const Instruction *in, const uint64_t *inputs)
{
    Wide a = value_of(inputs[0], in->type), b = value_of(inputs[1], in->type);
    unsigned high = type_bits(in->type);
    if (in->operation == OP_MUL24 || in->operation == OP_MAD24) {
        bool is_signed = type_is_signed(in->type);
        a = (int64_t)(is_signed ? sign_extend(inputs[0], 24) : low_bits(inputs[0], 24));
        b = (int64_t)(is_signed ? sign_extend(inputs[1], 24) : low_bits(inputs[1], 24));
        high = 16;
    }
    return (uint64_t)((UnsignedWide)a * (UnsignedWide)b >> (in->flags & FLAG_HI ? high : 0));
}

/* As on a GPU, the flag of a subtraction is set when it does not borrow. */
static void add(const Instruction *in, uint64_t a, uint64_t b, const uint64_t *inputs,
                uint64_t *outputs)
{
    bool subtracts = in->operation == OP_SUB;
    if (in->flags & FLAG_SAT) {
        outputs[0] =
            saturate32(subtracts ? (Wide)(int32_t)a - (int32_t)b : (Wide)(int32_t)a + (int32_t)b);
        return;
    }
    unsigned bits = in->flags & FLAG_WIDE ? 64 : type_bits(in->type);
    bool carry = subtracts;
    if (in->flags & FLAG_CARRY_IN)
        carry = inputs[in->operand_count - in->output_count - 1];
    UnsignedWide sum = (UnsignedWide)low_bits(a, bits) + low_bits(subtracts ? ~b : b, bits) + carry;
    outputs[0] = (uint64_t)sum;
    if (in->flags & FLAG_CC)
        outputs[1] = (uint64_t)(sum >> bits);
}

static uint64_t divide(const Instruction *in, uint64_t a, uint64_t b)
{
    bool remainder = in->operation == OP_REM;
    if (!b)
        return UINT64_MAX;
    if (!type_is_signed(in->type))
        return remainder ? a % b : a / b;
    if (b == UINT64_MAX)
        return remainder ? 0 : -a;
    return (uint64_t)(remainder ? (int64_t)a % (int64_t)b : (int64_t)a / (int64_t)b);
}

static void evaluate_arithmetic(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    Wide a = value_of(inputs[0], in->type), b = value_of(inputs[1], in->type), result;
    switch (in->operation) {
    case OP_ADD:
    case OP_SUB:
        add(in, inputs[0], inputs[1], inputs, outputs);
        return;
    case OP_MAD:
    case OP_MAD24:
        add(in, multiply(in, inputs), inputs[2], inputs, outputs);
        return;
    case OP_MUL:
    case OP_MUL24:
        result = multiply(in, inputs);
        break;
    case OP_DIV:
    case OP_REM:
        result = divide(in, (uint64_t)a, (uint64_t)b);
        break;
    case OP_SAD:
        result = (a < b ? b - a : a - b) + inputs[2];
        break;
    case OP_NEG:
        result = -a;
        break;
    case OP_ABS:
        result = a < 0 ? -a : a;
        break;
    default:
        result = (a < b) == (in->operation == OP_MIN) ? a : b;
        break;
    }
    outputs[0] = in->flags & FLAG_RELU && result < 0 ? 0 : (uint64_t)result;
}

void make_addition(Draft *draft, Type type)
{
    draft->in.operation = OP_ADD;
    draft->in.type = type;
    evaluate_with(draft, evaluate_arithmetic);
}

typedef struct {
    uint8_t operation, inputs;
    uint32_t types, flags;
} Form;

#define HALVES (FLAG_LO | FLAG_HI)

static const Form forms[] = {
    {OP_ADD, 2, INTEGER_TYPES, FLAG_SAT | FLAG_CC},
    {OP_SUB, 2, INTEGER_TYPES, FLAG_SAT | FLAG_CC},
    {OP_MUL, 2, INTEGER_TYPES, HALVES | FLAG_WIDE},
    {OP_MAD, 3, INTEGER_TYPES, HALVES | FLAG_WIDE | FLAG_SAT | FLAG_CC},
    {OP_MUL24, 2, ONLY(U32) | ONLY(S32), HALVES},
    {OP_MAD24, 3, ONLY(U32) | ONLY(S32), HALVES | FLAG_SAT},
    {OP_SAD, 3, INTEGER_TYPES, 0},
    {OP_DIV, 2, INTEGER_TYPES, 0},
    {OP_REM, 2, INTEGER_TYPES, 0},
    {OP_NEG, 1, SIGNED_TYPES, 0},
    {OP_ABS, 1, SIGNED_TYPES, 0},
    {OP_MIN, 2, INTEGER_TYPES, FLAG_RELU},
    {OP_MAX, 2, INTEGER_TYPES, FLAG_RELU},
};

static void decode_arithmetic(Decoder *d, Draft *draft)
{
    Instruction *in = &draft->in;
    const Form *form = forms;
    while (form->operation != in->operation)
        form++;
    in->type = take_type(d, form->types);
    in->flags |= take_flags(d, form->flags);
    if (form->flags & HALVES && __builtin_popcount(in->flags & (HALVES | FLAG_WIDE)) != 1)
        fail(d, "an integer multiplication needs one of .lo, .hi and .wide");
    if ((in->flags & FLAG_SAT && (in->type != TYPE_S32 || in->flags & (FLAG_CC | FLAG_WIDE))) ||
        (in->flags & FLAG_WIDE && type_bits(in->type) == 64))
        fail(d, "the instruction's modifiers do not go with its type");
    in->flags &= ~FLAG_LO;
    Type result = in->flags & FLAG_WIDE ? in->type + 1 : in->type;
    evaluate_with(draft, evaluate_arithmetic);
    decode_output(d, draft, result);
    if (in->flags & FLAG_CC)
        add_output(draft, d->body.carry);
    for (unsigned i = 0; i < form->inputs; i++)
        decode_input(d, draft, i == 2 ? result : in->type);
    if (in->flags & FLAG_CARRY_IN)
        add_input(draft, d->body.carry);
}

static void decode_with_carry(Decoder *d, Draft *draft)
{
    draft->in.flags = FLAG_CARRY_IN;
    decode_arithmetic(d, draft);
}

/* `variant` is the number of products. */
static void evaluate_dot(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    unsigned a_bits = 32U / in->variant;
    uint64_t sum = inputs[2], bytes = inputs[1] >> (in->flags & FLAG_HI ? 16 : 0);
    for (unsigned i = 0; i < in->variant; i++) {
        uint64_t a = inputs[0] >> i * a_bits, b = bytes >> i * 8;
        sum += (type_is_signed(in->type) ? sign_extend(a, a_bits) : low_bits(a, a_bits)) *
               extend(b, type_is_signed(in->source_type) ? TYPE_S8 : TYPE_U8);
    }
    outputs[0] = sum;
}

static void decode_dot(Decoder *d, Draft *draft, uint8_t products)
{
    draft->in.variant = products;
    draft->in.type = take_type(d, ONLY(U32) | ONLY(S32));
    draft->in.source_type = take_type(d, ONLY(U32) | ONLY(S32));
    draft->in.flags = take_flags(d, products == 2 ? HALVES : 0);
    evaluate_with(draft, evaluate_dot);
    decode_output(d, draft, TYPE_B32);
    decode_inputs(d, draft, TYPE_B32, 3);
}

static void decode_dp2a(Decoder *d, Draft *draft)
{
    decode_dot(d, draft, 2);
}

static void decode_dp4a(Decoder *d, Draft *draft)
{
    decode_dot(d, draft, 4);
}

const Opcode integer_opcodes[] = {
    {"add", decode_arithmetic, OP_ADD},
    {"addc", decode_with_carry, OP_ADD},
    {"sub", decode_arithmetic, OP_SUB},
    {"subc", decode_with_carry, OP_SUB},
    {"mad", decode_arithmetic, OP_MAD},
    {"madc", decode_with_carry, OP_MAD},
    {"mul", decode_arithmetic, OP_MUL},
    {"mul24", decode_arithmetic, OP_MUL24},
    {"mad24", decode_arithmetic, OP_MAD24},
    {"sad", decode_arithmetic, OP_SAD},
    {"div", decode_arithmetic, OP_DIV},
    {"rem", decode_arithmetic, OP_REM},
    {"neg", decode_arithmetic, OP_NEG},
    {"abs", decode_arithmetic, OP_ABS},
    {"min", decode_arithmetic, OP_MIN},
    {"max", decode_arithmetic, OP_MAX},
    {"dp2a", decode_dp2a, OP_OTHER},
    {"dp4a", decode_dp4a, OP_OTHER},
    {0},
};
