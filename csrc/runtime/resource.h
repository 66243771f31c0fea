/* Anything that queued work can use: memory, a module, a texture, a graph.
 *
 * A resource lives while it has references, and after that until the work that uses it is complete.
 * Its uses say which work that is: for each stream, the last tick. Nothing here waits or raises, so
 * a release is safe in any destructor; it can drop the host's lock and run host code. */
#ifndef CX_RUNTIME_RESOURCE_H
#define CX_RUNTIME_RESOURCE_H

#include "runtime/stream.h"

typedef struct Holds Holds;

typedef struct {
    Stream *stream;
    uint64_t tick;
    bool creates; /* the resource is not valid before it, so every other stream follows it */
} Use;

typedef struct {
    /* Frees the driver's handles, with the context current. Skipped if the device is lost. */
    void (*free_handles)(Resource *resource);
    /* Frees the rest, but not the struct. May be NULL. */
    void (*free_members)(Resource *resource);
    /* May be NULL. Takes over a dead resource that only `stream` still uses; false if it cannot. */
    bool (*recycle)(Resource *resource, Stream *stream);
} ResourceType;

enum { INLINE_USES = 2 };

struct Resource {
    size_t references;
    const ResourceType *type;
    Device *device;
    Use *uses;
    int use_count, use_capacity;
    Use inline_uses[INLINE_USES];
    Holds *holds; /* what pointers stored in it keep alive */

    uintptr_t address; /* of memory; 0 for other resources */
    size_t nbytes;
    bool counted; /* in Device.bytes_in_use */
    bool escaped; /* other libraries can queue work on it without our knowing */
    void *owner;  /* of foreign memory */
    /* For a foreign array that is passed straight to a call: its library's current stream. */
    Stream *producer;

    uint64_t visit; /* for walks that must see a resource once */
    Resource *next; /* in a list of the dead */
};

/* Allocates `size` bytes that start with a Resource, with one reference. */
void *resource_new(size_t size, const ResourceType *type, Device *device);
/* For a resource that has no handles, or whose handles are gone. */
void resource_discard(Resource *resource);
void resource_die(Resource *resource);

static inline Resource *resource_retain(Resource *resource)
{
    resource->references++;
    return resource;
}

static inline void resource_release(Resource *resource)
{
    if (resource && --resource->references == 0)
        resource_die(resource);
}

/* Whether our work on it is known to be complete, without asking the driver. */
bool resource_is_idle(const Resource *resource);
uint64_t resource_new_visit(void);
void resource_add_use(Resource *resource, Stream *stream, uint64_t tick);

static inline void resource_stamp(Resource *resource, Stream *stream, uint64_t tick)
{
    if (resource->use_count == 1 && resource->uses[0].stream == stream)
        resource->uses[0].tick = tick;
    else
        resource_add_use(resource, stream, tick);
}

/* Says that the resource is valid only after what is on `stream` now. */
void resource_created_on(Resource *resource, Stream *stream);
/* Prepares a foreign array for use after the call that it was passed to. */
void resource_outlive_call(Resource *resource);

/* Gives memory to another library, which will use it on `consumer`; NULL if it orders its
 * own work. */
int resource_hand_over(Resource *resource, Stream *consumer);

/* A dead resource over the owner's memory that waits for `stream`, if there is a recent one. */
Resource *resource_find_retired(const Stream *stream, const void *owner);

/* Destroys the device's dead resources whose work is known to be complete. */
void resources_reap(Device *device);
/* The same after polling the streams that they wait for. */
void resources_poll(Device *device);
/* Call with what Device.orphans held before the whole context was waited for. */
void resources_free_orphans(Resource *orphans);
void resources_return_orphans(Resource *orphans);

#endif
