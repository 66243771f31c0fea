/* Numbers are widened to 64-bit integers or to doubles, checked, and narrowed again. That takes a
 * few loops for each format, and not one for each pair. No loop has an exit, so all are vectorised.
 */
#include "runtime/transfer/numbers.h"

#include <float.h>
#include <math.h>

#include "base/rounding.h"

#define SPECIALISED static inline __attribute__((always_inline))

enum { WIDE = 8, FLOAT_QUIET_NAN = 0x7FC00000 };

static const uint64_t DOUBLE_INFINITY = 0x7FF0000000000000, DOUBLE_QUIET_NAN = 0x7FF8000000000000;

typedef uint8_t __attribute__((may_alias)) Any8;
typedef uint16_t __attribute__((aligned(1), may_alias)) Any16;
typedef uint32_t __attribute__((aligned(1), may_alias)) Any32;
typedef uint64_t __attribute__((aligned(1), may_alias)) Any64;

static bool is_integer(NumberFormat format)
{
    return format.kind <= NUMBER_UNSIGNED;
}

static NumberFormat part_of(NumberFormat format)
{
    return format.kind == NUMBER_COMPLEX ? (NumberFormat){NUMBER_FLOAT, format.size / 2} : format;
}

/* Of an integer format, as far as int64_t goes. */
static int64_t highest_integer(NumberFormat format)
{
    if (format.size == WIDE)
        return INT64_MAX;
    return ((int64_t)1 << (8 * format.size - (format.kind == NUMBER_SIGNED))) - 1;
}

/* The least magnitude that it cannot hold; for a float, that rounds to infinity. */
static double limit_of(NumberFormat format)
{
    if (format.kind == NUMBER_BOOL)
        return 2;
    if (is_integer(format))
        return ldexp(1, 8 * (int)format.size - (format.kind == NUMBER_SIGNED));
    if (format.kind == NUMBER_BFLOAT16)
        return 0x1.ffp127;
    return format.size == 2 ? 65520 : format.size == 4 ? 0x1.ffffffp127 : INFINITY;
}

bool conversion_may_overflow(const Conversion *conversion)
{
    NumberFormat from = part_of(conversion->from), to = part_of(conversion->to);
    return !conversion->like_astype && (limit_of(from) > limit_of(to) ||
                                        (from.kind == NUMBER_SIGNED && to.kind == NUMBER_UNSIGNED));
}

/* Integers */

#define CONVERT_EACH(To, From, cast)                                                               \
    for (size_t i = 0; i < count; i++)                                                             \
    ((To *)target)[i] = (To)cast((const From *)source)[i]

SPECIALISED void widen_integers(NumberFormat from, void *restrict target, const void *source,
                                size_t count)
{
    bool is_signed = from.kind == NUMBER_SIGNED;
    if (from.kind == NUMBER_BOOL)
        CONVERT_EACH(Any64, Any8, !!);
    else if (from.size == 1 && is_signed)
        CONVERT_EACH(Any64, Any8, (int8_t));
    else if (from.size == 1)
        CONVERT_EACH(Any64, Any8, (uint8_t));
    else if (from.size == 2 && is_signed)
        CONVERT_EACH(Any64, Any16, (int16_t));
    else if (from.size == 2)
        CONVERT_EACH(Any64, Any16, (uint16_t));
    else if (is_signed)
        CONVERT_EACH(Any64, Any32, (int32_t));
    else
        CONVERT_EACH(Any64, Any32, (uint32_t));
}

SPECIALISED void narrow_integers(NumberFormat to, void *restrict target, const void *source,
                                 size_t count)
{
    if (to.kind == NUMBER_BOOL)
        CONVERT_EACH(Any8, Any64, !!);
    else if (to.size == 1)
        CONVERT_EACH(Any8, Any64, (uint8_t));
    else if (to.size == 2)
        CONVERT_EACH(Any16, Any64, (uint16_t));
    else if (to.size == 4)
        CONVERT_EACH(Any32, Any64, (uint32_t));
    else
        memcpy(target, source, count * WIDE);
}

/* Whether all lie in [-half, half), or for 0 in [0, highest]. Both ranges are a power of two long.
 */
SPECIALISED bool integers_fit(const Any64 *values, size_t count, uint64_t half, uint64_t highest)
{
    uint64_t all = 0;
    for (size_t i = 0; i < count; i++)
        all |= values[i] + half;
    return all <= half + highest;
}

/* Drops so many low bits, and rounds to odd, so that a second rounding gives what one would. */
SPECIALISED uint64_t odd_above(uint64_t bits, int dropped)
{
    uint64_t low = (1ULL << dropped) - 1;
    return (bits | ((bits & low) + low)) & ~low;
}

/* Rounds to odd those that a double cannot hold. */
SPECIALISED uint64_t odd_integer(uint64_t value, bool is_signed)
{
    bool is_exact =
        (value + (is_signed ? 1ULL << DBL_MANT_DIG : 0)) >> (DBL_MANT_DIG + is_signed) == 0;
    return is_exact ? value : odd_above(value, 64 - DBL_MANT_DIG);
}

SPECIALISED void integers_to_doubles(NumberFormat from, NumberFormat to, Any64 *restrict target,
                                     const Any64 *source, size_t count)
{
    bool is_signed = from.kind == NUMBER_SIGNED, rounds_again = to.size < WIDE;
    /* Up to 51 bits fit in the last places of this double, which takes no conversion at all. */
    const double biased = 0x1.8p52;
    const uint64_t half = is_signed ? 1ULL << 51 : 0;
    if (from.size < WIDE || integers_fit(source, count, half, (1ULL << 51) - 1))
        for (size_t i = 0; i < count; i++)
            target[i] = bits_of_double(double_of_bits(bits_of_double(biased) + source[i]) - biased);
    else if (is_signed)
        for (size_t i = 0; i < count; i++)
            target[i] = bits_of_double(
                (double)(int64_t)(rounds_again ? odd_integer(source[i], true) : source[i]));
    else
        for (size_t i = 0; i < count; i++)
            target[i] =
                bits_of_double((double)(rounds_again ? odd_integer(source[i], false) : source[i]));
}

/* Floats */

SPECIALISED uint32_t float_bits_of_half(uint32_t half)
{
    uint32_t magnitude = half & INT16_MAX;
    uint32_t normal = (magnitude << 13) + ((magnitude >= HALF_INFINITY ? 224U : 112U) << 23);
    uint32_t subnormal = bits_of_float((float)(int32_t)magnitude * 0x1p-24F);
    return pick_bits(magnitude < 0x400, subnormal, normal) | (half & 0x8000) << 16;
}

SPECIALISED bool widen_as(NumberFormat from, Any64 *restrict target, const void *source,
                          size_t count)
{
    uint32_t any_signalling = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = from.size == 4 ? ((const Any32 *)source)[i]
                        : from.kind == NUMBER_BFLOAT16
                            ? (uint32_t)((const Any16 *)source)[i] << 16
                            : float_bits_of_half(((const Any16 *)source)[i]);
        any_signalling |=
            (bits & INT32_MAX) - (FLOAT_INFINITY + 1) < FLOAT_QUIET_NAN - (FLOAT_INFINITY + 1);
        target[i] = bits_of_double(float_of_bits(bits));
    }
    return !any_signalling;
}

SPECIALISED bool widen_floats(NumberFormat from, Any64 *target, const void *source, size_t count)
{
    if (from.size == 4)
        return widen_as((NumberFormat){NUMBER_FLOAT, 4}, target, source, count);
    return from.kind == NUMBER_BFLOAT16
               ? widen_as((NumberFormat){NUMBER_BFLOAT16, 2}, target, source, count)
               : widen_as((NumberFormat){NUMBER_FLOAT, 2}, target, source, count);
}

/* These say whether none but infinity has a magnitude whose bits lie in [first, end). Each factor
 * has its sign bit set if its condition holds. */

SPECIALISED bool floats_avoid(const Any32 *values, size_t count, uint32_t first, uint32_t end)
{
    uint32_t any = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t magnitude = values[i] & INT32_MAX;
        any |= ~(magnitude - first) & (magnitude - end) & -(magnitude ^ FLOAT_INFINITY);
    }
    return any >> 31 == 0;
}

SPECIALISED bool doubles_avoid(const Any64 *values, size_t count, uint64_t first, uint64_t end)
{
    uint64_t any = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t magnitude = values[i] & INT64_MAX;
        any |= ~(magnitude - first) & (magnitude - end) & -(magnitude ^ DOUBLE_INFINITY);
    }
    return any >> 63 == 0;
}

SPECIALISED void narrow_floats_as(bool is_half, Any16 *restrict target, const Any32 *source,
                                  size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t magnitude = source[i] & INT32_MAX;
        magnitude = is_half ? half_magnitude(magnitude) : bfloat16_magnitude(magnitude);
        target[i] = (uint16_t)(magnitude | (source[i] >> 16 & 0x8000));
    }
}

SPECIALISED void narrow_floats(NumberFormat to, void *target, const Any32 *source, size_t count)
{
    if (to.kind == NUMBER_BFLOAT16)
        narrow_floats_as(false, target, source, count);
    else
        narrow_floats_as(true, target, source, count);
}

/* To 16 bits they pass through `spare`. */
SPECIALISED void narrow_doubles(NumberFormat to, void *restrict target, const Any64 *source,
                                size_t count, Any32 *restrict spare)
{
    if (to.size == WIDE) {
        memcpy(target, source, count * WIDE);
    } else if (to.size == 4) {
        for (size_t i = 0; i < count; i++)
            ((Any32 *)target)[i] = bits_of_float((float)double_of_bits(source[i]));
    } else {
        /* To odd, with 14 bits: a float holds those exactly unless the result will be zero. */
        for (size_t i = 0; i < count; i++)
            spare[i] = bits_of_float((float)double_of_bits(odd_above(source[i], 39)));
        narrow_floats(to, target, spare, count);
    }
}

/* False if one is beyond int64_t. To bool, all that matters is which are zero. */
SPECIALISED bool doubles_to_integers(NumberFormat to, Any64 *restrict target, const Any64 *source,
                                     size_t count)
{
    if (to.kind == NUMBER_BOOL) {
        for (size_t i = 0; i < count; i++)
            target[i] = source[i] & INT64_MAX;
        return doubles_avoid(source, count, DOUBLE_INFINITY, DOUBLE_QUIET_NAN);
    }
    uint64_t any_too_large = 0;
    for (size_t i = 0; i < count; i++)
        any_too_large |= ~((source[i] & INT64_MAX) - bits_of_double(0x1p63));
    if (any_too_large >> 63)
        return false;
    for (size_t i = 0; i < count; i++)
        target[i] = (uint64_t)(int64_t)double_of_bits(source[i]);
    return true;
}

/* Any to any */

typedef struct {
    const Any64 *values;
    size_t count;
    Any64 *spare; /* one of the two halves of `room`, which does not hold the values */
    _Alignas(64) uint64_t room[2][2 * MAX_RUN_OF_NUMBERS];
} Run;

/* After a step that has written its results to the spare room. */
SPECIALISED void take_results(Run *run)
{
    run->values = run->spare;
    run->spare = run->room[run->spare == run->room[0]];
}

SPECIALISED bool store_integers(const Conversion *conversion, Run *run, char *target)
{
    NumberFormat from = conversion->from, to = conversion->to;
    if (!is_integer(from)) {
        if (!doubles_to_integers(to, run->spare, run->values, run->count))
            return false;
        take_results(run);
    }
    bool takes_any = to.kind == NUMBER_BOOL || (conversion->like_astype && is_integer(from));
    uint64_t highest = (uint64_t)highest_integer(to);
    bool takes_negative = to.kind == NUMBER_SIGNED && from.kind != NUMBER_UNSIGNED;
    narrow_integers(to, target, run->values, run->count);
    return takes_any ||
           integers_fit(run->values, run->count, takes_negative ? highest + 1 : 0, highest);
}

SPECIALISED bool store_reals(const Conversion *conversion, Run *run, char *target)
{
    NumberFormat from = conversion->from, to = part_of(conversion->to);
    if (is_integer(from)) {
        integers_to_doubles(from, to, run->spare, run->values, run->count);
        take_results(run);
    }
    if ((from.size >= WIDE || to.size < 4) &&
        !doubles_avoid(run->values, run->count, bits_of_double(limit_of(to)), DOUBLE_QUIET_NAN))
        return false;
    if (conversion->to.kind == NUMBER_COMPLEX && from.kind != NUMBER_COMPLEX) {
        Any64 *restrict pairs = run->spare;
        const Any64 *values = run->values;
        for (size_t i = 0, count = run->count; i < count; i++) {
            pairs[2 * i] = values[i];
            pairs[2 * i + 1] = 0;
        }
        run->count *= 2;
        take_results(run);
    }
    narrow_doubles(to, target, run->values, run->count, (Any32 *)run->spare);
    return true;
}

/* Floats reach 16 bits in half the time if they are not widened first. */
SPECIALISED bool halve_floats(const Conversion *conversion, char *target, const Any32 *source,
                              size_t count)
{
    NumberFormat to = conversion->to;
    /* The package that registers bfloat16 has NaNs of its own. */
    bool takes_nan = !conversion->like_astype || to.kind != NUMBER_BFLOAT16;
    narrow_floats(to, target, source, count);
    return floats_avoid(source, count, bits_of_float((float)limit_of(to)),
                        takes_nan ? FLOAT_QUIET_NAN : 1U << 31);
}

SPECIALISED bool convert(const Conversion *conversion, char *target, const char *source,
                         size_t count)
{
    NumberFormat from = part_of(conversion->from);
    if (from.kind == NUMBER_FLOAT && from.size == 4 && conversion->to.size == 2 &&
        !is_integer(conversion->to))
        return halve_floats(conversion, target, (const Any32 *)source, count);
    Run run;
    run.values = (const Any64 *)source;
    run.count = conversion->from.kind == NUMBER_COMPLEX ? 2 * count : count;
    run.spare = run.room[0];
    if (from.size < WIDE) {
        if (is_integer(from))
            widen_integers(from, run.spare, source, run.count);
        else if (!widen_floats(from, run.spare, source, run.count))
            return false;
        take_results(&run);
    }
    return is_integer(conversion->to) ? store_integers(conversion, &run, target)
                                      : store_reals(conversion, &run, target);
}

#ifdef __x86_64__
__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl"))) static bool
convert_avx512(const Conversion *conversion, char *target, const char *source, size_t count)
{
    return convert(conversion, target, source, count);
}

__attribute__((target("avx2"))) static bool convert_avx2(const Conversion *conversion, char *target,
                                                         const char *source, size_t count)
{
    return convert(conversion, target, source, count);
}
#endif

bool convert_numbers(const Conversion *conversion, char *target, const char *source, size_t count)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return convert_avx512(conversion, target, source, count);
    if (__builtin_cpu_supports("avx2"))
        return convert_avx2(conversion, target, source, count);
#endif
    return convert(conversion, target, source, count);
}
