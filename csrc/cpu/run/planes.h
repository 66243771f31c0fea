/* Helps to write loops over a whole warp that the compiler turns into vector code. */
#ifndef CUDA_EXT_CPU_RUN_PLANES_H
#define CUDA_EXT_CPU_RUN_PLANES_H

#include "cpu/run/state.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* HANDLER_PAIR(name, call) defines name_plain and, on x86-64, name_avx2, each of which returns
 * `call` with everything inlined; BOTH(name) lists them and best_handler chooses. */
#define DEFINE_HANDLER(name, call)                                                                 \
    static Step name(Warp *warp, const Instruction *in, Lanes lanes)                               \
    {                                                                                              \
        return call;                                                                               \
    }

#ifdef __x86_64__
#define FOR_AVX2 __attribute__((target("avx2,fma")))
#define HANDLER_PAIR(name, call)                                                                   \
    DEFINE_HANDLER(name##_plain, call)                                                             \
    FOR_AVX2 DEFINE_HANDLER(name##_avx2, call)
#define BOTH(name)                                                                                 \
    {                                                                                              \
        name##_plain, name##_avx2                                                                  \
    }
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define FOR_AVX2
#define HANDLER_PAIR(name, call) DEFINE_HANDLER(name##_plain, call)
#define BOTH(name)                                                                                 \
    {                                                                                              \
        name##_plain, NULL                                                                         \
    }
#define HAS_AVX2 false
#endif

typedef Handler *const HandlerPair[2];

static inline Handler *best_handler(HandlerPair pair)
{
    return pair[HAS_AVX2 ? 1 : 0];
}

/* Looking a lane's bit up vectorises on every target; shifting for it does not. */
#define FOUR_BITS(first) 1U << (first), 2U << (first), 4U << (first), 8U << (first)
#define LANE_BITS                                                                                  \
    {                                                                                              \
        FOUR_BITS(0), FOUR_BITS(4), FOUR_BITS(8), FOUR_BITS(12), FOUR_BITS(16), FOUR_BITS(20),     \
            FOUR_BITS(24), FOUR_BITS(28)                                                           \
    }

/* Left to itself the compiler copies in 16-byte pieces, which stalls the wider loads
 * that follow. */
ALWAYS_INLINE void copy_plane(void *target, const void *source, size_t size)
{
    typedef uint32_t Piece __attribute__((vector_size(32), aligned(4), may_alias));
#pragma GCC unroll 8
    for (size_t i = 0; i < size / sizeof(Piece); i++)
        ((Piece *)target)[i] = ((const Piece *)source)[i];
}

/* lane_bit_T[lane] is the lane's bit; commit_T stores the given lanes of a plane, and broadcast_T
 * gives them all one value. */
#define DEFINE_COMMIT(T)                                                                           \
    static const T lane_bit_##T[WARP_SIZE] = LANE_BITS;                                            \
    ALWAYS_INLINE void commit_##T(T *restrict plane, const T *restrict values, Lanes lanes)        \
    {                                                                                              \
        if (lanes == ALL_LANES) {                                                                  \
            copy_plane(plane, values, WARP_SIZE * sizeof(T));                                      \
            return;                                                                                \
        }                                                                                          \
        for (int lane = 0; lane < WARP_SIZE; lane++) {                                             \
            T keep = (lanes & lane_bit_##T[lane]) ? 0 : (T)-1;                                     \
            plane[lane] = (plane[lane] & keep) | (values[lane] & ~keep);                           \
        }                                                                                          \
    }                                                                                              \
    ALWAYS_INLINE void broadcast_##T(T *plane, T value, Lanes lanes)                               \
    {                                                                                              \
        T values[WARP_SIZE];                                                                       \
        for (int lane = 0; lane < WARP_SIZE; lane++)                                               \
            values[lane] = value;                                                                  \
        commit_##T(plane, values, lanes);                                                          \
    }

DEFINE_COMMIT(uint32_t)
DEFINE_COMMIT(uint64_t)

ALWAYS_INLINE void broadcast(const Warp *warp, Slot slot, Lanes lanes, uint64_t value)
{
    void *plane = plane_of(warp, slot);
    if (slot_kind(slot) == PLANE_NARROW)
        broadcast_uint32_t(plane, (uint32_t)value, lanes);
    else if (slot_kind(slot) == PLANE_WIDE)
        broadcast_uint64_t(plane, value, lanes);
    else
        *(Lanes *)plane = (*(Lanes *)plane & ~lanes) | (value & 1 ? lanes : 0);
}

#endif
