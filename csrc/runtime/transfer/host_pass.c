#include "runtime/transfer/host_pass.h"

#include "runtime/transfer/numbers.h"

enum { CACHE_LINE = 64, RUN_BYTES = MAX_RUN_OF_NUMBERS * MAX_NUMBER_BYTES };

static const size_t PREFETCH_BYTES = 4096;

bool host_side_may_overflow(const HostSide *host)
{
    return host->conversion && conversion_may_overflow(host->conversion);
}

static size_t packed_size(const HostPass *pass)
{
    return pass->gathers ? pass->conversion->to.size : pass->conversion->from.size;
}

void host_pass_init(HostPass *pass, const HostSide *host, bool gathers)
{
    host_array_init(&pass->array, &host->layout, host->swap);
    pass->nbytes = pass->array.nbytes;
    pass->gathers = gathers;
    pass->only_checks = host->only_checks;
    pass->conversion = host->conversion;
    if (pass->conversion) {
        pass->nbytes = layout_count(&host->layout) * packed_size(pass);
        fegetenv(&pass->rounding);
    }
}

bool host_pass_is_plain(const HostPass *pass)
{
    return !pass->conversion && host_array_is_plain(&pass->array);
}

size_t host_pass_grain(const HostPass *pass)
{
    return host_array_grain(&pass->array);
}

size_t host_pass_cut(const HostPass *pass, size_t limit)
{
    return pass->array.swap ? limit - limit % pass->array.swap : limit;
}

/* The numbers [first, first + count), which lie at `packed`. */
static bool convert_run(const HostPass *pass, char *packed, size_t first, size_t count,
                        CacheUse use)
{
    _Alignas(CACHE_LINE) char gathered[RUN_BYTES], results[RUN_BYTES];
    const Conversion *conversion = pass->conversion;
    size_t from_size = conversion->from.size, to_size = conversion->to.size;
    const HostArray *array = &pass->array;
    bool in_place = host_array_is_plain(array);
    char *host = (char *)array->shape.source + first * (pass->gathers ? from_size : to_size);
    const char *source = !pass->gathers ? packed : in_place ? host : gathered;
    if (source == gathered)
        host_gather_part(gathered, array, first * from_size, (first + count) * from_size,
                         CACHE_AS_USUAL);
    else
        cache_prefetch((const char *)((uintptr_t)source + PREFETCH_BYTES), count * from_size);
    if (!convert_numbers(conversion, results, source, count))
        return false;
    if (use & CACHE_DEMOTE_SOURCE)
        cache_demote(source, count * from_size);
    if (pass->only_checks)
        return true;
    if (pass->gathers || in_place)
        uncached_copy(pass->gathers ? packed : host, results, count * to_size,
                      use & ~CACHE_DEMOTE_SOURCE);
    else
        host_scatter_part(array, results, first * to_size, (first + count) * to_size,
                          CACHE_AS_USUAL);
    return true;
}

static bool convert_part(const HostPass *pass, char *part, size_t begin, size_t end, CacheUse use)
{
    size_t size = packed_size(pass), to_size = pass->conversion->to.size;
    size_t first = begin / size, last = end / size;
    /* A short first run lets the others store whole lines. */
    uintptr_t target = pass->gathers ? (uintptr_t)part : pass->array.shape.source + first * to_size;
    size_t limit = MAX_RUN_OF_NUMBERS - target % CACHE_LINE / to_size;
    bool converted = true;
    fenv_t own;
    fegetenv(&own);
    fesetenv(&pass->rounding);
    for (size_t count; converted && first < last; first += count, limit = MAX_RUN_OF_NUMBERS) {
        count = last - first < limit ? last - first : limit;
        converted = convert_run(pass, part + (first * size - begin), first, count, use);
    }
    fesetenv(&own);
    uncached_copy_finish();
    return converted;
}

bool host_pass_run(const HostPass *pass, char *part, size_t begin, size_t end, CacheUse use)
{
    if (pass->conversion)
        return convert_part(pass, part, begin, end, use);
    if (pass->gathers)
        host_gather_part(part, &pass->array, begin, end, use);
    else
        host_scatter_part(&pass->array, part, begin, end, use);
    return true;
}
