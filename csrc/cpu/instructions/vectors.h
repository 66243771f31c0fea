/* Helps to write loops over a whole warp that the compiler turns into vector code. */
#ifndef CUDA_EXT_CPU_VECTORS_H
#define CUDA_EXT_CPU_VECTORS_H

#include "cpu/run/warp.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* HANDLER_PAIR(name, call) defines name_plain and, on x86-64, name_avx2, each of which returns
 * `call` with everything inlined; BOTH(name) lists them and best_handler chooses. */
#define DEFINE_HANDLER(name, call)                                                                 \
    static Step name(Warp *warp, const Instruction *in, Lanes lanes)                               \
    {                                                                                              \
        return call;                                                                               \
    }

#ifdef __x86_64__
#define HANDLER_PAIR(name, call)                                                                   \
    DEFINE_HANDLER(name##_plain, call)                                                             \
    __attribute__((target("avx2,fma"))) DEFINE_HANDLER(name##_avx2, call)
#define BOTH(name)                                                                                 \
    {                                                                                              \
        name##_plain, name##_avx2                                                                  \
    }
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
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

/* lane_bit_T[lane] is the lane's bit; commit_T stores the given lanes of a plane. */
#define DEFINE_COMMIT(T)                                                                           \
    static const T lane_bit_##T[WARP_SIZE] = LANE_BITS;                                            \
    ALWAYS_INLINE void commit_##T(T *restrict plane, const T *restrict values, Lanes lanes)        \
    {                                                                                              \
        if (lanes == ALL_LANES) {                                                                  \
            for (int lane = 0; lane < WARP_SIZE; lane++)                                           \
                plane[lane] = values[lane];                                                        \
            return;                                                                                \
        }                                                                                          \
        for (int lane = 0; lane < WARP_SIZE; lane++) {                                             \
            T keep = (lanes & lane_bit_##T[lane]) ? 0 : (T)-1;                                     \
            plane[lane] = (plane[lane] & keep) | (values[lane] & ~keep);                           \
        }                                                                                          \
    }

DEFINE_COMMIT(uint32_t)
DEFINE_COMMIT(uint64_t)

#endif
