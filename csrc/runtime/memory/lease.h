/* The caller's claims on resources. */
#ifndef CX_RUNTIME_MEMORY_LEASE_H
#define CX_RUNTIME_MEMORY_LEASE_H

#include "runtime/memory/resource.h"

struct Lease {
    _Atomic(Resource *) resource; /* NULL once closed */
    Device *device;
    uintptr_t address;
    size_t nbytes;
    Lease *next_unused;
};

/* Takes over the reference to `resource`, also on failure; passes NULL on. */
Lease *lease_new(Resource *resource);
void lease_close(Lease *lease);
void lease_free(Lease *lease);
__attribute__((cold)) Resource *lease_refuse_closed(void);

/* Borrowed until the lock is given up. Fails if it is closed. */
static inline Resource *lease_resource(const Lease *lease)
{
    Resource *resource = atomic_load_explicit(&lease->resource, memory_order_relaxed);
    return resource ? resource : lease_refuse_closed();
}

/* The same with a reference. */
static inline Resource *lease_claim(const Lease *lease)
{
    Resource *resource = lease_resource(lease);
    return resource ? resource_retain(resource) : NULL;
}

#endif
