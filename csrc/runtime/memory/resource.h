/* Anything that queued work can use: memory, a module, a texture, a graph.
 *
 * A resource lives while it has references, and after that until the work that uses it is complete.
 * Its uses say which work that is: for each stream, the last tick. Nothing here waits or fails, so
 * a release is safe anywhere; but freeing a resource's handles can give up the lock. */
#ifndef CX_RUNTIME_MEMORY_RESOURCE_H
#define CX_RUNTIME_MEMORY_RESOURCE_H

#include "runtime/memory/owner.h"
#include "runtime/memory/pointer_map.h"
#include "runtime/memory/ranges.h"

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

/* Where other libraries may have work on a resource, which a read on the host must wait for. */
typedef enum {
    SHARED_NOWHERE,
    SHARED_ON_DEFAULT_STREAM,
    SHARED_ANYWHERE_WHILE_EXPORTED,
    SHARED_ANYWHERE,
} Sharing;

enum { INLINE_USES = 2, STREAMS_POLLED_IN_PASSING = 8 };

struct Resource {
    size_t references;
    Device *device;
    Use *uses;
    int use_count, use_capacity;
    /* For a foreign array that is passed straight to a call: its library's current stream. */
    Stream *producer;
    Sharing sharing;
    bool counted;          /* in Device.bytes_in_use */
    bool is_wrapper;       /* of memory that another resource may also stand for */
    bool was_read;         /* the host has read a stored pointer to it */
    bool is_exposed;       /* it can be reached without the runtime */
    bool has_bare_address; /* among its bytes, which may lead anywhere */
    bool has_former;       /* among its holds */
    PointerMap holds;      /* what pointers stored in it keep alive */
    Use inline_uses[INLINE_USES];

    const ResourceType *type;
    uintptr_t address; /* of memory; 0 for other resources */
    size_t nbytes;
    size_t exports;
    Owner *owner; /* of foreign memory */
    Watch watch;

    uint64_t visit;       /* for walks that must see a resource once */
    Resource *next;       /* in a list of the dead */
    ListNode holder_link; /* in `holders` */
    uintptr_t read_kind;  /* of the pointers to it that were read; 0 unless they agree */
    Range range;          /* a module has more, from malloc() */
};

/* The resources that hold any. Those with former holds come first. */
extern LinkedList holders;
/* How many live resources `was_read`, and how many of those as a LOOSE_HANDLE. Any thread may look.
 */
extern atomic_size_t read_resources, read_loose_handles;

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
    if (resource && unlikely(--resource->references == 0))
        resource_die(resource);
}

/* Drops a reference, and leaves what dies to the next resources_settle. The lock is kept. */
void resource_release_later(Resource *resource);
void resources_settle(void);
/* A pointer into its own memory has no reference. */
static inline void resource_release_held(Resource *holder, Resource *target)
{
    if (target != holder)
        resource_release_later(target);
}

/* That for all that it holds. */
void resource_drop_holds(Resource *holder);

typedef struct PostedResources {
    struct PostedResources *next;
    size_t count;
    Resource *resources[];
} PostedResources;

/* Has the next reap release the resources and free the parcel. Any thread may, without the lock. */
void resources_post(PostedResources *parcel);

/* Whether it is foreign memory that its owner has swapped for other memory. */
static inline bool resource_is_stale(const Resource *resource)
{
    const Watch *watch = &resource->watch;
    return watch->start && (*watch->start != watch->first_start ||
                            *watch->start + *watch->nbytes < resource->address + resource->nbytes);
}

/* Fails if so. */
int resource_check_not_stale(const Resource *resource);

/* Whether a search by address may give it. */
static inline bool resource_is_live(const Resource *resource)
{
    return resource->references && !resource->device->lost && !resource_is_stale(resource);
}

/* Whether our work on it is known to be complete, without asking the driver. */
bool resource_is_idle(const Resource *resource);
uint64_t resource_new_visit(void);
__attribute__((noinline)) void resource_add_use(Resource *resource, Stream *stream, uint64_t tick);

static inline bool resource_is_only_on(const Resource *resource, const Stream *stream)
{
    return resource->use_count == 1 && resource->uses[0].stream == stream;
}

static inline void resource_stamp(Resource *resource, Stream *stream, uint64_t tick)
{
    if (likely(resource_is_only_on(resource, stream)))
        resource->uses[0].tick = tick;
    else
        resource_add_use(resource, stream, tick);
}

/* Says that the resource is valid only after what is on `stream` now. */
void resource_created_on(Resource *resource, Stream *stream);
void resource_expose(Resource *resource);

/* Whether only the runtime can see what work does to it. */
static inline bool resource_is_private(const Resource *resource)
{
    return !(resource->is_exposed | resource->has_bare_address | resource->is_wrapper |
             resource->was_read);
}

void resource_share(Resource *resource, Sharing sharing);
/* Prepares a foreign array for use after the call that it was passed to. */
void resource_outlive_call(Resource *resource);
int resource_hand_over(Resource *resource, Stream *consumer);
/* Makes later work on `stream` wait for its uses. */
int resource_lead(const Resource *resource, Stream *stream);
void resource_note_read(Resource *target, uintptr_t kind);
/* Lets the resource be found by one more address. */
int resource_add_range(Resource *resource, uintptr_t address, size_t nbytes);

/* Destroys the device's dead resources, and ends its loans, whose work is known to be complete. */
void resources_reap(Device *device);
/* The same after polling up to `most` of the streams that they wait for, in turn. */
void resources_poll(Device *device, size_t most);
__attribute__((cold)) void resources_poll_overdue(Device *device);

/* Polls if much has died since the last time. */
static inline void resources_poll_if_due(Device *device)
{
    if (device->unpolled_weight >= 32 << 20)
        resources_poll_overdue(device);
}

/* Keeps a dead resource until the whole context has been waited for. */
void resource_orphan(Resource *resource);
Resource *resources_take_orphans(Device *device);
/* Call with those that were taken before the whole context was waited for. */
void resources_free_orphans(Resource *orphans);
void resources_return_orphans(Resource *orphans);

#endif
