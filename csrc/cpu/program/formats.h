/* The floating-point formats: f16, bf16, tf32, f32 and f64, all of which a double holds exactly. */
#ifndef CUDA_EXT_CPU_FORMATS_H
#define CUDA_EXT_CPU_FORMATS_H

#include "base/float_bits.h"
#include "cpu/program/instruction.h"

/* What a GPU makes when there is no NaN to pass on; below f64 it passes none on. */
#define DEFAULT_NAN_F64 UINT64_C(0xFFF8000000000000)
#define QUIET_BIT_F64 (UINT64_C(1) << 51)
#define NAN_F32 0x7FFFFFFFU
#define NAN_HALF 0x7FFFU

/* f16 for f16x2, and so on. */
static inline Type element_type(Type type)
{
    return type == TYPE_F16X2 || type == TYPE_BF16X2 ? type - 1 : type;
}

void set_host_rounding(Rounding rounding); /* any but ROUND_NEAREST_AWAY */
double decode_float(uint64_t bits, Type type);
/* A NaN keeps its payload only in f64. A tf32 comes laid out as an f32. */
uint64_t encode_float(double value, Type type, Rounding rounding);
uint64_t encode_integer(uint64_t magnitude, bool negative, Type type, Rounding rounding);
/* Zero of the same sign if the value is below the type's normal range. */
double flush_subnormal(double value, Type type);
/* The sum, rounded so that rounding it again to f32 or less is as if it were exact. */
double sum_for_rounding(double a, double b, Rounding rounding);
/* Rounds an exact result as the instruction says: its mode, .ftz, .sat and .relu. */
uint64_t round_result(double value, Type type, Rounding rounding, uint32_t flags);

#endif
