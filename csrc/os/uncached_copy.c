#include "os/uncached_copy.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>

enum { LINE = 64 };

/* The processor's own prefetching stops at each page. */
static const size_t PREFETCH_BYTES = 4096;

static inline void prefetch_ahead(const char *source)
{
    __builtin_prefetch((const void *)((uintptr_t)source + PREFETCH_BYTES), 0, 2);
}

__attribute__((target("avx512f"))) static void copy_lines_avx512(char *target, const char *source,
                                                                 size_t nbytes)
{
    for (size_t i = 0; i < nbytes; i += LINE) {
        prefetch_ahead(source + i);
        _mm512_stream_si512((void *)(target + i), _mm512_loadu_si512(source + i));
    }
}

static void copy_lines_sse2(char *target, const char *source, size_t nbytes)
{
    for (size_t i = 0; i < nbytes; i += LINE) {
        prefetch_ahead(source + i);
#pragma GCC unroll 4
        for (size_t k = 0; k < LINE; k += sizeof(__m128i))
            _mm_stream_si128((void *)(target + i + k),
                             _mm_loadu_si128((const void *)(source + i + k)));
    }
}

void uncached_copy(char *target, const char *source, size_t nbytes)
{
    size_t head = -(uintptr_t)target % LINE;
    if (nbytes < head + LINE) {
        memcpy(target, source, nbytes);
        return;
    }
    size_t lines = (nbytes - head) / LINE * LINE;
    memcpy(target, source, head);
    if (__builtin_cpu_supports("avx512f"))
        copy_lines_avx512(target + head, source + head, lines);
    else
        copy_lines_sse2(target + head, source + head, lines);
    memcpy(target + head + lines, source + head + lines, nbytes - head - lines);
}

void uncached_copy_finish(void)
{
    _mm_sfence();
}

#else

void uncached_copy(char *target, const char *source, size_t nbytes)
{
    memcpy(target, source, nbytes);
}

void uncached_copy_finish(void)
{
}

#endif
