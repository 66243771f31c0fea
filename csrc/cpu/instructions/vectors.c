/* Faster handlers for the commonest arithmetic. Each computes all 32 lanes, active or not, and does
 * exactly what the instruction's evaluator does. */
#include <math.h>

#include "cpu/instructions/families.h"
#include "cpu/program/formats.h"
#include "cpu/run/planes.h"
#include "cpu/run/warp.h"

typedef uint32_t N; /* a narrow plane's element */
typedef uint64_t W; /* a wide one's */
enum { KIND_N = PLANE_NARROW, KIND_W = PLANE_WIDE, KIND_P = PLANE_PREDICATE };
#define commit_N commit_uint32_t
#define commit_W commit_uint64_t
#define lane_bit_N lane_bit_uint32_t
#define lane_bit_W lane_bit_uint64_t

#define S(x) ((int32_t)(x))
#define L(x) ((int64_t)(x))
#define F(x) float_of_bits(x)
#define D(x) double_of_bits(x)

ALWAYS_INLINE N canonical(float value)
{
    return value != value ? NAN_F32 : bits_of_float(value);
}

ALWAYS_INLINE N truncate_to_s32(float value)
{
    float safe = fabsf(value) < 0x1p31F ? value : 0;
    return value >= 0x1p31F ? INT32_MAX : value <= -0x1p31F ? 0x80000000U : (N)(int32_t)safe;
}

ALWAYS_INLINE float flushed(N bits)
{
    return F(bits & 0x7F800000 ? bits : bits & 0x80000000U);
}

ALWAYS_INLINE N saturated(float value)
{
    return bits_of_float(value > 1 ? 1 : value > 0 ? value : 0);
}

/* Orders floats other than NaN as integers, with -0 below +0. */
ALWAYS_INLINE int32_t float_order(N bits)
{
    return S(bits ^ (N)(S(bits) >> 31) >> 1);
}

ALWAYS_INLINE N float_extremum(N a, N b, bool least)
{
    N chosen = (float_order(a) < float_order(b)) == least ? a : b;
    chosen = F(a) != F(a) ? b : F(b) != F(b) ? a : chosen;
    return F(chosen) != F(chosen) ? NAN_F32 : chosen;
}

/* The operands that an instruction lacks repeat its last one. */
ALWAYS_INLINE const void *input(const Warp *warp, const Instruction *in, unsigned index,
                                unsigned count)
{
    return plane_of(warp, in->operands[index < count ? index + 1 : count]);
}

#define COMPUTE(Out, In, Third, count, expression)                                                 \
    const In *as = input(warp, in, 0, count), *bs = input(warp, in, 1, count);                     \
    const Third *cs = input(warp, in, 2, count);                                                   \
    Out results[WARP_SIZE];                                                                        \
    for (int lane = 0; lane < WARP_SIZE; lane++) {                                                 \
        __attribute__((unused)) In a = as[lane], b = bs[lane];                                     \
        __attribute__((unused)) Third c = cs[lane];                                                \
        results[lane] = (Out)(expression);                                                         \
    }

ALWAYS_INLINE Step set_predicate(Warp *warp, const Instruction *in, Lanes lanes, Lanes values)
{
    Lanes *plane = plane_of(warp, in->operands[0]);
    *plane = (*plane & ~lanes) | (values & lanes);
    return STEP_NEXT;
}

/* Which NaN an f64 operation gives is left to the evaluator. */
ALWAYS_INLINE bool any_nan(const W *results, Lanes lanes)
{
    W found = 0;
    for (int lane = 0; lane < WARP_SIZE; lane++)
        found |= D(results[lane]) != D(results[lane]) ? lane_bit_W[lane] : 0;
    return found & lanes;
}

#define I32 (ONLY(B32) | ONLY(U32) | ONLY(S32))
#define I64 (ONLY(B64) | ONLY(U64) | ONLY(S64))
#define I16 (ONLY(B16) | ONLY(U16) | ONLY(S16))
#define UNSIGNED32 (ONLY(B32) | ONLY(U32))
#define UNSIGNED64 (ONLY(B64) | ONLY(U64))
#define ANY 0xFFFFFFFFU

/* name, operation, types, source types, flags; the result's plane, the first two inputs', the
 * third's, the number of inputs; the result in terms of a, b and c. */
#define ARITHMETIC(X)                                                                              \
    X(add32, OP_ADD, I16 | I32, ANY, 0, N, N, N, 2, a + b)                                         \
    X(add64, OP_ADD, I64, ANY, 0, W, W, W, 2, a + b)                                               \
    X(sub32, OP_SUB, I16 | I32, ANY, 0, N, N, N, 2, a - b)                                         \
    X(sub64, OP_SUB, I64, ANY, 0, W, W, W, 2, a - b)                                               \
    X(mul32, OP_MUL, I16 | I32, ANY, 0, N, N, N, 2, (a * b))                                       \
    X(mul64, OP_MUL, I64, ANY, 0, W, W, W, 2, (a * b))                                             \
    X(mad32, OP_MAD, I16 | I32, ANY, 0, N, N, N, 3, (a * b + c))                                   \
    X(mad64, OP_MAD, I64, ANY, 0, W, W, W, 3, (a * b + c))                                         \
    X(mul_hi_u32, OP_MUL, ONLY(U32), ANY, FLAG_HI, N, N, N, 2, ((W)a * b) >> 32)                   \
    X(mul_hi_s32, OP_MUL, ONLY(S32), ANY, FLAG_HI, N, N, N, 2, (L(S(a)) * S(b)) >> 32)             \
    X(mul_wide_u32, OP_MUL, ONLY(U32), ANY, FLAG_WIDE, W, N, N, 2, ((W)a * b))                     \
    X(mul_wide_s32, OP_MUL, ONLY(S32), ANY, FLAG_WIDE, W, N, N, 2, L(S(a)) * S(b))                 \
    X(mad_wide_u32, OP_MAD, ONLY(U32), ANY, FLAG_WIDE, W, N, W, 3, ((W)a * b + c))                 \
    X(mad_wide_s32, OP_MAD, ONLY(S32), ANY, FLAG_WIDE, W, N, W, 3, (W)(L(S(a)) * S(b)) + c)        \
    X(div_u32, OP_DIV, ONLY(U32), ANY, 0, N, N, N, 2, b ? a / b : UINT32_MAX)                      \
    X(rem_u32, OP_REM, ONLY(U32), ANY, 0, N, N, N, 2, b ? a % b : UINT32_MAX)                      \
    X(div_s32, OP_DIV, ONLY(S32), ANY, 0, N, N, N, 2, b ? L(S(a)) / S(b) : -1)                     \
    X(rem_s32, OP_REM, ONLY(S32), ANY, 0, N, N, N, 2, b ? L(S(a)) % S(b) : -1)                     \
    X(neg32, OP_NEG, I16 | I32, ANY, 0, N, N, N, 1, -a)                                            \
    X(min_u32, OP_MIN, ONLY(U32), ANY, 0, N, N, N, 2, a < b ? a : b)                               \
    X(max_u32, OP_MAX, ONLY(U32), ANY, 0, N, N, N, 2, a < b ? b : a)                               \
    X(min_s32, OP_MIN, ONLY(S32), ANY, 0, N, N, N, 2, S(a) < S(b) ? a : b)                         \
    X(max_s32, OP_MAX, ONLY(S32), ANY, 0, N, N, N, 2, S(a) < S(b) ? b : a)                         \
    X(and32, OP_AND, I16 | I32, ANY, 0, N, N, N, 2, (a & b))                                       \
    X(and64, OP_AND, I64, ANY, 0, W, W, W, 2, (a & b))                                             \
    X(or32, OP_OR, I16 | I32, ANY, 0, N, N, N, 2, a | b)                                           \
    X(or64, OP_OR, I64, ANY, 0, W, W, W, 2, a | b)                                                 \
    X(xor32, OP_XOR, I16 | I32, ANY, 0, N, N, N, 2, a ^ b)                                         \
    X(xor64, OP_XOR, I64, ANY, 0, W, W, W, 2, a ^ b)                                               \
    X(not32, OP_NOT, I16 | I32, ANY, 0, N, N, N, 1, ~a)                                            \
    X(shl32, OP_SHL, I16 | I32, ANY, 0, N, N, N, 2, (a << (b & 31)) & -(N)(b < 32))                \
    X(shr_u32, OP_SHR, UNSIGNED32, ANY, 0, N, N, N, 2, (a >> (b & 31)) & -(N)(b < 32))             \
    X(shr_s32, OP_SHR, ONLY(S32), ANY, 0, N, N, N, 2, S(a) >> (b < 31 ? b : 31))                   \
    X(shl64, OP_SHL, I64, ANY, 0, W, W, N, 2, (a << (c & 63)) & -(W)(c < 64))                      \
    X(shr_u64, OP_SHR, UNSIGNED64, ANY, 0, W, W, N, 2, (a >> (c & 63)) & -(W)(c < 64))             \
    X(shr_s64, OP_SHR, ONLY(S64), ANY, 0, W, W, N, 2, L(a) >> (c < 63 ? c : 63))                   \
    X(widen_u32, OP_CVT, I64, ONLY(U32), 0, W, N, N, 1, a)                                         \
    X(widen_s32, OP_CVT, I64, ONLY(S32), 0, W, N, N, 1, L(S(a)))                                   \
    X(widen_u16, OP_CVT, I32, ONLY(U16), 0, N, N, N, 1, a & 0xFFFF)                                \
    X(narrow64, OP_CVT, I32, I64, 0, N, W, W, 1, a)                                                \
    X(narrow32, OP_CVT, ONLY(U16), I32, 0, N, N, N, 1, a & 0xFFFF)                                 \
    X(s32_to_f32, OP_CVT, ONLY(F32), ONLY(S32), 0, N, N, N, 1, bits_of_float((float)S(a)))         \
    X(u32_to_f32, OP_CVT, ONLY(F32), ONLY(U32), 0, N, N, N, 1, bits_of_float((float)a))            \
    X(s32_to_f64, OP_CVT, ONLY(F64), ONLY(S32), 0, W, N, N, 1, bits_of_double(S(a)))               \
    X(f32_to_s32, OP_CVT, ONLY(S32), ONLY(F32), FLAG_INTEGRAL, N, N, N, 1, truncate_to_s32(F(a)))  \
    X(add_f32, OP_ADD, ONLY(F32), ANY, 0, N, N, N, 2, canonical(F(a) + F(b)))                      \
    X(sub_f32, OP_SUB, ONLY(F32), ANY, 0, N, N, N, 2, canonical(F(a) - F(b)))                      \
    X(mul_f32, OP_MUL, ONLY(F32), ANY, 0, N, N, N, 2, canonical(F(a) * F(b)))                      \
    X(div_f32, OP_DIV, ONLY(F32), ANY, 0, N, N, N, 2, canonical(F(a) / F(b)))                      \
    X(neg_f32, OP_NEG, ONLY(F32), ANY, 0, N, N, N, 1, canonical(-F(a)))                            \
    X(abs_f32, OP_ABS, ONLY(F32), ANY, 0, N, N, N, 1, canonical(fabsf(F(a))))                      \
    X(min_f32, OP_MIN, ONLY(F32), ANY, 0, N, N, N, 2, float_extremum(a, b, true))                  \
    X(max_f32, OP_MAX, ONLY(F32), ANY, 0, N, N, N, 2, float_extremum(a, b, false))                 \
    X(sqrt_f32, OP_SQRT, ONLY(F32), ANY, 0, N, N, N, 1, canonical(sqrtf(F(a))))                    \
    X(rcp_f32, OP_RCP, ONLY(F32), ANY, 0, N, N, N, 1, canonical(1 / F(a)))                         \
    X(rsqrt_f32, OP_RSQRT, ONLY(F32), ANY, FLAG_APPROX, N, N, N, 1,                                \
      canonical((float)(1 / sqrt((double)F(a)))))                                                  \
    X(ex2_f32, OP_EX2, ONLY(F32), ANY, FLAG_APPROX | FLAG_FTZ, N, N, N, 1,                         \
      canonical(flushed(bits_of_float(exp2f(F(a))))))                                              \
    X(saturate_f32, OP_CVT, ONLY(F32), ONLY(F32), FLAG_SAT, N, N, N, 1, saturated(F(a)))           \
    X(fma_f32, OP_MAD, ONLY(F32), ANY, 0, N, N, N, 3, canonical(fmaf(F(a), F(b), F(c))))           \
    X(fms_f32, OP_MAD, ONLY(F32), ANY, FLAG_NEGATE_ADDEND, N, N, N, 3,                             \
      canonical(fmaf(F(a), F(b), -F(c))))                                                          \
    X(fnma_f32, OP_MAD, ONLY(F32), ANY, FLAG_NEGATE_PRODUCT, N, N, N, 3,                           \
      canonical(fmaf(-F(a), F(b), F(c))))

#define DOUBLE_ARITHMETIC(X)                                                                       \
    X(add_f64, OP_ADD, ONLY(F64), ANY, 0, W, W, W, 2, D(a) + D(b))                                 \
    X(sub_f64, OP_SUB, ONLY(F64), ANY, 0, W, W, W, 2, D(a) - D(b))                                 \
    X(mul_f64, OP_MUL, ONLY(F64), ANY, 0, W, W, W, 2, D(a) * D(b))                                 \
    X(div_f64, OP_DIV, ONLY(F64), ANY, 0, W, W, W, 2, D(a) / D(b))                                 \
    X(fma_f64, OP_MAD, ONLY(F64), ANY, 0, W, W, W, 3, fma(D(a), D(b), D(c)))                       \
    X(fms_f64, OP_MAD, ONLY(F64), ANY, FLAG_NEGATE_ADDEND, W, W, W, 3, fma(D(a), D(b), -D(c)))     \
    X(fnma_f64, OP_MAD, ONLY(F64), ANY, FLAG_NEGATE_PRODUCT, W, W, W, 3, fma(-D(a), D(b), D(c)))   \
    X(f32_to_f64, OP_CVT, ONLY(F64), ONLY(F32), 0, W, N, N, 1, (double)F(a))

#define DEFINE_ARITHMETIC(name, operation, types, sources, flags, Out, In, Third, count, result)   \
    ALWAYS_INLINE Step name(Warp *warp, const Instruction *in, Lanes lanes)                        \
    {                                                                                              \
        COMPUTE(Out, In, Third, count, result)                                                     \
        commit_##Out(plane_of(warp, in->operands[0]), results, lanes);                             \
        return STEP_NEXT;                                                                          \
    }                                                                                              \
    HANDLER_PAIR(name, name(warp, in, lanes))

#define DEFINE_DOUBLE(name, operation, types, sources, flags, Out, In, Third, count, result)       \
    ALWAYS_INLINE Step name(Warp *warp, const Instruction *in, Lanes lanes)                        \
    {                                                                                              \
        COMPUTE(Out, In, Third, count, bits_of_double(result))                                     \
        if (any_nan(results, lanes))                                                               \
            return run_evaluator(warp, in, lanes);                                                 \
        commit_W(plane_of(warp, in->operands[0]), results, lanes);                                 \
        return STEP_NEXT;                                                                          \
    }                                                                                              \
    HANDLER_PAIR(name, name(warp, in, lanes))

ARITHMETIC(DEFINE_ARITHMETIC)
DOUBLE_ARITHMETIC(DEFINE_DOUBLE)

/* name, source types, plane, and how to see an element. */
#define COMPARISONS(X)                                                                             \
    X(compare_u16, ONLY(B16) | ONLY(U16), N, (uint16_t))                                           \
    X(compare_s16, ONLY(S16), N, (int16_t))                                                        \
    X(compare_u32, UNSIGNED32, N, (N))                                                             \
    X(compare_s32, ONLY(S32), N, S)                                                                \
    X(compare_f32, ONLY(F32), N, F)                                                                \
    X(compare_u64, UNSIGNED64, W, (W))                                                             \
    X(compare_s64, ONLY(S64), W, L)                                                                \
    X(compare_f64, ONLY(F64), W, D)

/* A comparison that holds when unordered is the negation of one that does not. */
#define DEFINE_COMPARISON(name, sources, In, view)                                                 \
    ALWAYS_INLINE Step name(Warp *warp, const Instruction *in, Lanes lanes)                        \
    {                                                                                              \
        const In *as = input(warp, in, 0, 2), *bs = input(warp, in, 1, 2);                         \
        Lanes flip = in->variant & IS_UNORDERED ? ALL_LANES : 0;                                   \
        unsigned wanted = in->variant ^ flip;                                                      \
        In found = 0;                                                                              \
        for (int lane = 0; wanted & IS_LESS && lane < WARP_SIZE; lane++)                           \
            found |= -(In)(view(as[lane]) < view(bs[lane])) & lane_bit_##In[lane];                 \
        for (int lane = 0; wanted & IS_EQUAL && lane < WARP_SIZE; lane++)                          \
            found |= -(In)(view(as[lane]) == view(bs[lane])) & lane_bit_##In[lane];                \
        for (int lane = 0; wanted & IS_GREATER && lane < WARP_SIZE; lane++)                        \
            found |= -(In)(view(as[lane]) > view(bs[lane])) & lane_bit_##In[lane];                 \
        return set_predicate(warp, in, lanes, (Lanes)found ^ flip);                                \
    }                                                                                              \
    HANDLER_PAIR(name, name(warp, in, lanes))

COMPARISONS(DEFINE_COMPARISON)

#define DEFINE_SELECT(name, T)                                                                     \
    ALWAYS_INLINE Step name(Warp *warp, const Instruction *in, Lanes lanes)                        \
    {                                                                                              \
        Lanes first = *(const Lanes *)input(warp, in, 2, 3);                                       \
        COMPUTE(T, T, T, 2, b ^ ((a ^ b) & -(T)((first & lane_bit_##T[lane]) != 0)))               \
        commit_##T(plane_of(warp, in->operands[0]), results, lanes);                               \
        return STEP_NEXT;                                                                          \
    }                                                                                              \
    HANDLER_PAIR(name, name(warp, in, lanes))

DEFINE_SELECT(select32, N)
DEFINE_SELECT(select64, W)

#define DEFINE_MOVE(name, T)                                                                       \
    ALWAYS_INLINE Step name(Warp *warp, const Instruction *in, Lanes lanes)                        \
    {                                                                                              \
        T values[WARP_SIZE];                                                                       \
        copy_plane(values, input(warp, in, 0, 1), sizeof values);                                  \
        commit_##T(plane_of(warp, in->operands[0]), values, lanes);                                \
        return STEP_NEXT;                                                                          \
    }                                                                                              \
    HANDLER_PAIR(name, name(warp, in, lanes))

DEFINE_MOVE(move32, N)
DEFINE_MOVE(move64, W)

static Step run_predicate_logic(Warp *warp, const Instruction *in, Lanes lanes)
{
    Lanes a = *(const Lanes *)input(warp, in, 0, 1);
    Lanes b = *(const Lanes *)input(warp, in, 1, in->operand_count - 1U);
    switch (in->operation) {
    case OP_AND:
        return set_predicate(warp, in, lanes, a & b);
    case OP_OR:
        return set_predicate(warp, in, lanes, a | b);
    case OP_XOR:
        return set_predicate(warp, in, lanes, a ^ b);
    default:
        return set_predicate(warp, in, lanes, in->operation == OP_NOT ? ~a : a);
    }
}

typedef struct {
    uint8_t operation, input_count;
    uint8_t output, first_input, last_input; /* PlaneKind */
    uint32_t types, source_types, flags;
    HandlerPair handlers;
} Shortcut;

#define LIST_ARITHMETIC(name, operation, types, sources, flags, Out, In, Third, count, result)     \
    {operation, count, KIND_##Out, KIND_##In, KIND_##Third, types, sources, flags, BOTH(name)},
#define LIST_COMPARISON(name, sources, In, view)                                                   \
    {OP_SETP, 2, KIND_P, KIND_##In, KIND_##In, ANY, sources, 0, BOTH(name)},

static const Shortcut shortcuts[] = {
    {OP_MOV, 1, KIND_N, KIND_N, KIND_N, ANY, ANY, 0, BOTH(move32)},
    {OP_MOV, 1, KIND_W, KIND_W, KIND_W, ANY, ANY, 0, BOTH(move64)},
    {OP_SELP, 3, KIND_N, KIND_N, KIND_P, ANY, ANY, 0, BOTH(select32)},
    {OP_SELP, 3, KIND_W, KIND_W, KIND_P, ANY, ANY, 0, BOTH(select64)},
    ARITHMETIC(LIST_ARITHMETIC) DOUBLE_ARITHMETIC(LIST_ARITHMETIC) COMPARISONS(LIST_COMPARISON)};

static bool applies(const Shortcut *shortcut, const Instruction *in)
{
    return shortcut->operation == in->operation && shortcut->types >> in->type & 1 &&
           shortcut->source_types >> in->source_type & 1 &&
           shortcut->flags == (in->flags & ~FLAG_CONTRACTIBLE) &&
           in->operand_count == shortcut->input_count + 1 &&
           slot_kind(in->operands[0]) == shortcut->output &&
           slot_kind(in->operands[1]) == shortcut->first_input &&
           slot_kind(in->operands[shortcut->input_count]) == shortcut->last_input;
}

static Step run_directed(Warp *warp, const Instruction *in, Lanes lanes)
{
    const Shortcut *shortcut = in->details;
    set_host_rounding(in->rounding);
    Step step = best_handler(shortcut->handlers)(warp, in, lanes);
    set_host_rounding(ROUND_NEAREST);
    return step;
}

void choose_fastest_handler(Instruction *in)
{
    if (in->run != run_evaluator || in->output_count != 1 || in->type == TYPE_NONE)
        return;
    if (in->type == TYPE_PRED && in->operation != OP_SETP)
        in->run = run_predicate_logic;
    for (size_t i = 0; i < COUNT_OF(shortcuts) && in->run == run_evaluator; i++) {
        if (!applies(&shortcuts[i], in))
            continue;
        if (in->rounding == (in->flags & FLAG_INTEGRAL ? ROUND_ZERO : ROUND_NEAREST)) {
            in->run = best_handler(shortcuts[i].handlers);
        } else if (type_is_float(in->type) && in->operation <= OP_DIV) {
            in->run = run_directed;
            in->details = &shortcuts[i];
        }
    }
}
