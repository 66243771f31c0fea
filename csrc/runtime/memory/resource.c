#include "runtime/memory/resource.h"

#include <stdlib.h>
#include <string.h>

/* Twice as many as can have died since the last poll, so that they cannot pile up. */
enum { STREAMS_POLLED_WHEN_DUE = 128 };

LinkedList holders;
atomic_size_t read_resources, read_loose_handles;
static _Atomic(PostedResources *) posted;

/* Destroying one resource can release others; a list in place of recursion bounds the stack. */
static _Thread_local struct {
    Resource *first;
    bool draining;
} dying;

void *resource_new(size_t size, const ResourceType *type, Device *device)
{
    Resource *resource = allocate(size);
    if (resource) {
        resource->references = 1;
        resource->type = type;
        resource->device = device;
        resource->uses = resource->inline_uses;
        resource->use_capacity = INLINE_USES;
    }
    return resource;
}

uint64_t resource_new_visit(void)
{
    static uint64_t visits;
    return ++visits;
}

static void remove_use(Resource *resource, int index)
{
    Stream *stream = resource->uses[index].stream;
    resource->uses[index] = resource->uses[--resource->use_count];
    stream_release(stream);
}

static void remove_completed_uses(Resource *resource)
{
    for (int i = resource->use_count - 1; i >= 0; i--)
        if (stream_has_done(resource->uses[i].stream, resource->uses[i].tick))
            remove_use(resource, i);
}

int resource_check_not_stale(const Resource *resource)
{
    if (!resource_is_stale(resource))
        return 0;
    return fail(FAIL_VALUE, "a tensor was resized after a buffer or a graph took its memory, which "
                            "PyTorch has freed; call asbuffer(), or capture the graph, again");
}

bool resource_is_idle(const Resource *resource)
{
    for (int i = 0; i < resource->use_count; i++)
        if (!stream_has_done(resource->uses[i].stream, resource->uses[i].tick))
            return false;
    return true;
}

static bool make_room_for_use(Resource *resource)
{
    if (resource->use_count < resource->use_capacity)
        return true;
    /* A module can meet any number of short-lived streams, which nobody waits for. */
    if (resource->use_count > INLINE_USES) {
        for (int i = 0; i < resource->use_count; i++)
            stream_poll(resource->uses[i].stream);
        remove_completed_uses(resource);
        if (resource->use_count <= resource->use_capacity / 2)
            return true;
    }
    int capacity = resource->use_capacity < 16 ? 16 : 2 * resource->use_capacity;
    Use *uses = try_allocate((size_t)capacity * sizeof *uses);
    if (!uses)
        return resource->use_count < resource->use_capacity;
    memcpy(uses, resource->uses, (size_t)resource->use_count * sizeof *uses);
    if (resource->uses != resource->inline_uses)
        free(resource->uses);
    resource->uses = uses;
    resource->use_capacity = capacity;
    return true;
}

void resource_add_use(Resource *resource, Stream *stream, uint64_t tick)
{
    bool found = false;
    for (int i = resource->use_count - 1; i >= 0; i--) {
        Use *use = &resource->uses[i];
        if (use->stream == stream) {
            use->tick = tick;
            found = true;
        } else if (stream_has_done(use->stream, use->tick) ||
                   (stream == use->stream->device->legacy &&
                    use->stream->leads_legacy >= use->tick))
            remove_use(resource, i);
    }
    if (found)
        return;
    if (make_room_for_use(resource))
        resource->uses[resource->use_count++] = (Use){stream_retain(stream), tick, false};
    else /* work that cannot be tracked must not stay queued */
        note_driver(stream->device, cu.cuStreamSynchronize(stream_handle(stream)));
}

void resource_created_on(Resource *resource, Stream *stream)
{
    resource_stamp(resource, stream, stream_tick(stream, 1));
    for (int i = 0; i < resource->use_count; i++)
        if (resource->uses[i].stream == stream)
            resource->uses[i].creates = true;
}

void resource_expose(Resource *resource)
{
    resource->is_exposed = true;
    if (unlikely(runtime.has_batches))
        streams_flush();
}

void resource_share(Resource *resource, Sharing sharing)
{
    if (sharing)
        resource_expose(resource);
    if (resource->sharing < sharing)
        resource->sharing = sharing;
}

void resource_outlive_call(Resource *resource)
{
    Stream *producer = resource->producer;
    if (!producer)
        return;
    resource->producer = NULL;
    range_add(&wrapped_ranges, &resource->range, resource, resource->address, resource->nbytes);
    resource_share(resource,
                   producer->kind == STREAM_LEGACY ? SHARED_ON_DEFAULT_STREAM : SHARED_ANYWHERE);
    resource_created_on(resource, producer);
    stream_release(producer);
}

int resource_hand_over(Resource *resource, Stream *consumer)
{
    if (device_check(resource->device) < 0 || resource_check_not_stale(resource) < 0)
        return -1;
    resource_outlive_call(resource);
    /* The consumer's stream may be destroyed before a read has to wait for it. */
    resource_share(resource, consumer && consumer->kind != STREAM_LEGACY
                                 ? SHARED_ANYWHERE_WHILE_EXPORTED
                                 : SHARED_ON_DEFAULT_STREAM);
    return !consumer || stream_is_captured(consumer) ? 0 : resource_lead(resource, consumer);
}

int resource_lead(const Resource *resource, Stream *stream)
{
    for (int i = 0; i < resource->use_count; i++)
        if (stream_follow(stream, resource->uses[i].stream, resource->uses[i].tick) < 0)
            return -1;
    return 0;
}

static void forget_read(Resource *resource)
{
    read_resources--;
    read_loose_handles -= resource->read_kind == LOOSE_HANDLE;
    resource->was_read = false;
}

void resource_note_read(Resource *target, uintptr_t kind)
{
    if (target->was_read) {
        if (kind != target->read_kind)
            kind = kind == LOOSE_HANDLE || target->read_kind == LOOSE_HANDLE ? LOOSE_HANDLE : 0;
        forget_read(target);
    }
    target->was_read = true;
    target->read_kind = kind;
    read_resources++;
    read_loose_handles += kind == LOOSE_HANDLE;
}

int resource_add_range(Resource *resource, uintptr_t address, size_t nbytes)
{
    for (Range *range = NULL; (range = ranges_next(&allocated_ranges, range, address, 1));)
        if (range->resource == resource)
            return 0;
    Range *range = allocate(sizeof *range);
    if (!range)
        return -1;
    range->next = resource->range.next;
    resource->range.next = range;
    range_add(&allocated_ranges, range, resource, address, nbytes);
    return 0;
}

static void withdraw(Range *range)
{
    if (range->set == &allocated_ranges)
        ranges_note_freed(range->address, range->nbytes);
    range_remove(range);
}

static void withdraw_ranges(Resource *resource)
{
    withdraw(&resource->range);
    for (Range *range; (range = resource->range.next); free(range)) {
        resource->range.next = range->next;
        withdraw(range);
    }
}

void resource_discard(Resource *resource)
{
    withdraw_ranges(resource);
    if (resource->owner)
        owner_drop(resource->owner);
    while (resource->use_count)
        remove_use(resource, 0);
    if (resource->uses != resource->inline_uses)
        free(resource->uses);
    stream_release(resource->producer);
    if (resource->type->free_members)
        resource->type->free_members(resource);
    free(resource->holds.slots);
    free(resource);
}

void resource_orphan(Resource *resource)
{
    resource->next = resource->device->orphans;
    resource->device->orphans = resource;
    resource->device->orphan_weight += dead_weight(resource->nbytes);
    resource->device->orphans_noticed = false;
    chore_request(&runtime.sweeper);
}

static void destroy(Resource *resource)
{
    Device *device = resource->device;
    Aside aside;
    if (resource->type->free_handles && device_enter_aside(device, &aside) == CUDA_SUCCESS) {
        withdraw_ranges(resource); /* before the driver can give its addresses to another thread */
        resource->type->free_handles(resource);
        device_leave_aside(device, &aside);
    } else if (resource->type->free_handles && !device->lost) {
        resource_orphan(resource);
        return;
    }
    resource_discard(resource);
}

static void add_dying(Resource *resource)
{
    resource->next = dying.first;
    dying.first = resource;
}

static void collect_completed(Stream *stream)
{
    for (Resource **link = &stream->retired; *link;) {
        Resource *resource = *link;
        if (stream_has_done(stream, resource->uses[0].tick)) {
            *link = resource->next;
            stream->kept_bytes -= resource->nbytes;
            add_dying(resource);
        } else
            link = &resource->next;
    }
    loans_end(stream);
    stream->advanced = false;
    LinkedList *keeping = &stream->device->keeping_streams;
    if (stream->retired || stream->loans.first)
        list_put_last(keeping, &stream->keeping_link);
    else {
        list_remove(keeping, &stream->keeping_link);
        stream_release(stream);
    }
}

/* Parks a dead resource on the stream of its first use. Of a wrapper, a loan is enough. */
static void retire(Resource *resource)
{
    Stream *stream = resource->uses[0].stream;
    Device *device = stream->device;
    uint64_t tick = resource->uses[0].tick;
    Owner *owner = resource->owner;
    if (owner && resource->use_count == 1 && !resource->type->free_handles) {
        if (!loan_renew(stream, owner->object, resource->address, resource->nbytes, tick)) {
            loan_begin(stream, owner, resource->address, resource->nbytes, tick);
            resource->owner = NULL;
        }
        resource_discard(resource);
    } else {
        resource->next = stream->retired;
        stream->retired = resource;
        stream_keep(stream, resource->nbytes);
    }
    resources_poll_if_due(device);
}

/* The one stream after whose queued work the resource is idle, if there is one. */
static Stream *last_stream(const Resource *resource)
{
    Stream *legacy = resource->device->legacy;
    const Use *uses = resource->uses;
    if (resource->use_count < 2)
        return resource->use_count ? uses[0].stream : legacy;
    if (resource->use_count == 2)
        for (int i = 0; i < 2; i++)
            if (uses[i].stream == legacy && uses[1 - i].stream->follows_legacy >= uses[i].tick)
                return uses[1 - i].stream;
    return NULL;
}

static void settle(Resource *resource)
{
    resource_drop_holds(resource);
    remove_completed_uses(resource);
    if (resource->device->lost) {
        resource_discard(resource);
        return;
    }
    if (resource->sharing && resource->type->free_handles) {
        resource_orphan(resource);
        return;
    }
    Stream *stream = resource->type->recycle ? last_stream(resource) : NULL;
    if (stream && stream->device == resource->device && resource->type->recycle(resource, stream))
        return;
    if (resource->use_count)
        retire(resource);
    else
        destroy(resource);
}

void resources_settle(void)
{
    if (dying.draining)
        return;
    dying.draining = true;
    while (dying.first) {
        Resource *resource = dying.first;
        dying.first = resource->next;
        settle(resource);
    }
    dying.draining = false;
}

static void declare_dead(Resource *resource)
{
    /* A forked child must free nothing, and at exit a free could wait for an endless kernel. */
    if (runtime.forked || runtime.hooks.is_exiting())
        return;
    if (resource->counted)
        resource->device->bytes_in_use -= resource->nbytes;
    resource->counted = false;
    if (unlikely(resource->was_read))
        forget_read(resource);
    /* Another thread may look for cycles before this one comes to its holds. */
    list_remove(&holders, &resource->holder_link);
    add_dying(resource);
}

void resource_die(Resource *resource)
{
    declare_dead(resource);
    resources_settle();
}

void resource_release_later(Resource *resource)
{
    if (resource && --resource->references == 0)
        declare_dead(resource);
}

void resource_drop_holds(Resource *holder)
{
    PointerMap holds = holder->holds;
    if (!holds.slots)
        return;
    holder->holds = (PointerMap){0};
    holder->has_former = false;
    list_remove(&holders, &holder->holder_link);
    for (size_t i = 0; i < holds.capacity; i++)
        resource_release_held(holder, holds.slots[i].target);
    free(holds.slots);
}

void resources_post(PostedResources *parcel)
{
    parcel->next = atomic_load(&posted);
    while (!atomic_compare_exchange_weak(&posted, &parcel->next, parcel))
        continue;
    chore_request(&runtime.sweeper);
}

static void release_posted(void)
{
    for (PostedResources *parcel = atomic_exchange(&posted, NULL), *next; parcel; parcel = next) {
        next = parcel->next;
        for (size_t i = 0; i < parcel->count; i++)
            resource_release_later(parcel->resources[i]);
        free(parcel);
    }
}

static Stream *first_keeping(const Device *device)
{
    ListNode *first = device->keeping_streams.first;
    return first ? LIST_ITEM(first, Stream, keeping_link) : NULL;
}

static void collect_advanced(Device *device)
{
    for (Stream *stream; (stream = first_keeping(device)) && (stream->advanced || device->lost);)
        collect_completed(stream);
}

void resources_reap(Device *device)
{
    collect_advanced(device);
    if (atomic_load_explicit(&posted, memory_order_relaxed))
        release_posted();
    resources_settle();
}

void resources_poll(Device *device, size_t most)
{
    LinkedList *keeping = &device->keeping_streams;
    collect_advanced(device);
    for (size_t left = most < keeping->count ? most : keeping->count; left && keeping->first;
         left--) {
        Stream *stream = first_keeping(device);
        list_put_last(keeping, &stream->keeping_link);
        stream_poll(stream);
        collect_advanced(device);
    }
    resources_reap(device);
}

void resources_poll_overdue(Device *device)
{
    device->unpolled_weight = 0;
    resources_poll(device, STREAMS_POLLED_WHEN_DUE);
}

Resource *resources_take_orphans(Device *device)
{
    Resource *orphans = device->orphans;
    device->orphans = NULL;
    device->orphan_weight = 0;
    device->orphans_noticed = false;
    return orphans;
}

void resources_free_orphans(Resource *orphans)
{
    while (orphans) {
        Resource *resource = orphans;
        orphans = resource->next;
        resource->sharing = SHARED_NOWHERE;
        add_dying(resource);
    }
    resources_settle();
}

void resources_return_orphans(Resource *orphans)
{
    while (orphans) {
        Resource *resource = orphans;
        orphans = resource->next;
        resource_orphan(resource);
    }
}
