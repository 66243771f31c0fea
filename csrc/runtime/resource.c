#include "runtime/resource.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/foreign_capture.h"
#include "runtime/holds.h"

/* A stream is polled for its dead after this much, counting every resource as at
 * least ITEM_WEIGHT. */
enum { POLL_WEIGHT = 32 << 20, ITEM_WEIGHT = 1 << 19, TWIN_SEARCH_LENGTH = 16 };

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
    Use *uses = host_allocate((size_t)capacity * sizeof *uses);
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
        note_driver(stream->device, cu.cuStreamSynchronize(stream->handle));
}

void resource_created_on(Resource *resource, Stream *stream)
{
    resource_stamp(resource, stream, stream_tick(stream));
    for (int i = 0; i < resource->use_count; i++)
        if (resource->uses[i].stream == stream)
            resource->uses[i].creates = true;
}

void resource_outlive_call(Resource *resource)
{
    Stream *producer = resource->producer;
    if (!producer)
        return;
    resource->producer = NULL;
    resource->escaped = true;
    resource_created_on(resource, producer);
    stream_release(producer);
}

int resource_hand_over(Resource *resource, Stream *consumer)
{
    if (device_check(resource->device) < 0)
        return -1;
    resource_outlive_call(resource);
    resource->escaped = true;
    if (!consumer || stream_is_captured(consumer))
        return 0;
    for (int i = 0; i < resource->use_count; i++)
        if (stream_follow(consumer, resource->uses[i].stream, resource->uses[i].tick) < 0)
            return -1;
    return 0;
}

void resource_discard(Resource *resource)
{
    void *owner = resource->owner;
    while (resource->use_count)
        remove_use(resource, 0);
    if (resource->uses != resource->inline_uses)
        free(resource->uses);
    stream_release(resource->producer);
    if (resource->type->free_members)
        resource->type->free_members(resource);
    free(resource);
    if (owner)
        host_drop_owner(owner);
}

static size_t weight_of(const Resource *resource)
{
    return resource->nbytes + ITEM_WEIGHT;
}

static void orphan(Resource *resource)
{
    resource->next = resource->device->orphans;
    resource->device->orphans = resource;
    resource->device->orphan_weight += weight_of(resource);
}

static void destroy(Resource *resource)
{
    Device *device = resource->device;
    CUcontext previous;
    if (resource->type->free_handles && device_try_enter(device, &previous) == CUDA_SUCCESS) {
        CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        bool relaxed = cu.cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS;
        resource->type->free_handles(resource);
        if (relaxed)
            cu.cuThreadExchangeStreamCaptureMode(&mode);
        device_leave(device, previous);
    } else if (resource->type->free_handles && !device->lost) {
        orphan(resource);
        return;
    }
    resource_discard(resource);
}

static void collect_completed(Stream *stream)
{
    for (Resource **link = &stream->retired; *link;) {
        Resource *resource = *link;
        if (stream_has_done(stream, resource->uses[0].tick)) {
            *link = resource->next;
            stream->retired_weight -= weight_of(resource);
            resource->next = dying.first;
            dying.first = resource;
        } else
            link = &resource->next;
    }
}

/* A loop that passes the same foreign array again and again keeps one entry for it. */
static bool merge_with_twin(Resource *resource, Stream *stream)
{
    Resource *twin = stream->retired;
    for (int i = 0; twin && i < TWIN_SEARCH_LENGTH; i++, twin = twin->next)
        if (twin->owner == resource->owner && twin->address == resource->address &&
            twin->nbytes == resource->nbytes) {
            if (twin->uses[0].tick < resource->uses[0].tick)
                twin->uses[0].tick = resource->uses[0].tick;
            resource_discard(resource);
            return true;
        }
    return false;
}

Resource *resource_find_retired(const Stream *stream, const void *owner)
{
    Resource *dead = stream->retired;
    for (int i = 0; dead && i < TWIN_SEARCH_LENGTH; i++, dead = dead->next)
        if (dead->owner == owner)
            return dead;
    return NULL;
}

/* Parks a dead resource on the stream of its first use. */
static void retire(Resource *resource)
{
    Stream *stream = resource->uses[0].stream;
    if (resource->owner && resource->use_count == 1 && merge_with_twin(resource, stream))
        return;
    resource->next = stream->retired;
    stream->retired = resource;
    stream->retired_weight += weight_of(resource);
    stream->unpolled_weight += weight_of(resource);
    if (stream->unpolled_weight >= POLL_WEIGHT) {
        stream->unpolled_weight = 0;
        stream_poll(stream);
        collect_completed(stream);
    }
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
    if (resource->holds)
        holds_clear(resource);
    remove_completed_uses(resource);
    if (resource->device->lost) {
        resource_discard(resource);
        return;
    }
    if (resource->escaped && resource->type->free_handles) {
        orphan(resource);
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

static void drain(void)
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

void resource_die(Resource *resource)
{
    /* A forked child must free nothing, and at exit a free could wait for an endless kernel. */
    if (runtime.forked || host_is_exiting())
        return;
    if (resource->counted)
        resource->device->bytes_in_use -= resource->nbytes;
    resource->counted = false;
    resource->next = dying.first;
    dying.first = resource;
    drain();
}

void resources_reap(Device *device)
{
    for (Stream *stream = device->streams; stream; stream = stream->next)
        collect_completed(stream);
    drain();
    foreign_capture_reap();
}

void resources_poll(Device *device)
{
    for (Stream *stream = device->streams; stream; stream = stream->next)
        if (stream->retired)
            stream_poll(stream);
    resources_reap(device);
}

void resources_free_orphans(Resource *orphans)
{
    while (orphans) {
        Resource *resource = orphans;
        orphans = resource->next;
        resource->escaped = false;
        resource->next = dying.first;
        dying.first = resource;
    }
    drain();
}

void resources_return_orphans(Resource *orphans)
{
    while (orphans) {
        Resource *resource = orphans;
        orphans = resource->next;
        orphan(resource);
    }
}
