/* Logic, shifts and the manipulation of bits and bytes. */
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"

enum {
    OP_CNOT = OP_FAMILY,
    OP_LOP3,
    OP_SHF,
    OP_POPC,
    OP_CLZ,
    OP_BFIND,
    OP_FNS,
    OP_BREV,
    OP_BFE,
    OP_BFI,
    OP_SZEXT,
    OP_BMSK,
    OP_PRMT,
};

static void evaluate_logic(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    uint64_t a = inputs[0], b = inputs[1];
    switch (in->operation) {
    case OP_AND:
        outputs[0] = a & b;
        break;
    case OP_OR:
        outputs[0] = a | b;
        break;
    case OP_XOR:
        outputs[0] = a ^ b;
        break;
    case OP_NOT:
        outputs[0] = ~a;
        break;
    default:
        outputs[0] = !extend(a, in->type);
        break;
    }
}

static void evaluate_lop3(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    (void)in;
    outputs[0] = 0;
    for (unsigned row = 0; row < 8; row++)
        if (inputs[3] >> row & 1)
            outputs[0] |= (row & 4 ? inputs[0] : ~inputs[0]) & (row & 2 ? inputs[1] : ~inputs[1]) &
                          (row & 1 ? inputs[2] : ~inputs[2]);
}

static void evaluate_shift(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    uint64_t value = extend(inputs[0], in->type), count = inputs[1];
    if (in->operation == OP_SHR && type_is_signed(in->type))
        outputs[0] = (uint64_t)((int64_t)value >> (count < 63 ? count : 63));
    else if (count > 63)
        outputs[0] = 0;
    else
        outputs[0] = in->operation == OP_SHL ? value << count : value >> count;
}

static unsigned clamp_or_wrap(const Instruction *in, uint64_t count)
{
    return (unsigned)(in->flags & FLAG_WRAP ? count & 31 : count < 32 ? count : 32);
}

static void evaluate_funnel(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    uint64_t pair = inputs[1] << 32 | inputs[0];
    unsigned count = clamp_or_wrap(in, inputs[2]);
    outputs[0] = in->variant == 0 ? pair << count >> 32 : pair >> count;
}

static unsigned bit_length(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static void evaluate_count(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    uint64_t value = extend(inputs[0], in->type);
    unsigned bits = type_bits(in->type);
    unsigned length = bit_length(type_is_signed(in->type) && value >> 63 ? ~value : value);
    if (in->operation == OP_POPC)
        outputs[0] = (uint64_t)__builtin_popcountll(value);
    else if (in->operation == OP_CLZ || (in->flags & FLAG_SHIFTAMT && length))
        outputs[0] = bits - length;
    else
        outputs[0] = length - 1;
}

static void evaluate_fns(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    (void)in;
    int64_t offset = (int32_t)inputs[2], left = offset < 0 ? -offset : offset;
    outputs[0] = UINT32_MAX;
    for (uint64_t position = inputs[1]; position < 32; position += offset < 0 ? UINT64_MAX : 1) {
        if (inputs[0] >> position & 1 && --left <= 0) {
            outputs[0] = position;
            return;
        }
        if (!offset)
            return;
    }
}

static void evaluate_reverse(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    uint64_t value = __builtin_bswap64(inputs[0]);
    value = (value & 0x0F0F0F0F0F0F0F0F) << 4 | (value >> 4 & 0x0F0F0F0F0F0F0F0F);
    value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
    value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
    outputs[0] = value >> (64 - type_bits(in->type));
}

static void evaluate_extract(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    unsigned position = inputs[1] & 0xFF, length = inputs[2] & 0xFF;
    uint64_t value = extend(inputs[0], in->type);
    length = length < 64 ? length : 64;
    if (!length)
        outputs[0] = 0;
    else if (type_is_signed(in->type))
        outputs[0] =
            sign_extend((uint64_t)((int64_t)value >> (position < 63 ? position : 63)), length);
    else
        outputs[0] = position < 64 ? low_bits(value >> position, length) : 0;
}

static void evaluate_insert(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    (void)in;
    unsigned position = inputs[2] & 0xFF;
    outputs[0] = inputs[1];
    if (position < 64) {
        uint64_t field = low_bits(UINT64_MAX, inputs[3] & 0xFF) << position;
        outputs[0] = (inputs[1] & ~field) | (inputs[0] << position & field);
    }
}

static void evaluate_szext(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    unsigned bits = clamp_or_wrap(in, inputs[1]);
    outputs[0] =
        bits && type_is_signed(in->type) ? sign_extend(inputs[0], bits) : low_bits(inputs[0], bits);
}

static void evaluate_bmsk(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    outputs[0] = low_bits(UINT64_MAX, clamp_or_wrap(in, inputs[1])) << clamp_or_wrap(in, inputs[0]);
}

static void evaluate_permute(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    /* For each mode, the selectors that its two low bits stand for. */
    static const uint16_t modes[][4] = {
        {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
        {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
        {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
    uint64_t bytes = inputs[1] << 32 | inputs[0];
    uint64_t selectors = in->variant ? modes[in->variant - 1][inputs[2] & 3] : inputs[2];
    outputs[0] = 0;
    for (unsigned i = 0; i < 4; i++, selectors >>= 4) {
        uint64_t byte = bytes >> (selectors & 7) * 8 & 0xFF;
        outputs[0] |= (selectors & 8 ? (byte >> 7) * 0xFF : byte) << i * 8;
    }
}

typedef struct {
    uint8_t operation;
    Evaluator *evaluate;
    const char *operands; /* 't' has the instruction's type; 'u' is a u32 */
    uint32_t types, flags;
} Form;

#define WORDS (ONLY(B32) | ONLY(B64))
#define NUMBERS (ONLY(U32) | ONLY(S32) | ONLY(U64) | ONLY(S64))
#define MODES (FLAG_CLAMP | FLAG_WRAP)

static const Form forms[] = {
    {OP_AND, evaluate_logic, "ttt", BIT_TYPES | ONLY(PRED), 0},
    {OP_OR, evaluate_logic, "ttt", BIT_TYPES | ONLY(PRED), 0},
    {OP_XOR, evaluate_logic, "ttt", BIT_TYPES | ONLY(PRED), 0},
    {OP_NOT, evaluate_logic, "tt", BIT_TYPES | ONLY(PRED), 0},
    {OP_CNOT, evaluate_logic, "tt", BIT_TYPES, 0},
    {OP_LOP3, evaluate_lop3, "ttttu", ONLY(B32), 0},
    {OP_SHL, evaluate_shift, "ttu", BIT_TYPES, 0},
    {OP_SHR, evaluate_shift, "ttu", BIT_TYPES | INTEGER_TYPES, 0},
    {OP_SHF, evaluate_funnel, "tttu", ONLY(B32), MODES},
    {OP_POPC, evaluate_count, "ut", WORDS, 0},
    {OP_CLZ, evaluate_count, "ut", WORDS, 0},
    {OP_BFIND, evaluate_count, "ut", NUMBERS, FLAG_SHIFTAMT},
    {OP_FNS, evaluate_fns, "tttt", ONLY(B32), 0},
    {OP_BREV, evaluate_reverse, "tt", WORDS, 0},
    {OP_BFE, evaluate_extract, "ttuu", NUMBERS, 0},
    {OP_BFI, evaluate_insert, "tttuu", WORDS, 0},
    {OP_SZEXT, evaluate_szext, "ttu", ONLY(U32) | ONLY(S32), MODES},
    {OP_BMSK, evaluate_bmsk, "ttt", ONLY(B32), MODES},
    {OP_PRMT, evaluate_permute, "tttt", ONLY(B32), 0},
};

static void decode_bits(Decoder *d, Draft *draft)
{
    Instruction *in = &draft->in;
    const Form *form = forms;
    while (form->operation != in->operation)
        form++;
    in->type = take_type(d, form->types);
    in->flags = take_flags(d, form->flags);
    if (in->operation == OP_SHF)
        in->variant = (uint8_t)require_one_of(d, "l r");
    if (in->operation == OP_PRMT)
        in->variant = (uint8_t)(take_one_of(d, "f4e b4e rc8 ecl ecr rc16") + 1);
    evaluate_with(draft, form->evaluate);
    decode_output(d, draft, form->operands[0] == 't' ? in->type : TYPE_U32);
    for (const char *operand = form->operands + 1; *operand; operand++)
        decode_input(d, draft, *operand == 't' ? in->type : TYPE_U32);
}

const Opcode bit_opcodes[] = {
    {"and", decode_bits, OP_AND},     {"or", decode_bits, OP_OR},
    {"xor", decode_bits, OP_XOR},     {"not", decode_bits, OP_NOT},
    {"cnot", decode_bits, OP_CNOT},   {"lop3", decode_bits, OP_LOP3},
    {"shl", decode_bits, OP_SHL},     {"shr", decode_bits, OP_SHR},
    {"shf", decode_bits, OP_SHF},     {"popc", decode_bits, OP_POPC},
    {"clz", decode_bits, OP_CLZ},     {"bfind", decode_bits, OP_BFIND},
    {"fns", decode_bits, OP_FNS},     {"brev", decode_bits, OP_BREV},
    {"bfe", decode_bits, OP_BFE},     {"bfi", decode_bits, OP_BFI},
    {"szext", decode_bits, OP_SZEXT}, {"bmsk", decode_bits, OP_BMSK},
    {"prmt", decode_bits, OP_PRMT},   {0},
};
