/* Hands out the modifiers of the instruction being read. */
#include "cpu/ptx/decode.h"

static void drop(Parser *p, unsigned index)
{
    p->modifier_count--;
    memmove(&p->modifiers[index], &p->modifiers[index + 1],
            (p->modifier_count - index) * sizeof(Span));
}

void refuse(Parser *p)
{
    p->refused = true;
}

bool take(Parser *p, const char *modifier)
{
    for (unsigned i = 0; i < p->modifier_count; i++) {
        if (span_is(p->modifiers[i], modifier)) {
            drop(p, i);
            return true;
        }
    }
    return false;
}

int take_one_of(Parser *p, const char *names)
{
    for (unsigned i = 0; i < p->modifier_count; i++) {
        Span modifier = p->modifiers[i];
        int position = 0;
        for (const char *name = names; *name; position++) {
            const char *end = name;
            while (*end && *end != ' ')
                end++;
            if ((size_t)(end - name) == modifier.length &&
                memcmp(name, modifier.start, modifier.length) == 0) {
                drop(p, i);
                return position;
            }
            name = end + (*end == ' ');
        }
    }
    return -1;
}

int require_one_of(Parser *p, const char *names)
{
    int position = take_one_of(p, names);
    if (position >= 0)
        return position;
    refuse(p);
    return 0;
}

Type take_type(Parser *p, uint32_t allowed)
{
    for (unsigned i = 0; i < p->modifier_count; i++) {
        Type type = type_named(p->modifiers[i]);
        if (!type)
            continue;
        if (!(allowed >> type & 1))
            break;
        drop(p, i);
        return type;
    }
    refuse(p);
    return (Type)__builtin_ctz(allowed);
}

uint32_t take_flags(Parser *p, uint32_t allowed)
{
    static const char *const names[] = {
        "ftz",       "sat", "relu", "NaN",  "xorsign", "abs",   "approx", "full",
        "satfinite", "lo",  "hi",   "wide", "cc",      "clamp", "wrap",   "shiftamt"};
    uint32_t flags = 0;
    for (unsigned i = 0; i < COUNT_OF(names); i++)
        if (allowed >> i & 1 && take(p, names[i]))
            flags |= 1U << i;
    return flags;
}

Space take_space(Parser *p)
{
    for (unsigned i = 0; i < p->modifier_count; i++) {
        Space space = space_named(p->modifiers[i]);
        if (space != SPACE_GENERIC) {
            drop(p, i);
            return space;
        }
    }
    return SPACE_GENERIC;
}

unsigned take_vector(Parser *p)
{
    return 1U << (take_one_of(p, "v2 v4") + 1);
}

Type take_elements(Parser *p, uint32_t allowed, unsigned *count)
{
    bool halves = take(p, "b128");
    *count = halves ? 2 : take_vector(p);
    return halves ? TYPE_B64 : take_type(p, allowed);
}

bool take_rounding(Parser *p, Instruction *in)
{
    int rounding = take_one_of(p, "rn rz rm rp");
    if (rounding >= 0)
        in->rounding = (uint8_t)rounding;
    return rounding >= 0;
}

bool take_ordering(Parser *p)
{
    take(p, "mmio");
    take_one_of(p, "cta gpu sys");
    return take_one_of(p, "weak volatile relaxed acquire release acq_rel sc") > 0;
}

void take_cache_hints(Parser *p)
{
    while (p->modifier_count &&
           take_one_of(p, "nc ca cg cs lu cv wb wt L1::evict_normal L1::evict_unchanged "
                          "L1::evict_first L1::evict_last L1::no_allocate L2::evict_normal "
                          "L2::evict_first L2::evict_last L2::64B L2::128B L2::256B") >= 0)
        continue;
}
