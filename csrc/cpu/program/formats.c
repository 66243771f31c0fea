#include "cpu/program/formats.h"

#include <fenv.h>
#include <math.h>

typedef struct {
    int fraction_bits, exponent_bits;
} Format;

static Format format_of(Type type)
{
    switch (type) {
    case TYPE_F16:
        return (Format){10, 5};
    case TYPE_BF16:
        return (Format){7, 8};
    case TYPE_TF32:
        return (Format){10, 8};
    case TYPE_F32:
        return (Format){23, 8};
    default:
        return (Format){52, 11};
    }
}

static int least_normal_exponent(Format format)
{
    return 2 - (1 << (format.exponent_bits - 1));
}

static double power_of_two(int exponent)
{
    return double_of_bits((uint64_t)(1023 + exponent) << 52);
}

void set_host_rounding(Rounding rounding)
{
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    fesetround(modes[rounding]);
}

double decode_float(uint64_t bits, Type type)
{
    if (type == TYPE_F64)
        return double_of_bits(bits);
    if (type == TYPE_BF16)
        return float_of_bits((uint32_t)bits << 16);
    if (type != TYPE_F16)
        return float_of_bits((uint32_t)bits & (type == TYPE_TF32 ? ~0x1FFFU : ~0U));
    int exponent = (int)(bits >> 10 & 31);
    uint64_t fraction = bits & 1023;
    double magnitude =
        (double)(exponent ? fraction + 1024 : fraction * 2) * power_of_two(exponent - 25);
    if (exponent == 31)
        magnitude = double_of_bits(UINT64_C(0x7FF) << 52 | fraction << 42);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static bool rounds_up(uint64_t kept, uint64_t dropped, bool negative, Rounding rounding)
{
    const uint64_t half = UINT64_C(1) << 63;
    switch (rounding) {
    case ROUND_NEAREST:
        return dropped > half || (dropped == half && kept & 1);
    case ROUND_NEAREST_AWAY:
        return dropped >= half;
    case ROUND_ZERO:
        return false;
    default:
        return dropped && negative == (rounding == ROUND_DOWN);
    }
}

/* Rounds significand * 2^exponent. */
static uint64_t encode(bool negative, uint64_t significand, int exponent, Type type,
                       Rounding rounding)
{
    Format format = format_of(type);
    uint64_t infinity = ((UINT64_C(1) << format.exponent_bits) - 1) << format.fraction_bits;
    uint64_t bits = 0;
    if (significand) {
        int zeros = __builtin_clzll(significand);
        int above_least = exponent + 63 - zeros - least_normal_exponent(format);
        int shift = 63 - format.fraction_bits + (above_least < 0 ? -above_least : 0);
        significand <<= zeros;
        uint64_t kept = shift < 64 ? significand >> shift : 0;
        uint64_t dropped = shift <= 64 ? significand << (64 - shift) : 1;
        /* The leading bit, and any carry out of the fraction, add into the exponent. */
        bits = ((uint64_t)(above_least < 0 ? 0 : above_least) << format.fraction_bits) + kept +
               rounds_up(kept, dropped, negative, rounding);
        if (bits >= infinity)
            bits = infinity - !rounds_up(1, UINT64_MAX, negative, rounding);
    }
    bits |= (uint64_t)negative << (format.fraction_bits + format.exponent_bits);
    return type == TYPE_TF32 ? bits << 13 : bits;
}

uint64_t encode_float(double value, Type type, Rounding rounding)
{
    uint64_t bits = bits_of_double(value);
    if (type == TYPE_F64)
        return bits;
    if (isnan(value))
        return type_bits(type) == 16 ? NAN_HALF : NAN_F32;
    if (type == TYPE_F32 && rounding == ROUND_NEAREST)
        return bits_of_float((float)value);
    int exponent = (int)(bits >> 52 & 0x7FF);
    uint64_t significand = low_bits(bits, 52) | (uint64_t)(exponent != 0) << 52;
    return encode(bits >> 63, significand, (exponent ? exponent : 1) - 1075, type,
                  isinf(value) ? ROUND_NEAREST : rounding);
}

uint64_t encode_integer(uint64_t magnitude, bool negative, Type type, Rounding rounding)
{
    return encode(negative, magnitude, 0, type, rounding);
}

double flush_subnormal(double value, Type type)
{
    bool tiny = fabs(value) < power_of_two(least_normal_exponent(format_of(type)));
    return tiny ? copysign(0, value) : value;
}

double sum_for_rounding(double a, double b, Rounding rounding)
{
    double sum = a + b;
    if (sum == 0)
        return rounding == ROUND_DOWN ? -(-a - b) : sum;
    double from_b = sum - a, error = (a - (sum - from_b)) + (b - from_b);
    if (!isfinite(sum) || error == 0)
        return sum;
    /* Truncate, then keep the lowest bit set to stand for what was lost. */
    return double_of_bits((bits_of_double(sum) - ((error < 0) != (sum < 0))) | 1);
}

uint64_t round_result(double value, Type type, Rounding rounding, uint32_t flags)
{
    if (flags & FLAG_SAT)
        value = value > 0 ? fmin(value, 1) : 0;
    if (flags & FLAG_RELU && value <= 0)
        value = 0;
    /* A result is tiny if it is below the normal range once rounded to full precision. */
    if (flags & FLAG_FTZ && flush_subnormal(value, type) == 0) {
        double rounded = decode_float(encode_float(value * 4, type, rounding), type) / 4;
        value = flush_subnormal(rounded, type);
    }
    uint64_t bits = encode_float(value, type, rounding);
    if (flags & FLAG_SATFINITE && isinf(decode_float(bits, type)))
        bits -= type == TYPE_TF32 ? 1 << 13 : 1;
    return bits;
}
