#include "cpu/checks/clock.h"

#include <stdlib.h>

#include "cpu/checks/budget.h"

/* A Patricia trie. A leaf is one group. A branch parts its groups by `bit`, and they all have the
 * bits of `key` above that. */
struct Clock {
    atomic_uint references;
    uint64_t key, bit; /* `bit` is 0 in a leaf */
};

typedef struct {
    Clock node;
    uint32_t times[CLOCK_GROUP];
} Leaf;

typedef struct {
    Clock node;
    Clock *sides[2];
} Branch;

/* Threads would contend for the budget if each node were charged at once. */
static void charge(int64_t bytes)
{
    enum { STEP = 16 << 10 };
    static _Thread_local int64_t owed;
    owed += bytes;
    if (owed >= STEP)
        budget_charge((uint64_t)owed);
    else if (owed <= -STEP)
        budget_refund((uint64_t)-owed);
    else
        return;
    owed = 0;
}

static Clock *retain(Clock *clock)
{
    if (clock)
        atomic_fetch_add_explicit(&clock->references, 1, memory_order_relaxed);
    return clock;
}

static size_t size_of(uint64_t bit)
{
    return bit ? sizeof(Branch) : sizeof(Leaf);
}

void clock_release(Clock *clock)
{
    if (!clock || atomic_fetch_sub_explicit(&clock->references, 1, memory_order_acq_rel) > 1)
        return;
    for (int side = 0; clock->bit && side < 2; side++)
        clock_release(((Branch *)clock)->sides[side]);
    charge(-(int64_t)size_of(clock->bit));
    free(clock);
}

static void *new_node(uint64_t key, uint64_t bit)
{
    Clock *node = budget_check(malloc(size_of(bit)));
    if (!node)
        return NULL;
    charge((int64_t)size_of(bit));
    atomic_init(&node->references, 1);
    node->key = key;
    node->bit = bit;
    return node;
}

static Clock *new_leaf(uint64_t group, const uint32_t times[CLOCK_GROUP])
{
    Leaf *leaf = new_node(group, 0);
    if (leaf)
        memcpy(leaf->times, times, sizeof leaf->times);
    return (Clock *)leaf;
}

/* Takes over the sides. */
static Clock *new_branch(uint64_t key, uint64_t bit, Clock *low, Clock *high)
{
    Branch *branch = low && high ? new_node(key & ~(2 * bit - 1), bit) : NULL;
    if (branch) {
        branch->sides[0] = low;
        branch->sides[1] = high;
    } else {
        clock_release(low);
        clock_release(high);
    }
    return (Clock *)branch;
}

static bool spans(const Clock *branch, uint64_t key)
{
    return branch->bit && (key & ~(2 * branch->bit - 1)) == branch->key;
}

const uint32_t *clock_times(const Clock *clock, uint64_t group)
{
    static const uint32_t never[CLOCK_GROUP];
    while (clock && clock->bit)
        clock = ((const Branch *)clock)->sides[(group & clock->bit) != 0];
    return clock && clock->key == group ? ((const Leaf *)clock)->times : never;
}

static Clock *joined_leaves(Leaf *a, Leaf *b)
{
    uint32_t times[CLOCK_GROUP], past_a = 0, past_b = 0;
    for (int i = 0; i < CLOCK_GROUP; i++) {
        times[i] = a->times[i] > b->times[i] ? a->times[i] : b->times[i];
        past_a |= times[i] ^ a->times[i];
        past_b |= times[i] ^ b->times[i];
    }
    return past_a && past_b ? new_leaf(a->node.key, times) : retain(past_b ? &a->node : &b->node);
}

static bool has_sides(const Clock *branch, const Clock *low, const Clock *high)
{
    return ((const Branch *)branch)->sides[0] == low && ((const Branch *)branch)->sides[1] == high;
}

/* A new reference. Where it can it is `b`, or else `a`, so that later joins find them alike. */
static Clock *joined(Clock *a, Clock *b)
{
    if (a == b || !a || !b)
        return retain(b ? b : a);
    Clock *wider = a->bit > b->bit ? a : b, *other = wider == a ? b : a;
    bool are_alike = a->bit == b->bit && a->key == b->key;
    if (are_alike && !a->bit)
        return joined_leaves((Leaf *)a, (Leaf *)b);
    if (!spans(wider, other->key)) {
        uint64_t bit = UINT64_C(1) << (63 - __builtin_clzll(a->key ^ b->key));
        return new_branch(a->key, bit, retain(a->key & bit ? b : a), retain(a->key & bit ? a : b));
    }
    Clock *sides[2];
    for (int side = 0; side < 2; side++) {
        Clock *own = ((Branch *)wider)->sides[side], *part = NULL;
        if (are_alike)
            part = ((Branch *)other)->sides[side];
        else if (((other->key & wider->bit) != 0) == side)
            part = other;
        sides[side] = wider == b ? joined(part, own) : joined(own, part);
    }
    Clock *same = has_sides(wider, sides[0], sides[1])                ? wider
                  : are_alike && has_sides(other, sides[0], sides[1]) ? other
                                                                      : NULL;
    if (!same)
        return new_branch(wider->key, wider->bit, sides[0], sides[1]);
    clock_release(sides[0]);
    clock_release(sides[1]);
    return retain(same);
}

void clock_join(Clock **clock, Clock *other)
{
    Clock *result = other && other != *clock ? joined(*clock, other) : NULL;
    if (!result)
        return;
    clock_release(*clock);
    *clock = result;
}

void clock_raise_each(Clock **clock, uint64_t group, const uint32_t times[CLOCK_GROUP])
{
    Clock *leaf = new_leaf(group, times);
    clock_join(clock, leaf);
    clock_release(leaf);
}

void clock_raise(Clock **clock, uint64_t group, uint32_t members, uint32_t time)
{
    uint32_t times[CLOCK_GROUP];
    for (int i = 0; i < CLOCK_GROUP; i++)
        times[i] = members >> i & 1 ? time : 0;
    clock_raise_each(clock, group, times);
}
