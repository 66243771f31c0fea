#include "runtime/order/work.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/batch/batch.h"
#include "runtime/graph/foreign_capture.h"
#include "runtime/memory/aliases.h"
#include "runtime/memory/storage.h"
#include "runtime/order/wait.h"

/* The driver's queue holds about 1,024 launches and then blocks, where we would hold the locks. So
 * every CHECK_TICKS we look, and wait until at most QUEUE_TICKS are left. */
enum { CHECK_TICKS = 256, QUEUE_TICKS = 512 };
/* Arrays that only queued work keeps alive must not exhaust their library's memory. */
static const size_t MAX_KEPT_BYTES = (size_t)1 << 30;

/* A loop over our own buffers on one stream needs none of these, so they stay out of line. */
#define RARE __attribute__((noinline)) static

static bool work_has_foreign(const Work *work)
{
    return work->foreign_count || work->has_producers;
}

int work_grow(Work *work)
{
    Resource **resources = allocate(2 * work->capacity * sizeof(Resource *));
    if (!resources)
        return -1;
    memcpy(resources, work->resources, work->count * sizeof(Resource *));
    if (work->resources != work->inline_resources)
        free(work->resources);
    work->resources = resources;
    work->capacity *= 2;
    return 0;
}

RARE int add_other_names(Work *work, const ForeignMemory *foreign)
{
    for (const Range *other = NULL;
         (other = aliases_next(other, foreign->address, foreign->nbytes));)
        if (work_add(work, other->resource) < 0)
            return -1;
    return 0;
}

int work_add_foreign(Work *work, ForeignMemory *foreign, size_t count)
{
    work->foreign = foreign;
    for (size_t i = 0; i < count; i++, work->foreign_count++) {
        loan_prefetch(foreign[i].owner);
        bool is_as_before = i && foreign[i].stream.handle == foreign[i - 1].stream.handle &&
                            foreign[i].device == foreign[i - 1].device;
        foreign[i].producer = is_as_before ? stream_retain(foreign[i - 1].producer)
                                           : stream_adopt(foreign[i].device, foreign[i].stream);
        if (!foreign[i].producer)
            return -1;
    }
    for (size_t i = 0; i < count; i++)
        if (unlikely(!is_known_alone(foreign[i].address, foreign[i].nbytes)) &&
            add_other_names(work, &foreign[i]) < 0)
            return -1;
    return 0;
}

static Stream *first_producer(const Work *work, Device *device)
{
    for (size_t i = 0; i < work->foreign_count; i++)
        if (work->foreign[i].producer->device == device)
            return work->foreign[i].producer;
    for (size_t i = 0; work->has_producers && i < work->count; i++) {
        Stream *producer = work->resources[i]->producer;
        if (producer && producer->device == device)
            return producer;
    }
    return device->legacy;
}

Stream *work_default_stream(const Work *work, Device *device)
{
    return unlikely(work_has_foreign(work)) ? first_producer(work, device) : device->legacy;
}

RARE int add_held_resources(Work *work)
{
    uint64_t seen = resource_new_visit();
    for (size_t i = 0; i < work->count; i++)
        work->resources[i]->visit = seen;
    for (size_t i = 0; i < work->count; i++) {
        const PointerMap *holds = &work->resources[i]->holds;
        for (size_t slot = 0; slot < holds->capacity; slot++) {
            Resource *target = holds->slots[slot].target;
            if (!target || target->visit == seen || holds->slots[slot].address & FORMER_PLACES)
                continue;
            target->visit = seen;
            /* The kernel may never follow it. */
            if (resource_is_stale(target))
                work->has_stale_pointer = true;
            else if (work_add(work, target) < 0)
                return -1;
        }
    }
    return 0;
}

/* For the wrappers from `first` on. One that lies within another needs no search of its own. */
RARE int add_aliases(Work *work, size_t first)
{
    uint64_t seen = resource_new_visit(), searched = resource_new_visit();
    size_t count = work->count;
    for (size_t i = 0; i < count; i++)
        work->resources[i]->visit = seen;
    for (size_t i = first; i < count; i++) {
        const Resource *wrapper = work->resources[i];
        if (!wrapper->is_wrapper || wrapper->visit == searched)
            continue;
        for (const Range *other = NULL;
             (other = aliases_next(other, wrapper->address, wrapper->nbytes));) {
            Resource *alias = other->resource;
            if (alias->visit < seen && work_add(work, alias) < 0)
                return -1;
            if (other->address >= wrapper->address &&
                other->address + other->nbytes <= wrapper->address + wrapper->nbytes)
                alias->visit = searched;
            else if (alias->visit < seen)
                alias->visit = seen;
        }
    }
    return 0;
}

static bool keeps_too_much_alive(const Stream *stream)
{
    size_t nbytes = 0;
    for (const Resource *dead = stream->retired; dead; dead = dead->next)
        if (!dead->owner || runtime.hooks.is_last_owner(dead->owner->object))
            nbytes += dead->nbytes;
    for (ListNode *node = stream->loans.first; node; node = node->next) {
        const Owner *loan = LIST_ITEM(node, Owner, link);
        if (loan->object && runtime.hooks.is_last_owner(loan->object))
            nbytes += loan->nbytes;
    }
    return nbytes > MAX_KEPT_BYTES;
}

RARE int limit_kept_memory(Stream *stream)
{
    return keeps_too_much_alive(stream) ? wait_for_tick(stream, stream->queued - 1) : 0;
}

RARE int limit_queue(Stream *stream)
{
    if (stream_has_deferred(stream)) /* a poll would cut the group short */
        return 0;
    stream->checkpoint = stream->queued;
    stream_poll(stream);
    if (stream->queued - stream->completed > QUEUE_TICKS)
        return wait_for_tick(stream, stream->queued - QUEUE_TICKS);
    resources_reap(stream->device);
    return 0;
}

/* A foreign array is new to us in each call, so its earlier uses are found by address. */
RARE int follow_kept(Stream *stream, Stream *other, uintptr_t address, size_t nbytes)
{
    uint64_t tick = 0;
    for (const Resource *dead = other->retired; dead; dead = dead->next)
        if (dead->uses[0].tick > tick &&
            ranges_overlap(address, nbytes, dead->address, dead->nbytes))
            tick = dead->uses[0].tick;
    for (ListNode *node = other->loans.first; node; node = node->next) {
        const Owner *loan = LIST_ITEM(node, Owner, link);
        if (loan->tick > tick && ranges_overlap(address, nbytes, loan->address, loan->nbytes))
            tick = loan->tick;
    }
    return stream_follow(stream, other, tick);
}

static inline int order_after_foreign(Stream *stream, Device *device, Stream *producer,
                                      uintptr_t address, size_t nbytes)
{
    if (unlikely(producer != stream) && stream_follow_all(stream, producer) < 0)
        return -1;
    Stream *legacy = device->legacy;
    if (stream->kind != STREAM_LEGACY)
        return legacy->retired || legacy->loans.first ? follow_kept(stream, legacy, address, nbytes)
                                                      : 0;
    for (ListNode *node = device->keeping_streams.first; node; node = node->next) {
        Stream *other = LIST_ITEM(node, Stream, keeping_link);
        if (unlikely(other != stream) && follow_kept(stream, other, address, nbytes) < 0)
            return -1;
    }
    return 0;
}

RARE int follow_uses(const Work *work, const Resource *resource)
{
    Stream *stream = work->stream;
    bool first_use = true;
    for (int i = 0; i < resource->use_count; i++)
        first_use &= resource->uses[i].stream != stream;
    for (int i = 0; i < resource->use_count; i++) {
        const Use *use = &resource->uses[i];
        bool follows = work->host_reads || stream->kind == STREAM_LEGACY ||
                       use->stream->kind == STREAM_LEGACY || (use->creates && first_use);
        if (follows && stream_follow(stream, use->stream, use->tick) < 0)
            return -1;
    }
    return 0;
}

/* It may add resources after `index`. */
RARE int follow_other_libraries(Work *work, size_t index)
{
    Stream *stream = work->stream;
    const Resource *resource = work->resources[index];
    if (resource_check_not_stale(resource) < 0)
        return -1;
    if (resource->is_wrapper && !work->has_aliases) {
        work->has_aliases = true;
        if (add_aliases(work, index) < 0)
            return -1;
    }
    if (resource->producer)
        return order_after_foreign(stream, resource->device, resource->producer, resource->address,
                                   resource->nbytes);
    /* Another library may have used the memory on the default stream. */
    return resource->address ? stream_follow_all(stream, resource->device->legacy) : 0;
}

static int follow_foreign(const Work *work)
{
    for (size_t i = 0; i < work->foreign_count; i++) {
        const ForeignMemory *foreign = &work->foreign[i];
        if (order_after_foreign(work->stream, foreign->device, foreign->producer, foreign->address,
                                foreign->nbytes) < 0)
            return -1;
    }
    return 0;
}

static int order(Work *work)
{
    Stream *stream = work->stream;
    for (size_t i = 0; i < work->count; i++) {
        const Resource *resource = work->resources[i];
        if (resource->device->lost)
            return device_fail_pending(resource->device);
        if ((unlikely(!resource_is_only_on(resource, stream)) && follow_uses(work, resource) < 0) ||
            (unlikely(resource->producer || resource->sharing) &&
             follow_other_libraries(work, i) < 0))
            return -1;
    }
    return unlikely(work->foreign_count) ? follow_foreign(work) : 0;
}

RARE int check_none_stale(const Work *work)
{
    for (size_t i = 0; i < work->count; i++)
        if (resource_check_not_stale(work->resources[i]) < 0)
            return -1;
    return 0;
}

/* A graph outlives the call, so it keeps foreign arrays as resources. */
RARE int begin_recording(Work *work)
{
    if (work->graph->base.device != work->device)
        return fail(FAIL_VALUE,
                    "the graph being captured is for device %d, and this work for device %d",
                    work->graph->base.device->ordinal, work->device->ordinal);
    work->may_overlap = work->graph->last == work->graph->last_launch;
    for (size_t i = 0; i < work->foreign_count; i++) {
        Resource *wrapped = storage_wrap(&work->foreign[i]);
        int status = work_add(work, wrapped);
        resource_release(wrapped);
        if (status < 0)
            return -1;
    }
    return check_none_stale(work) < 0 ? -1 : graph_keep(work->graph, work->resources, work->count);
}

RARE int refuse_stream(const Stream *stream, const Device *device)
{
    if (stream->device->lost)
        return device_fail_pending(stream->device);
    return fail(FAIL_VALUE, "the stream belongs to device %d, and this work runs on device %d",
                stream->device->ordinal, device->ordinal);
}

int work_begin(Work *work, Device *device, Stream *stream)
{
    if (device_enter(device, &work->previous) < 0)
        return -1;
    work->entered = true;
    work->device = device;
    work->graph = work->runs_now ? NULL : graph_being_recorded();
    if (unlikely(work->graph))
        return begin_recording(work);
    if (!stream)
        stream = work_default_stream(work, device);
    if (unlikely(stream->device != device))
        return refuse_stream(stream, device);
    work->stream = stream_retain(stream);
    work->captured = stream_is_captured(stream);
    if (likely(!work->captured) &&
        ((unlikely(stream->kept_bytes > MAX_KEPT_BYTES) && limit_kept_memory(stream) < 0) ||
         (unlikely(stream->queued - stream->checkpoint >= CHECK_TICKS) && limit_queue(stream) < 0)))
        return -1;
    if (unlikely(runtime.has_batches) && device->demand_for_moves > 0)
        batch_load_moves(device);
    work->may_overlap = !stream->bars_overlap;
    stream->bars_overlap = true;
    if (unlikely(work->has_holders) && work->runs_code && add_held_resources(work) < 0)
        return -1;
    if (unlikely(work->captured))
        return check_none_stale(work) < 0
                   ? -1
                   : foreign_capture_keep(stream, work->resources, work->count);
    work->begun = order(work) == 0;
    if (unlikely(runtime.has_batches) && !work->foreign_count && !work->waits)
        work->may_defer = batch_may_defer(stream, work->resources, work->count);
    return work->begun ? 0 : -1;
}

RARE void begin_loan(Stream *stream, const ForeignMemory *foreign, uint64_t tick)
{
    Owner *owner = owner_new(foreign->owner);
    if (owner)
        loan_begin(stream, owner, foreign->address, foreign->nbytes, tick);
    else /* work that cannot be tracked must not stay queued */
        note_driver(stream->device, cu.cuStreamSynchronize(stream_handle(stream)));
}

/* The libraries of foreign arrays go on using them on their own streams. */
static int lead(Stream *producer, const Work *work, uint64_t tick)
{
    return unlikely(producer && producer != work->stream)
               ? stream_follow(producer, work->stream, tick)
               : 0;
}

static int note_foreign_uses(const Work *work, uint64_t tick, int status)
{
    Stream *stream = work->stream;
    for (size_t i = 0; i < work->foreign_count; i++) {
        const ForeignMemory *foreign = &work->foreign[i];
        if (unlikely(!loan_renew(stream, foreign->owner, foreign->address, foreign->nbytes, tick)))
            begin_loan(stream, foreign, tick);
        if (status == 0)
            status = lead(foreign->producer, work, tick);
    }
    for (size_t i = 0; work->has_producers && status == 0 && i < work->count; i++)
        status = lead(work->resources[i]->producer, work, tick);
    return status;
}

static void release_foreign(const Work *work)
{
    if (work->begun)
        resources_poll_if_due(work->device);
    for (size_t i = 0; i < work->foreign_count; i++)
        stream_release(work->foreign[i].producer);
}

int work_end(Work *work, int status)
{
    uint64_t tick = 0;
    if (likely(work->begun)) {
        tick = stream_tick(work->stream, work->ticks);
        if (work->runs_code)
            work->device->last_to_run_code = work->stream;
        for (size_t i = 0; i < work->count; i++)
            resource_stamp(work->resources[i], work->stream, tick);
        if (unlikely(work_has_foreign(work)))
            status = note_foreign_uses(work, tick, status);
    }
    if (likely(work->entered))
        device_leave(work->device, work->previous);
    if (unlikely(work->host_reads || work->waits) && work->begun && status == 0)
        status = wait_for_tick(work->stream, tick);
    if (unlikely(work->foreign_count))
        release_foreign(work);
    stream_release(work->stream);
    for (size_t i = 0; i < work->count; i++)
        resource_release(work->resources[i]);
    if (unlikely(work->resources != work->inline_resources))
        free(work->resources);
    return status;
}
