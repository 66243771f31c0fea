/* The caller's objects behind foreign memory, from when the runtime retains one until the caller
 * takes it back to drop it.
 *
 * An owner belongs to a resource, or is on loan to a stream: kept until a tick of that stream is
 * complete. An array that is passed straight to a launch is only ever a loan. */
#ifndef CX_RUNTIME_MEMORY_OWNER_H
#define CX_RUNTIME_MEMORY_OWNER_H

#include "runtime/order/stream.h"

typedef struct {
    ListNode link; /* among its stream's loans, the dropped, or the unused */
    void *object;
    /* The rest is for a loan. */
    Stream *stream;
    uint64_t tick;
    uintptr_t address;
    size_t nbytes;
    bool is_weighed; /* in full, towards a poll */
} Owner;

/* Retains `object`. NULL, with no error set, if there is no memory. */
Owner *owner_new(void *object);
void owner_drop(Owner *owner);
void *owner_take_dropped(void);
bool owner_any_dropped(void);

/* Before the driver is called, so that what its loan needs is in the cache afterwards. */
void loan_prefetch(const void *object);
/* Extends a recent loan of the same owner, in time and in memory, so that a loop over its views
 * keeps one; false if there is none. */
bool loan_renew(Stream *stream, const void *object, uintptr_t address, size_t nbytes,
                uint64_t tick);
/* Takes `owner` over. */
void loan_begin(Stream *stream, Owner *owner, uintptr_t address, size_t nbytes, uint64_t tick);
/* Drops those whose work is known to be complete. */
void loans_end(Stream *stream);

/* Notes that the stream has one more dead resource. */
void stream_keep(Stream *stream, size_t nbytes);

/* What counts towards a poll or a wait: even something small holds handles and host memory. */
static inline size_t dead_weight(size_t nbytes)
{
    return nbytes + (1 << 19);
}

#endif
