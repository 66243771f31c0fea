/* Rounding to the 16-bit floats, with no branches, so that loops over it can be vectorised. */
#ifndef CX_BASE_ROUNDING_H
#define CX_BASE_ROUNDING_H

#include <stdbool.h>

#include "base/float_bits.h"

enum { FLOAT_INFINITY = 0x7F800000, HALF_INFINITY = 0x7C00, BFLOAT16_INFINITY = 0x7F80 };

/* The compiler keeps the branch of a `?:` that has floating-point arithmetic in it. */
static inline uint32_t pick_bits(bool first, uint32_t one, uint32_t other)
{
    return other ^ ((one ^ other) & -(uint32_t)first);
}

static inline uint32_t shift_to_nearest_even(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

/* These take the bits of a float without its sign. */

static inline uint32_t bfloat16_magnitude(uint32_t magnitude)
{
    return magnitude > FLOAT_INFINITY ? magnitude >> 16 | 0x40
                                      : shift_to_nearest_even(magnitude, 16);
}

static inline uint32_t half_magnitude(uint32_t magnitude)
{
    uint32_t normal = shift_to_nearest_even(magnitude - ((127U - 15) << 23), 13);
    /* Beside 0.5, a float's last place is that of a subnormal half. */
    uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + 0.5F) - bits_of_float(0.5F);
    uint32_t bits = pick_bits(magnitude >= bits_of_float(0x1p-14F), normal, subnormal);
    return pick_bits(magnitude > FLOAT_INFINITY, HALF_INFINITY | 0x200 | (magnitude >> 13 & 0x3FF),
                     bits < HALF_INFINITY ? bits : HALF_INFINITY);
}

#endif
