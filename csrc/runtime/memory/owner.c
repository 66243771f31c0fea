#include "runtime/memory/owner.h"

#include <stdlib.h>

enum { RECENT_LOAN_BITS = 12, MAX_UNUSED = 4096 };
/* A poll frees nothing while the caller still has the object. So a loan counts for a share of its
 * weight, and for all of it if it is found dropped while it is among the last few. */
enum { LIVE_SHARE = 8, LOANS_WATCHED = 4 };

static LinkedList dropped, unused;
/* By the hash of the object. A collision costs only a second loan. */
static Owner *recent_loans[1 << RECENT_LOAN_BITS];

Owner *owner_new(void *object)
{
    Owner *owner = unused.last ? LIST_ITEM(unused.last, Owner, link) : try_allocate(sizeof *owner);
    if (owner) {
        list_remove(&unused, &owner->link);
        owner->object = object;
        if (object)
            runtime.hooks.retain_owner(object);
    }
    return owner;
}

static void recycle(Owner *owner)
{
    if (unused.count < MAX_UNUSED)
        list_put_last(&unused, &owner->link);
    else
        free(owner);
}

void owner_drop(Owner *owner)
{
    if (!owner->object) {
        recycle(owner);
        return;
    }
    list_put_last(&dropped, &owner->link);
    atomic_store_explicit(&runtime.has_leftovers, true, memory_order_relaxed);
}

void *owner_take_dropped(void)
{
    if (!dropped.first)
        return NULL;
    Owner *owner = LIST_ITEM(dropped.first, Owner, link);
    void *object = owner->object;
    list_remove(&dropped, &owner->link);
    recycle(owner);
    return object;
}

bool owner_any_dropped(void)
{
    return dropped.first != NULL;
}

static Owner **recent_slot(const void *object)
{
    return &recent_loans[(uintptr_t)object * 0x9E3779B97F4A7C15U >> (64 - RECENT_LOAN_BITS)];
}

__attribute__((noinline)) static void widen(Owner *loan, uintptr_t address, size_t nbytes)
{
    uintptr_t start = loan->address, end = start + loan->nbytes;
    if (!loan->nbytes || address < start)
        start = address;
    if (!loan->nbytes || address + nbytes > end)
        end = address + nbytes;
    loan->stream->kept_bytes += end - start - loan->nbytes;
    loan->address = start;
    loan->nbytes = end - start;
}

void loan_prefetch(const void *object)
{
    __builtin_prefetch(recent_slot(object));
    if (unused.last)
        __builtin_prefetch(unused.last->previous);
}

bool loan_renew(Stream *stream, const void *object, uintptr_t address, size_t nbytes, uint64_t tick)
{
    Owner *loan = *recent_slot(object);
    if (!loan || loan->object != object || loan->stream != stream)
        return false;
    if (unlikely(loan->address != address || loan->nbytes != nbytes) && nbytes)
        widen(loan, address, nbytes);
    if (loan->tick < tick)
        loan->tick = tick;
    return true;
}

static void keep(Stream *stream, size_t nbytes, size_t weight)
{
    Device *device = stream->device;
    if (!list_contains(&device->keeping_streams, &stream->keeping_link)) {
        if (!device->keeping_streams.first) /* waits have done what a poll would */
            device->unpolled_weight = 0;
        list_put_last(&device->keeping_streams, &stream_retain(stream)->keeping_link);
        chore_request(&runtime.sweeper);
    }
    stream->kept_bytes += nbytes;
    device->unpolled_weight += weight;
}

/* Once for each piece of work. */
static size_t weigh_dropped_loans(const Stream *stream, uint64_t tick)
{
    size_t weight = 0;
    ListNode *node = stream->loans.last;
    if (node && LIST_ITEM(node, Owner, link)->tick == tick)
        return 0;
    for (int i = 0; node && i < LOANS_WATCHED; i++, node = node->previous) {
        Owner *loan = LIST_ITEM(node, Owner, link);
        if (!loan->is_weighed && (!loan->object || runtime.hooks.is_last_owner(loan->object))) {
            loan->is_weighed = true;
            weight += dead_weight(loan->nbytes);
        }
    }
    return weight;
}

void loan_begin(Stream *stream, Owner *owner, uintptr_t address, size_t nbytes, uint64_t tick)
{
    *owner = (Owner){.object = owner->object, stream, tick, address, nbytes, false};
    *recent_slot(owner->object) = owner;
    keep(stream, nbytes, dead_weight(nbytes) / LIVE_SHARE + weigh_dropped_loans(stream, tick));
    list_put_last(&stream->loans, &owner->link);
}

void loans_end(Stream *stream)
{
    for (ListNode *node = stream->loans.first, *next; node; node = next) {
        Owner *loan = LIST_ITEM(node, Owner, link);
        next = node->next;
        if (!stream_has_done(stream, loan->tick))
            continue;
        list_remove(&stream->loans, node);
        stream->kept_bytes -= loan->nbytes;
        if (*recent_slot(loan->object) == loan)
            *recent_slot(loan->object) = NULL;
        owner_drop(loan);
    }
}

void stream_keep(Stream *stream, size_t nbytes)
{
    keep(stream, nbytes, dead_weight(nbytes));
}
