#include "cpu/checks/budget.h"

/* Workers would contend for the count if each allocation were charged at once. */
enum { CHARGE_STEP = 64 << 10 };

Budget budget = {.limit = UINT64_C(4) << 30};

void budget_charge(uint64_t bytes)
{
    if (atomic_fetch_add_explicit(&budget.used, bytes, memory_order_relaxed) + bytes > budget.limit)
        budget.is_exhausted = true;
}

void budget_refund(uint64_t bytes)
{
    atomic_fetch_sub_explicit(&budget.used, bytes, memory_order_relaxed);
}

void *budget_check(void *allocated)
{
    if (!allocated)
        budget.is_exhausted = true;
    return allocated;
}

void budget_renew(void)
{
    budget.is_exhausted = budget.used > budget.limit;
}

void *store_allocate(Store *store, size_t size)
{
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
}
