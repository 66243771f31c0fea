#include "runtime/memory/lease.h"

#include <stdlib.h>

enum { MAX_UNUSED = 64 };

static Lease *unused;
static int unused_count;

Lease *lease_new(Resource *resource)
{
    Lease *lease = !resource ? NULL : unused ? unused : allocate(sizeof *lease);
    if (!lease) {
        resource_release(resource);
        return NULL;
    }
    if (lease == unused) {
        unused = lease->next_unused;
        unused_count--;
    }
    atomic_init(&lease->resource, resource);
    lease->device = resource->device;
    lease->address = resource->address;
    lease->nbytes = resource->nbytes;
    return lease;
}

void lease_close(Lease *lease)
{
    Resource *resource = atomic_load_explicit(&lease->resource, memory_order_relaxed);
    atomic_store_explicit(&lease->resource, NULL, memory_order_relaxed);
    resource_release(resource);
}

void lease_free(Lease *lease)
{
    lease_close(lease);
    if (unused_count == MAX_UNUSED) {
        free(lease);
        return;
    }
    lease->next_unused = unused;
    unused = lease;
    unused_count++;
}

Resource *lease_refuse_closed(void)
{
    fail(FAIL_VALUE, "a buffer, texture or module has been closed during a call that uses it");
    return NULL;
}
