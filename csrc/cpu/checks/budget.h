/* The memory that the checks use, against their limit. Passing the limit fails no allocation: the
 * checks look now and then, and give up. */
#ifndef CUDA_EXT_CPU_CHECKS_BUDGET_H
#define CUDA_EXT_CPU_CHECKS_BUDGET_H

#include <stdatomic.h>

#include "base/arena.h"

typedef struct {
    uint64_t limit;
    atomic_bool is_exhausted;              /* the limit was passed, or the host had no memory */
    _Alignas(64) atomic_int_fast64_t used; /* a refund may come before its charge */
} Budget;

extern Budget budget;

static inline bool budget_is_exhausted(void)
{
    return atomic_load_explicit(&budget.is_exhausted, memory_order_relaxed);
}

void budget_charge(uint64_t bytes);
void budget_refund(uint64_t bytes);
/* Passes on what an allocator returned. NULL exhausts the budget. */
void *budget_check(void *allocated);
/* Gives the next piece of work its chance. */
void budget_renew(void);

/* An arena that is charged for. Once it is large it goes on in huge pages, which cost fewer faults
 * and go back to the system at the end. */
typedef struct {
    Arena arena;
    uint64_t charged;
    struct Slab *slab;
    size_t slab_used;
} Store;

void *store_allocate(Store *store, size_t size); /* zeroed, or NULL */
void store_release(Store *store);

#endif
