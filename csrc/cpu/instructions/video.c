/* The video instructions, which the SIMD intrinsics such as __vabsdiffu4 become. */
#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"

enum { OP_ABSDIFF = OP_FAMILY, OP_AVERAGE, OP_COMPARE };
enum { SECOND_NONE, SECOND_ADD, SECOND_MIN, SECOND_MAX };

/* Which elements an operand names. Those of a and b are numbered through a and then b. */
typedef struct {
    unsigned bits, count;
    uint8_t elements[4];
    bool is_signed;
} Selection;

typedef struct {
    Selection d, a, b;
    int second;
    unsigned scale; /* vmad's shift to the right */
    bool plus_one;
} Video;

static int64_t element(uint64_t word, unsigned bits, bool is_signed)
{
    return (int64_t)(is_signed ? sign_extend(word, bits) : low_bits(word, bits));
}

static int64_t selected(const Selection *selection, unsigned index, const uint64_t *inputs)
{
    uint64_t both = inputs[1] << 32 | (uint32_t)inputs[0];
    return element(both >> selection->elements[index] * selection->bits, selection->bits,
                   selection->is_signed);
}

static int64_t saturate(__int128 value, unsigned bits, bool is_signed)
{
    int64_t highest = (INT64_C(1) << (bits - is_signed)) - 1, lowest = is_signed ? -highest - 1 : 0;
    return value < lowest ? lowest : value > highest ? highest : (int64_t)value;
}

static int64_t operate(const Instruction *in, int64_t a, int64_t b)
{
    unsigned count = (unsigned)(in->flags & FLAG_WRAP ? b & 31 : (uint64_t)b < 32 ? b : 32);
    switch (in->operation) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_ABSDIFF:
        return a < b ? b - a : a - b;
    case OP_AVERAGE:
        return (a + b + (a + b >= 0)) >> 1;
    case OP_MIN:
        return a < b ? a : b;
    case OP_MAX:
        return a < b ? b : a;
    case OP_SHL:
        return (int64_t)sign_extend((uint64_t)a << count, 34);
    case OP_SHR:
        return a >> count;
    default:
        return (in->variant & (a < b ? IS_LESS : a == b ? IS_EQUAL : IS_GREATER)) != 0;
    }
}

static void evaluate_video(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    const Video *video = in->details;
    const Selection *d = &video->d;
    int64_t total = in->operand_count == 4 ? element(inputs[2], 32, d->is_signed) : 0;
    for (unsigned i = 0; i < d->count; i++) {
        unsigned index = video->a.count > 1 ? d->elements[i] : 0, shift = d->elements[i] * d->bits;
        int64_t value =
            operate(in, selected(&video->a, index, inputs), selected(&video->b, index, inputs));
        if (in->flags & FLAG_SAT)
            value = saturate(value, d->bits, d->is_signed);
        if (video->second == SECOND_NONE)
            total ^= (int64_t)(low_bits((uint64_t)(value ^ total >> shift), d->bits) << shift);
        else if (video->second == SECOND_ADD)
            total += value;
        else if ((value < total) == (video->second == SECOND_MIN))
            total = value;
    }
    outputs[0] = (uint64_t)total;
}

static void evaluate_multiply_add(const Instruction *in, const uint64_t *inputs, uint64_t *outputs)
{
    const Video *video = in->details;
    bool is_signed = video->a.is_signed || video->b.is_signed ||
                     in->flags & (FLAG_NEGATE_PRODUCT | FLAG_NEGATE_ADDEND);
    __int128 product = (__int128)selected(&video->a, 0, inputs) * selected(&video->b, 0, inputs);
    int64_t addend = element(inputs[2], 32, is_signed);
    __int128 sum = (in->flags & FLAG_NEGATE_PRODUCT ? -product : product) +
                   (in->flags & FLAG_NEGATE_ADDEND ? -addend : addend) + video->plus_one;
    sum >>= video->scale;
    outputs[0] = (uint64_t)(in->flags & FLAG_SAT ? saturate(sum, 32, is_signed) : sum);
}

/* All the elements of the first or second word. */
static Selection whole_word(unsigned bits, unsigned word, bool is_signed)
{
    Selection selection = {bits, 32 / bits, {0}, is_signed};
    for (unsigned i = 0; i < selection.count; i++)
        selection.elements[i] = (uint8_t)(word * selection.count + i);
    return selection;
}

/* Narrows a whole word by a suffix such as .b2 or .h31, if one follows. */
static void decode_selector(Decoder *d, Selection *selection, bool is_output)
{
    Span text = take_selector(d);
    if (!text.length)
        return;
    bool scalar = selection->count == 1;
    unsigned bits = text.start[0] == 'b' ? 8 : 16, first = scalar ? selection->elements[0] : 0;
    size_t count = text.length - 1;
    bool valid = (text.start[0] == 'b' || text.start[0] == 'h') &&
                 (scalar || bits == selection->bits) &&
                 (is_output ? count && count <= selection->count : count == selection->count);
    for (size_t i = 0; valid && i < count; i++) {
        unsigned digit = (unsigned)(text.start[count - i] - '0');
        valid = digit < (scalar || is_output ? 32 : 64) / bits;
        selection->elements[i] = (uint8_t)(first * 32 / bits + digit);
    }
    if (!valid) {
        fail(d, ".%.*s is not a selector for this operand", SPAN_ARGUMENTS(text));
        return;
    }
    selection->bits = bits;
    selection->count = (unsigned)count;
}

static Selection take_signedness(Decoder *d, unsigned bits, unsigned word)
{
    return whole_word(bits, word, take_type(d, ONLY(U32) | ONLY(S32)) == TYPE_S32);
}

/* ptxas emulates the scalar forms, and gets these wrong: no answer would be both the ISA's and a
 * GPU's. */
static bool is_unfaithful(const Instruction *in, const Video *video)
{
    const Selection *d = &video->d, *a = &video->a, *b = &video->b;
    bool saturates = in->flags & FLAG_SAT;
    if (in->operation == OP_OTHER)
        return (saturates || video->scale) && !(a->is_signed && b->is_signed);
    if ((in->operation != OP_ADD && in->operation != OP_SUB) || a->count > 1)
        return false;
    if (d->bits < 32)
        return saturates || (d->bits == 16 && d->elements[0] == 1);
    return saturates && in->operation == OP_ADD && !d->is_signed && !a->is_signed && !b->is_signed;
}

static void decode_video(Decoder *d, Draft *draft, unsigned bits)
{
    Instruction *in = &draft->in;
    Video video = {.d = whole_word(bits, 0, false)};
    if (in->operation == OP_COMPARE)
        in->variant = take_comparison(d);
    else
        video.d = take_signedness(d, bits, 0);
    video.a = take_signedness(d, bits, 0);
    video.b = take_signedness(d, bits, 1);
    video.second = take_one_of(d, bits == 32 ? "add min max" : "add") + 1;
    in->flags = take_flags(d, FLAG_SAT | FLAG_CLAMP | FLAG_WRAP);
    evaluate_with(draft, evaluate_video);
    decode_output(d, draft, TYPE_B32);
    decode_selector(d, &video.d, true);
    decode_input(d, draft, TYPE_B32);
    decode_selector(d, &video.a, false);
    decode_input(d, draft, TYPE_B32);
    decode_selector(d, &video.b, false);
    if (video.d.bits < 32 || video.second)
        decode_input(d, draft, TYPE_B32);
    if (is_unfaithful(in, &video))
        refuse(d);
    in->details = program_copy(d, &video, sizeof video);
}

static void decode_negatable(Decoder *d, Draft *draft, uint32_t negation)
{
    PtxOperand *next = peek_operand(d);
    bool is_negative_constant = next->kind == PTX_INTEGER && next->token.punctuator == '-';
    if (is_negative_constant || next->sign == '-') {
        draft->in.flags ^= negation;
        next->sign = 0;
        next->value = is_negative_constant ? -next->value : next->value;
    }
    decode_input(d, draft, TYPE_B32);
}

static void decode_multiply_add(Decoder *d, Draft *draft)
{
    static const unsigned scales[] = {0, 7, 15};
    Video video = {.d = take_signedness(d, 32, 0)};
    video.a = take_signedness(d, 32, 0);
    video.b = take_signedness(d, 32, 1);
    video.scale = scales[take_one_of(d, "shr7 shr15") + 1];
    video.plus_one = take(d, "po");
    draft->in.flags = take_flags(d, FLAG_SAT);
    evaluate_with(draft, evaluate_multiply_add);
    decode_output(d, draft, TYPE_B32);
    decode_negatable(d, draft, FLAG_NEGATE_PRODUCT);
    decode_selector(d, &video.a, false);
    decode_negatable(d, draft, FLAG_NEGATE_PRODUCT);
    decode_selector(d, &video.b, false);
    decode_negatable(d, draft, FLAG_NEGATE_ADDEND);
    if (is_unfaithful(&draft->in, &video))
        refuse(d);
    draft->in.details = program_copy(d, &video, sizeof video);
}

static void decode_word(Decoder *d, Draft *draft)
{
    decode_video(d, draft, 32);
}

static void decode_halves(Decoder *d, Draft *draft)
{
    decode_video(d, draft, 16);
}

static void decode_bytes(Decoder *d, Draft *draft)
{
    decode_video(d, draft, 8);
}

const Opcode video_opcodes[] = {
    {"vadd", decode_word, OP_ADD},           {"vadd2", decode_halves, OP_ADD},
    {"vadd4", decode_bytes, OP_ADD},         {"vsub", decode_word, OP_SUB},
    {"vsub2", decode_halves, OP_SUB},        {"vsub4", decode_bytes, OP_SUB},
    {"vabsdiff", decode_word, OP_ABSDIFF},   {"vabsdiff2", decode_halves, OP_ABSDIFF},
    {"vabsdiff4", decode_bytes, OP_ABSDIFF}, {"vmin", decode_word, OP_MIN},
    {"vmin2", decode_halves, OP_MIN},        {"vmin4", decode_bytes, OP_MIN},
    {"vmax", decode_word, OP_MAX},           {"vmax2", decode_halves, OP_MAX},
    {"vmax4", decode_bytes, OP_MAX},         {"vset", decode_word, OP_COMPARE},
    {"vset2", decode_halves, OP_COMPARE},    {"vset4", decode_bytes, OP_COMPARE},
    {"vavrg2", decode_halves, OP_AVERAGE},   {"vavrg4", decode_bytes, OP_AVERAGE},
    {"vshl", decode_word, OP_SHL},           {"vshr", decode_word, OP_SHR},
    {"vmad", decode_multiply_add, OP_OTHER}, {0},
};
