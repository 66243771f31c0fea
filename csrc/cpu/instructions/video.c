/* The video instructions, which the SIMD intrinsics such as __vabsdiffu4 become. Selectors on
 * operands (a.b0, d.h10) are not supported; no compiler emits them. */
#include "cpu/instructions/compare.h"

enum { OP_ABSDIFF = OP_FAMILY, OP_AVERAGE, OP_COMPARE };
enum { SECOND_NONE, SECOND_ADD, SECOND_MIN, SECOND_MAX };

typedef struct {
    unsigned bits; /* of an element */
    bool signed_result, signed_a, signed_b;
    int second;
} Video;

static int64_t element(uint64_t word, unsigned bits, bool is_signed)
{
    return (int64_t)(is_signed ? sign_extend(word, bits) : low_bits(word, bits));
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
    int64_t highest = (INT64_C(1) << (video->bits - video->signed_result)) - 1;
    int64_t lowest = video->signed_result ? -highest - 1 : 0;
    int64_t total = video->second ? element(inputs[2], 32, video->signed_result) : 0;
    for (unsigned shift = 0; shift < 32; shift += video->bits) {
        int64_t value = operate(in, element(inputs[0] >> shift, video->bits, video->signed_a),
                                element(inputs[1] >> shift, video->bits, video->signed_b));
        if (in->flags & FLAG_SAT)
            value = value < lowest ? lowest : value > highest ? highest : value;
        if (video->second == SECOND_NONE)
            total |= (int64_t)(low_bits((uint64_t)value, video->bits) << shift);
        else if (video->second == SECOND_ADD)
            total += value;
        else if ((value < total) == (video->second == SECOND_MIN))
            total = value;
    }
    outputs[0] = (uint64_t)total;
}

static bool take_signedness(Parser *p)
{
    return take_type(p, ONLY(U32) | ONLY(S32)) == TYPE_S32;
}

static void decode_video(Parser *p, Draft *draft, unsigned bits)
{
    Instruction *in = &draft->in;
    Video video = {.bits = bits};
    if (in->operation == OP_COMPARE)
        in->variant = take_comparison(p);
    else
        video.signed_result = take_signedness(p);
    video.signed_a = take_signedness(p);
    video.signed_b = take_signedness(p);
    video.second = take_one_of(p, bits == 32 ? "add min max" : "add") + 1;
    in->flags = take_flags(p, FLAG_SAT | FLAG_CLAMP | FLAG_WRAP);
    in->details = program_copy(p, &video, sizeof video);
    evaluate_with(draft, evaluate_video);
    decode_output(p, draft, TYPE_B32);
    decode_inputs(p, draft, TYPE_B32, bits < 32 || video.second ? 3 : 2);
}

static void decode_word(Parser *p, Draft *draft)
{
    decode_video(p, draft, 32);
}

static void decode_halves(Parser *p, Draft *draft)
{
    decode_video(p, draft, 16);
}

static void decode_bytes(Parser *p, Draft *draft)
{
    decode_video(p, draft, 8);
}

const Opcode video_opcodes[] = {
    {"vadd", decode_word, OP_ADD},
    {"vadd2", decode_halves, OP_ADD},
    {"vadd4", decode_bytes, OP_ADD},
    {"vsub", decode_word, OP_SUB},
    {"vsub2", decode_halves, OP_SUB},
    {"vsub4", decode_bytes, OP_SUB},
    {"vabsdiff", decode_word, OP_ABSDIFF},
    {"vabsdiff2", decode_halves, OP_ABSDIFF},
    {"vabsdiff4", decode_bytes, OP_ABSDIFF},
    {"vmin", decode_word, OP_MIN},
    {"vmin2", decode_halves, OP_MIN},
    {"vmin4", decode_bytes, OP_MIN},
    {"vmax", decode_word, OP_MAX},
    {"vmax2", decode_halves, OP_MAX},
    {"vmax4", decode_bytes, OP_MAX},
    {"vset", decode_word, OP_COMPARE},
    {"vset2", decode_halves, OP_COMPARE},
    {"vset4", decode_bytes, OP_COMPARE},
    {"vavrg2", decode_halves, OP_AVERAGE},
    {"vavrg4", decode_bytes, OP_AVERAGE},
    {"vshl", decode_word, OP_SHL},
    {"vshr", decode_word, OP_SHR},
    {0},
};
