/* The boundary, and the locking rule: each function of runtime.h takes the lock, turns leases into
 * resources that it has retained, and calls inwards. Only what never changes is read without. */
#include "runtime/runtime.h"

#include <string.h>

#include "base/duration.h"
#include "runtime/batch/batch.h"
#include "runtime/devices.h"
#include "runtime/graph/replay.h"
#include "runtime/launch.h"
#include "runtime/launch_limits.h"
#include "runtime/linker.h"
#include "runtime/memory/addressees.h"
#include "runtime/memory/aliases.h"
#include "runtime/memory/holds.h"
#include "runtime/memory/lease.h"
#include "runtime/memory/pinning.h"
#include "runtime/memory/sweep.h"
#include "runtime/order/event.h"
#include "runtime/order/wait.h"
#include "runtime/output.h"
#include "runtime/tensor_map.h"
#include "runtime/texture.h"
#include "runtime/transfer/host_copy.h"
#include "runtime/transfer/host_transfer.h"
#include "runtime/transfer/result_memory.h"

static int unlock_with(int status)
{
    unlock();
    return status;
}

static void *unlock_with_handle(void *handle)
{
    unlock();
    return handle;
}

/* Takes the lock, and a reference to the lease's resource; NULL if it is closed. */
static void *lock_and_claim(const Lease *lease)
{
    lock();
    return lease_claim(lease);
}

static int release_and_unlock(void *claimed, int status)
{
    resource_release(claimed);
    return unlock_with(status);
}

static void after_fork_in_child(void)
{
    mutex_init(&runtime.lock);
    chore_forget(&runtime.sweeper);
    runtime.forked = runtime.started;
}

int runtime_init(const RuntimeHooks *hooks)
{
    runtime.hooks = *hooks;
    runtime.sweeper = (Chore){"cuda_ext-sweep", sweep, 25 * MILLISECOND, .lock = MUTEX_INIT,
                              .changed = CONDITION_INIT};
    return at_fork(NULL, NULL, after_fork_in_child) ? fail_without_words(FAIL_HOST_MEMORY) : 0;
}

RuntimeError runtime_take_error(void)
{
    return error_take();
}

bool runtime_has_leftovers(void)
{
    return atomic_load_explicit(&runtime.has_leftovers, memory_order_relaxed);
}

Leftover runtime_take_leftover(void)
{
    lock();
    Leftover leftover = {0};
    leftover.output = output_take(&leftover.output_bytes);
    leftover.owner = owner_take_dropped();
    atomic_store_explicit(&runtime.has_leftovers, owner_any_dropped(), memory_order_relaxed);
    unlock();
    return leftover;
}

void runtime_stop_sweeping(void)
{
    /* It may be behind an endless kernel. */
    void *paused = runtime.hooks.pause();
    chore_stop(&runtime.sweeper, SECOND);
    runtime.hooks.resume(paused);
}

void *runtime_malloc(size_t nbytes)
{
    return try_allocate(nbytes);
}

ptrdiff_t runtime_fail_allocation(ptrdiff_t nth)
{
    return fail_allocation(nth);
}

bool runtime_keep_spare_blocks(bool keeps)
{
    lock();
    bool before = runtime.keeps_spare_blocks;
    runtime.keeps_spare_blocks = keeps;
    return unlock_with(before);
}

bool runtime_sweep(bool sweeps)
{
    return chore_enable(&runtime.sweeper, sweeps);
}

/* The driver and its devices */

int runtime_start(const char *library, DriverRefusal *refusal)
{
    lock();
    return unlock_with(devices_start(library, refusal));
}

bool runtime_is_started(void)
{
    return runtime.started;
}

bool runtime_is_cpu(void)
{
    return runtime.started && driver_is_cpu();
}

bool runtime_is_forked(void)
{
    return runtime.forked;
}

int runtime_watch(unsigned modes)
{
    lock();
    return unlock_with(check_process() < 0 ? -1 : devices_watch(modes));
}

bool runtime_is_watching(void)
{
    return runtime.watch_modes != 0;
}

char *runtime_take_counts(void)
{
    char *counts = cu.take_counts && !runtime.forked ? cu.take_counts() : strdup("[]");
    if (!counts)
        fail_without_words(FAIL_HOST_MEMORY);
    return counts;
}

int runtime_driver_version(void)
{
    return runtime.driver_version;
}

int runtime_device_count(void)
{
    return runtime.device_count;
}

int runtime_device_name(int ordinal, char *name, int capacity)
{
    lock();
    return unlock_with(device_name(ordinal, name, capacity));
}

int runtime_device_uuid(int ordinal, char uuid[UUID_BYTES])
{
    lock();
    return unlock_with(device_uuid(ordinal, uuid));
}

bool runtime_device_reaches(int ordinal, int peer)
{
    return !runtime.forked && device_reaches(ordinal, peer);
}

int runtime_compute_capability(int ordinal, int *major, int *minor)
{
    lock();
    return unlock_with(device_compute_capability(ordinal, major, minor));
}

int runtime_device_attribute(int ordinal, int attribute, int *value)
{
    lock();
    return unlock_with(device_attribute(ordinal, (CUdevice_attribute)attribute, value));
}

int runtime_memory_in_use(int ordinal, size_t *nbytes)
{
    lock();
    return unlock_with(device_memory_in_use(ordinal, nbytes));
}

int runtime_synchronize(void)
{
    lock();
    return unlock_with(devices_synchronize());
}

Device *runtime_device(int ordinal)
{
    Device *device = runtime.devices[ordinal];
    if (likely(device))
        return device;
    lock();
    return unlock_with_handle(device_get(ordinal));
}

int runtime_device_ordinal(const Device *device)
{
    return device->ordinal;
}

int runtime_enter_context(Device *device, void **previous)
{
    CUcontext context;
    lock();
    int status = device_enter(device, &context);
    *previous = context;
    return unlock_with(status);
}

void runtime_leave_context(Device *device, void *previous)
{
    device_leave(device, previous);
}

int runtime_memory_info(Device *device, size_t *free_bytes, size_t *total_bytes)
{
    lock();
    return unlock_with(device_memory_info(device, free_bytes, total_bytes));
}

int runtime_get_limit(Device *device, Limit limit, size_t *value)
{
    lock();
    return unlock_with(device_get_limit(device, limit, value));
}

int runtime_set_limit(Device *device, Limit limit, const char *name, size_t value)
{
    lock();
    return unlock_with(device_set_limit(device, limit, name, value));
}

int runtime_trim(Device *device)
{
    lock();
    return unlock_with(storage_trim(device));
}

/* Streams and events */

Stream *runtime_stream_create(Device *device, int priority)
{
    lock();
    return unlock_with_handle(stream_create(device, priority));
}

Stream *runtime_default_stream(Device *device)
{
    lock();
    return unlock_with_handle(stream_retain(device->legacy));
}

Stream *runtime_stream_adopt(Device *device, ForeignStream foreign)
{
    lock();
    return unlock_with_handle(stream_adopt(device, foreign));
}

bool runtime_knows_stream(Device *device, void *handle)
{
    lock();
    const Stream *stream = stream_find(device, handle);
    return unlock_with(stream && stream->kind != STREAM_BORROWED);
}

void runtime_stream_release(Stream *stream)
{
    lock();
    stream_release(stream);
    unlock();
}

Device *runtime_stream_device(const Stream *stream)
{
    return stream->device;
}

void *runtime_stream_handle(Stream *stream, bool shares)
{
    lock();
    if (shares)
        stream_share(stream);
    return unlock_with_handle(stream_handle(stream));
}

int runtime_stream_is_done(Stream *stream)
{
    lock();
    return unlock_with(event_is_done(NULL, stream, stream->queued));
}

int runtime_stream_synchronize(Stream *stream)
{
    lock();
    return unlock_with(wait_for_stream(stream));
}

int runtime_stream_follow(Stream *stream, Stream *leader)
{
    lock();
    if (check_process() < 0)
        return unlock_with(-1);
    return unlock_with(leader ? stream_follow_all(stream, leader) : stream_join(stream));
}

Event *runtime_event_record(Stream *stream)
{
    lock();
    return unlock_with_handle(event_record(stream));
}

void runtime_event_free(Event *event)
{
    lock();
    event_free(event);
    unlock();
}

int runtime_event_is_done(Event *event)
{
    lock();
    return unlock_with(event_is_done(event->handle, event->stream, event->tick));
}

int runtime_event_synchronize(Event *event)
{
    lock();
    return unlock_with(wait_for_event(event->handle, event->stream, event->tick));
}

bool runtime_event_is_over(Event *event)
{
    lock();
    return unlock_with(event_is_over(event));
}

int runtime_event_finish(Event *event)
{
    lock();
    return unlock_with(event_finish(event));
}

int runtime_event_lead(Event *event, Stream *follower)
{
    lock();
    return unlock_with(event_lead(event, follower));
}

int runtime_event_elapsed_ms(Event *start, Event *end, float *milliseconds)
{
    lock();
    return unlock_with(event_elapsed_ms(start, end, milliseconds));
}

/* Leases */

Device *runtime_lease_device(const Lease *lease)
{
    return lease->device;
}

uintptr_t runtime_lease_address(const Lease *lease)
{
    return lease->address;
}

size_t runtime_lease_bytes(const Lease *lease)
{
    return lease->nbytes;
}

bool runtime_lease_is_open(const Lease *lease)
{
    return atomic_load_explicit(&lease->resource, memory_order_relaxed) != NULL;
}

size_t runtime_lease_close(Lease *lease)
{
    lock();
    const Resource *resource = lease->resource;
    size_t exports = resource ? resource->exports : 0;
    if (!exports)
        lease_close(lease);
    unlock();
    return exports;
}

void runtime_lease_free(Lease *lease)
{
    lock();
    lease_free(lease);
    unlock();
}

Lease *runtime_lease_duplicate(Lease *lease)
{
    return unlock_with_handle(lease_new(lock_and_claim(lease)));
}

void *runtime_lease_sole_owner(Lease *lease)
{
    lock();
    const Resource *resource = lease->resource;
    bool is_sole =
        resource && resource->owner && resource->references == 1 && resource_is_idle(resource);
    return unlock_with_handle(is_sole ? resource->owner->object : NULL);
}

int runtime_export_begin(Lease *lease)
{
    lock();
    Resource *resource = lease_resource(lease);
    if (resource) {
        resource->exports++;
        resource_expose(resource);
    }
    return unlock_with(resource ? 0 : -1);
}

void runtime_export_end(Lease *lease)
{
    lock();
    lease_resource(lease)->exports--;
    unlock();
}

int runtime_hand_over(Lease *lease, Stream *consumer)
{
    Resource *resource = lock_and_claim(lease);
    return release_and_unlock(resource, resource ? aliases_hand_over(resource, consumer) : -1);
}

void runtime_lease_expose(Lease *lease)
{
    lock();
    if (lease->resource)
        resource_expose(lease->resource);
    unlock();
}

bool runtime_lease_is_shared(const Lease *lease)
{
    lock();
    const Resource *resource = lease->resource;
    return unlock_with(resource && resource->sharing);
}

int runtime_lease_note_use(Lease *lease, Stream *stream)
{
    Resource *resource = lock_and_claim(lease);
    if (resource && !stream_is_captured(stream))
        resource_stamp(resource, stream, stream_tick(stream, 1));
    return release_and_unlock(resource, resource ? 0 : -1);
}

int runtime_lease_wait(Lease *lease)
{
    Resource *resource = lock_and_claim(lease);
    return release_and_unlock(resource, resource ? wait_for_resource(resource) : -1);
}

int runtime_wait_for_host(const Layout *host)
{
    if (!runtime.has_host_memory)
        return 0;
    lock();
    return unlock_with(wait_for_host_memory(host));
}

/* Memory */

Lease *runtime_allocate(Device *device, Stream *stream, Memory memory, size_t nbytes)
{
    lock();
    if (unlikely(memory_is_host_visible(memory)))
        runtime.has_host_memory = true;
    return unlock_with_handle(
        lease_new(storage_allocate(device, stream ? stream : device->legacy, memory, nbytes)));
}

Lease *runtime_wrap(const ForeignMemory *foreign, bool lasting)
{
    lock();
    Resource *storage = storage_wrap(foreign);
    if (storage && lasting)
        resource_outlive_call(storage);
    return unlock_with_handle(lease_new(storage));
}

Lease *runtime_pin(const ForeignMemory *memory, bool is_read_only)
{
    lock();
    return unlock_with_handle(lease_new(pin_in_place(*memory, is_read_only)));
}

int runtime_finish_unpinning(const Lease *closed)
{
    lock();
    return unlock_with(finish_unpinning(closed->address, closed->nbytes));
}

int runtime_locate(Device *current, uintptr_t address, Whereabouts *whereabouts)
{
    lock();
    return unlock_with(storage_locate(current, address, whereabouts));
}

int runtime_share(Lease *lease, char handle[IPC_HANDLE_BYTES])
{
    Resource *storage = lock_and_claim(lease);
    return release_and_unlock(storage, storage ? storage_share(storage, handle) : -1);
}

Lease *runtime_open_shared(Device *device, const char handle[IPC_HANDLE_BYTES], size_t nbytes)
{
    lock();
    return unlock_with_handle(lease_new(storage_open_shared(device, handle, nbytes)));
}

void *runtime_result_take(size_t nbytes)
{
    return result_memory_take(nbytes);
}

void runtime_result_give(void *memory, size_t nbytes)
{
    result_memory_give(memory, nbytes);
}

/* Copies */

/* Its resource is NULL if the lease is closed. */
static Region claim_region(const View *view)
{
    return (Region){lease_claim(view->lease), view->memory, view->layout};
}

int runtime_copy(const View *target, const View *source, Stream *stream)
{
    lock();
    Region to = claim_region(target), from = claim_region(source);
    int status = to.resource && from.resource ? copy_on_device(&to, &from, stream) : -1;
    resource_release(from.resource);
    return release_and_unlock(to.resource, status);
}

int runtime_fill(const View *target, const Layout *item, size_t swap, Stream *stream)
{
    unsigned char packed[MAX_FILL_ITEMSIZE];
    host_gather(packed, item, swap);
    lock();
    Region to = claim_region(target);
    return release_and_unlock(to.resource, to.resource ? fill_on_device(&to, packed, stream) : -1);
}

int runtime_write(const View *target, const Layout *host, size_t swap, Stream *stream)
{
    return runtime_write_converted(target, host, swap, NULL, stream);
}

int runtime_write_converted(const View *target, const Layout *host, size_t swap,
                            const Conversion *conversion, Stream *stream)
{
    HostSide side = {*host, swap, .conversion = conversion};
    lock();
    Region to = claim_region(target);
    bool is_ready = to.resource && wait_for_host_array(host) == 0;
    return release_and_unlock(to.resource, is_ready ? copy_from_host(&to, &side, stream) : -1);
}

int runtime_write_pointers(const View *target, const Layout *host, size_t swap,
                           const StoredPointer *pointers, size_t pointer_count, Stream *stream)
{
    lock();
    Region to = claim_region(target);
    bool is_ready = to.resource && wait_for_host_array(host) == 0;
    return release_and_unlock(
        to.resource,
        is_ready ? upload_with_pointers(&to, host, swap, pointers, pointer_count, stream) : -1);
}

int runtime_read(const Layout *host, size_t swap, const Conversion *conversion, const View *source,
                 Stream *stream)
{
    HostSide side = {*host, swap, .conversion = conversion};
    lock();
    Region from = claim_region(source);
    bool is_ready = from.resource && wait_for_host_array(host) == 0;
    return release_and_unlock(from.resource, is_ready ? copy_to_host(&side, &from, stream) : -1);
}

int runtime_can_read_at_once(Lease *lease, Memory memory)
{
    Resource *resource = lock_and_claim(lease);
    return release_and_unlock(resource, resource ? needs_no_wait(resource, memory) : -1);
}

bool runtime_convert_start(void *packed, size_t nbytes, const Layout *host, size_t swap,
                           const Conversion *conversion)
{
    HostPass pass;
    host_pass_init(&pass, &(HostSide){*host, swap, .conversion = conversion}, true);
    return host_pass_run(&pass, packed, 0, nbytes, CACHE_AS_USUAL);
}

Lease *runtime_upload(Device *device, const Layout *host, size_t swap,
                      const StoredPointer *pointers, size_t pointer_count, Stream *stream)
{
    lock();
    Resource *packed =
        wait_for_host_array(host) < 0 ? NULL : upload_packed(device, host, swap, stream);
    if (packed && holds_store(packed, pointers, pointer_count) < 0) {
        resource_release(packed);
        packed = NULL;
    }
    return unlock_with_handle(lease_new(packed));
}

/* Stored pointers */

WordBounds runtime_word_bounds(void)
{
    return addressee_bounds();
}

int runtime_find_target(Device *device, uintptr_t word, WordUse use, StoredPointer *found)
{
    lock();
    Resource *target = addressee_find(device, word, use);
    found->target = NULL;
    if (!target)
        return unlock_with(use == WORD_POINTER && address_is_freed(device, word));
    found->kind = target->was_read ? target->read_kind : 0;
    found->target = lease_new(resource_retain(target));
    return unlock_with(found->target ? 0 : -1);
}

void runtime_note_bare_address(Lease *lease)
{
    lock();
    if (lease->resource)
        lease_resource(lease)->has_bare_address = true;
    unlock();
}

int runtime_claim_targets(const View *view, Lease **claim)
{
    lock();
    Resource *holder = lease_resource(view->lease), *made = NULL;
    int status = holder ? holds_claim(holder, &view->layout, &made) : -1;
    *claim = status == 0 && made ? lease_new(made) : NULL;
    return unlock_with(made && !*claim ? -1 : status);
}

size_t runtime_held_kinds(const Lease *lease, const Layout *layout, uintptr_t kinds[MAX_HELD_KINDS])
{
    lock();
    Resource *holder = lease->resource;
    size_t count = holder ? holds_kinds(holder, layout, kinds) : 0;
    unlock();
    return count;
}

/* Textures and surfaces */

Lease *runtime_texture_create(Device *device, const TextureFormat *format, const View *texels)
{
    lock();
    Region region = claim_region(texels);
    Texture *texture = region.resource ? texture_create(device, format, &region) : NULL;
    resource_release(region.resource);
    Lease *lease = texture ? lease_new(&texture->base) : NULL;
    if (lease) {
        lease->address = texture->handle;
        range_add(format->is_surface ? &surface_ranges : &texture_ranges, &texture->base.range,
                  &texture->base, texture->handle, 1);
    }
    return unlock_with_handle(lease);
}

Lease *runtime_texture_memory(Lease *texture)
{
    lock();
    const Texture *open = (Texture *)lease_resource(texture);
    return unlock_with_handle(open ? lease_new(resource_retain(texture_memory(open))) : NULL);
}

int runtime_texture_copy(Lease *texture, const View *packed, Stream *stream, bool reads)
{
    Texture *claimed = lock_and_claim(texture);
    Region region = claim_region(packed);
    int status = claimed && region.resource ? texture_copy(claimed, &region, stream, reads) : -1;
    resource_release(region.resource);
    return release_and_unlock(claimed, status);
}

bool runtime_has_textures(void)
{
    return atomic_load_explicit(&runtime.texture_count, memory_order_relaxed);
}

bool runtime_reaches_texture(const Lease *module, const StoredPointer *pointers, size_t count)
{
    lock();
    bool reaches = leads_to_texture(module->resource);
    for (size_t i = 0; i < count && !reaches; i++)
        reaches = leads_to_texture(pointers[i].target->resource);
    return unlock_with(reaches);
}

void runtime_consider_texture(const Lease *lease, TextureSearch *search)
{
    lock();
    texture_consider(lease->resource, search);
    unlock();
}

void runtime_search_textures(const Lease *holder, uintptr_t start, uintptr_t end, SearchDepth depth,
                             TextureSearch *search)
{
    lock();
    textures_search(holder->resource, start, end, depth, search);
    unlock();
}

/* Tensor maps */

int runtime_encode_tensor_map(const View *array, const TensorMapFormat *format,
                              char encoded[TENSOR_MAP_BYTES])
{
    lock();
    return unlock_with(tensor_map_encode(array->lease->device, &array->layout, format, encoded));
}

/* Modules */

Lease *runtime_module_create(Device *device)
{
    lock();
    return unlock_with_handle(lease_new((Resource *)module_create(device)));
}

int runtime_module_load(Lease *module, size_t index, const void *image, const char *name,
                        bool prints, uint64_t tag)
{
    Module *claimed = lock_and_claim(module);
    if (claimed)
        claimed->prints |= prints;
    return release_and_unlock(claimed,
                              claimed ? module_load(claimed, index, image, name, tag) : -1);
}

int runtime_find_variable(Lease *module, size_t part, const char *entry, uintptr_t *address,
                          size_t *nbytes)
{
    Module *claimed = lock_and_claim(module);
    return release_and_unlock(
        claimed, claimed ? module_find_variable(claimed, part, entry, address, nbytes) : -1);
}

Function *runtime_find_function(Lease *module, size_t part, const char *entry, const char *name)
{
    Module *claimed = lock_and_claim(module);
    Function *function = claimed ? module_find_function(claimed, part, entry, name) : NULL;
    release_and_unlock(claimed, 0);
    return function;
}

const FunctionFacts *runtime_function_facts(const Function *function)
{
    return &function->facts;
}

int runtime_get_carveout(Lease *module, const Function *function, int *percent)
{
    Module *claimed = lock_and_claim(module);
    return release_and_unlock(claimed,
                              claimed ? function_get_carveout(claimed, function, percent) : -1);
}

int runtime_set_carveout(Lease *module, Function *function, int percent)
{
    Module *claimed = lock_and_claim(module);
    return release_and_unlock(claimed,
                              claimed ? function_set_carveout(claimed, function, percent) : -1);
}

void *runtime_module_handle(Lease *module)
{
    lock();
    Module *open = (Module *)lease_resource(module);
    return unlock_with_handle(open ? module_expose(open) : NULL);
}

int runtime_parameter_size(Lease *module, const Function *function, size_t index, size_t *size)
{
    Module *claimed = lock_and_claim(module);
    return release_and_unlock(
        claimed, claimed ? function_parameter_size(claimed, function, index, size) : -1);
}

int runtime_link(Device *device, Link *link)
{
    lock();
    return unlock_with(link_run(device, link));
}

/* Launches */

int runtime_launch(const Launch *launch)
{
    lock();
    return unlock_with(launch_run(launch));
}

void runtime_cover(LaunchShape *shape, const Function *function, const uint64_t threads[3],
                   bool has_block)
{
    launch_cover(shape, function, threads, has_block);
}

int runtime_occupancy(Lease *module, Function *function, const LaunchShape *shape, int *blocks)
{
    Module *claimed = lock_and_claim(module);
    return release_and_unlock(
        claimed, claimed ? launch_occupancy(module->device, function, shape, blocks) : -1);
}

/* Batches */

int runtime_batch_begin(const void *block)
{
    lock();
    return unlock_with(batch_begin(block));
}

int runtime_batch_end(const void *block)
{
    lock();
    return unlock_with(batch_end(block));
}

/* Graphs */

Lease *runtime_graph_begin(Device *device, bool (*applies)(const void *block), const void *block)
{
    lock();
    Graph *graph = graph_begin(device, applies, block);
    Lease *lease = lease_new((Resource *)graph);
    if (graph && !lease)
        graph_end(graph, false);
    return unlock_with_handle(lease);
}

bool runtime_is_recording(const Lease *graph)
{
    return graph ? graph_is_open_here(graph->resource) : graph_being_recorded() != NULL;
}

int runtime_graph_end(Lease *graph, bool keep)
{
    lock();
    return unlock_with(graph_end((Graph *)graph->resource, keep));
}

int runtime_graph_launch(Lease *graph, Stream *stream, bool catches_output)
{
    Graph *claimed = lock_and_claim(graph);
    return release_and_unlock(claimed,
                              claimed ? graph_launch(claimed, stream, catches_output) : -1);
}
