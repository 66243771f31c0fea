#include "cpu/decode/modifiers.h"

#include "cpu/decode/types.h"
#include "ptx/declaration.h"

static void drop(Decoder *d, unsigned index)
{
    d->modifier_count--;
    memmove(&d->modifiers[index], &d->modifiers[index + 1],
            (d->modifier_count - index) * sizeof(Span));
}

bool take(Decoder *d, const char *modifier)
{
    for (unsigned i = 0; i < d->modifier_count; i++) {
        if (span_is(d->modifiers[i], modifier)) {
            drop(d, i);
            return true;
        }
    }
    return false;
}

int take_one_of(Decoder *d, const char *names)
{
    for (unsigned i = 0; i < d->modifier_count; i++) {
        int position = span_position(d->modifiers[i], names);
        if (position >= 0) {
            drop(d, i);
            return position;
        }
    }
    return -1;
}

int require_one_of(Decoder *d, const char *names)
{
    int position = take_one_of(d, names);
    if (position >= 0)
        return position;
    refuse(d);
    return 0;
}

Type take_type(Decoder *d, uint32_t allowed)
{
    for (unsigned i = 0; i < d->modifier_count; i++) {
        Type type = type_named(d->modifiers[i]);
        if (!type)
            continue;
        if (!(allowed >> type & 1))
            break;
        drop(d, i);
        return type;
    }
    refuse(d);
    return (Type)__builtin_ctz(allowed);
}

uint32_t take_flags(Decoder *d, uint32_t allowed)
{
    static const char *const names[] = {
        "ftz",       "sat", "relu", "NaN",  "xorsign", "abs",   "approx", "full",
        "satfinite", "lo",  "hi",   "wide", "cc",      "clamp", "wrap",   "shiftamt"};
    uint32_t flags = 0;
    for (unsigned i = 0; i < COUNT_OF(names); i++)
        if (allowed >> i & 1 && take(d, names[i]))
            flags |= 1U << i;
    return flags;
}

Space take_space(Decoder *d)
{
    for (unsigned i = 0; i < d->modifier_count; i++) {
        Space space = space_of(ptx_space_named(d->modifiers[i]));
        if (space != SPACE_GENERIC) {
            drop(d, i);
            return space;
        }
    }
    return SPACE_GENERIC;
}

unsigned take_vector(Decoder *d)
{
    return 1U << (take_one_of(d, "v2 v4") + 1);
}

Type take_elements(Decoder *d, uint32_t allowed, unsigned *count)
{
    bool halves = take(d, "b128");
    *count = halves ? 2 : take_vector(d);
    return halves ? TYPE_B64 : take_type(d, allowed);
}

bool take_rounding(Decoder *d, Instruction *in)
{
    int rounding = take_one_of(d, "rn rz rm rp");
    if (rounding >= 0)
        in->rounding = (uint8_t)rounding;
    return rounding >= 0;
}

uint8_t take_ordering(Decoder *d, uint8_t implied)
{
    enum {
        VOLATILE = ORDER_STRONG | ORDER_VOLATILE,
        ACQUIRE = ORDER_STRONG | ORDER_ACQUIRES,
        RELEASE = ORDER_STRONG | ORDER_RELEASES,
        BOTH = ACQUIRE | RELEASE,
    };
    static const uint8_t semantics[] = {0, VOLATILE, ORDER_STRONG, ACQUIRE, RELEASE, BOTH, BOTH};
    take(d, "mmio");
    bool spans_blocks = take_one_of(d, "cta gpu sys") != 0;
    int named = take_one_of(d, "weak volatile relaxed acquire release acq_rel sc");
    uint8_t ordering = named < 0 ? implied : semantics[named];
    return ordering && spans_blocks ? ordering | ORDER_SPANS_BLOCKS : ordering;
}

void take_cache_hints(Decoder *d)
{
    while (d->modifier_count &&
           take_one_of(d, "nc ca cg cs lu cv wb wt L1::evict_normal L1::evict_unchanged "
                          "L1::evict_first L1::evict_last L1::no_allocate L2::evict_normal "
                          "L2::evict_first L2::evict_last L2::64B L2::128B L2::256B") >= 0)
        continue;
}
