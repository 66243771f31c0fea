#include "cpu/checks/budget.h"

#include "os/pages.h"

/* Workers would contend for the count if each allocation were charged at once. */
enum { CHARGE_STEP = 64 << 10 };
enum { SLABS_FROM = 512 << 10, LARGEST_IN_SLAB = 64 << 10, ALIGNMENT = 16 };

typedef struct Slab {
    _Alignas(ALIGNMENT) struct Slab *older;
} Slab;

Budget budget = {.limit = UINT64_C(4) << 30};

void budget_charge(uint64_t bytes)
{
    if (atomic_fetch_add_explicit(&budget.used, (int64_t)bytes, memory_order_relaxed) +
            (int64_t)bytes >
        (int64_t)budget.limit)
        budget.is_exhausted = true;
}

void budget_refund(uint64_t bytes)
{
    atomic_fetch_sub_explicit(&budget.used, (int64_t)bytes, memory_order_relaxed);
}

void *budget_check(void *allocated)
{
    if (!allocated)
        budget.is_exhausted = true;
    return allocated;
}

void budget_renew(void)
{
    budget.is_exhausted = budget.used > (int64_t)budget.limit;
}

static void *allocate_in_slab(Store *store, size_t size)
{
    if (!store->slab || size > HUGE_PAGE - store->slab_used) {
        Slab *slab = budget_check(pages_map_dense(HUGE_PAGE));
        if (!slab)
            return NULL;
        budget_charge(HUGE_PAGE);
        slab->older = store->slab;
        store->slab = slab;
        store->slab_used = sizeof *slab;
    }
    store->slab_used += size;
    return (char *)store->slab + store->slab_used - size;
}

void *store_allocate(Store *store, size_t size)
{
    if (store->charged >= SLABS_FROM && size <= LARGEST_IN_SLAB)
        return allocate_in_slab(store, align_to(size, ALIGNMENT));
    void *memory = budget_check(arena_allocate(&store->arena, 1, size));
    if (store->arena.spent - store->charged >= CHARGE_STEP) {
        budget_charge(store->arena.spent - store->charged);
        store->charged = store->arena.spent;
    }
    return memory;
}

void store_release(Store *store)
{
    budget_refund(store->charged);
    store->charged = 0;
    arena_release(&store->arena);
    for (Slab *slab; (slab = store->slab);) {
        store->slab = slab->older;
        pages_unmap(slab, HUGE_PAGE);
        budget_refund(HUGE_PAGE);
    }
}
