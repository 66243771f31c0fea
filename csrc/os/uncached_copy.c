#include "os/uncached_copy.h"

#include <stdint.h>
#include <string.h>

enum { LINE = 64 };

static inline void prefetch_line(const char *memory, size_t ahead)
{
    __builtin_prefetch((const void *)((uintptr_t)memory + ahead), 0, 2);
}

void cache_prefetch(const char *memory, size_t nbytes)
{
    for (size_t i = 0; i < nbytes; i += LINE)
        prefetch_line(memory, i);
}

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#include "os/lock.h"

/* The processor's own prefetching stops at each page. */
static const size_t PREFETCH_BYTES = 4096;

static bool has_cldemote;

/* In a virtual machine this question takes microseconds. */
static void ask_for_cldemote(void)
{
    unsigned a, b, c, d;
    has_cldemote = __builtin_cpu_supports("avx512f") && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
                   c & bit_CLDEMOTE;
}

bool cache_can_demote(void)
{
    static Once once = ONCE_INIT;
    run_once(&once, ask_for_cldemote);
    return has_cldemote;
}

__attribute__((target("cldemote"))) void cache_demote(const char *memory, size_t nbytes)
{
    for (size_t i = 0; i < nbytes; i += LINE)
        _cldemote((void *)(memory + i));
}

__attribute__((target("avx512f,cldemote"))) static void
copy_lines_avx512(char *target, const char *source, size_t nbytes, CacheUse use)
{
    for (size_t i = 0; i < nbytes; i += LINE) {
        prefetch_line(source + i, PREFETCH_BYTES);
        if (use & CACHE_BYPASS) {
            _mm512_stream_si512((void *)(target + i), _mm512_loadu_si512(source + i));
        } else {
            prefetch_line(target + i, PREFETCH_BYTES);
            _mm512_store_si512(target + i, _mm512_loadu_si512(source + i));
        }
        if (use != CACHE_BYPASS)
            _cldemote((void *)((use == CACHE_DEMOTE_TARGET ? target : source) + i));
    }
}

static void copy_lines_sse2(char *target, const char *source, size_t nbytes)
{
    for (size_t i = 0; i < nbytes; i += LINE) {
        prefetch_line(source + i, PREFETCH_BYTES);
#pragma GCC unroll 4
        for (size_t k = 0; k < LINE; k += sizeof(__m128i))
            _mm_stream_si128((void *)(target + i + k),
                             _mm_loadu_si128((const void *)(source + i + k)));
    }
}

void uncached_copy(char *target, const char *source, size_t nbytes, CacheUse use)
{
    size_t head = -(uintptr_t)target % LINE;
    if (use == CACHE_AS_USUAL || nbytes < head + LINE) {
        memcpy(target, source, nbytes);
        return;
    }
    size_t lines = (nbytes - head) / LINE * LINE;
    memcpy(target, source, head);
    if (__builtin_cpu_supports("avx512f"))
        copy_lines_avx512(target + head, source + head, lines, use);
    else
        copy_lines_sse2(target + head, source + head, lines);
    memcpy(target + head + lines, source + head + lines, nbytes - head - lines);
}

void uncached_copy_finish(void)
{
    _mm_sfence();
}

#else

bool cache_can_demote(void)
{
    return false;
}

void cache_demote(const char *memory, size_t nbytes)
{
    (void)memory;
    (void)nbytes;
}

void uncached_copy(char *target, const char *source, size_t nbytes, CacheUse use)
{
    (void)use;
    memcpy(target, source, nbytes);
}

void uncached_copy_finish(void)
{
}

#endif
