#include "runtime/batch/batch.h"

#include <stdlib.h>
#include <string.h>

#include "base/duration.h"
#include "os/clock.h"

/* A stream that is known to be idle gets this much at once, to work on while a group fills. */
enum { LEAD_TICKS = 4 };
enum { COMMANDS_BETWEEN_LOADS = 64 };
static const int64_t IDLE_PATIENCE_NS = 100 * MICROSECOND;

typedef struct {
    ListNode link;
    const void *block;
    ThreadId thread;
} OpenBatch;

static LinkedList open_batches; /* innermost first */

int batch_begin(const void *block)
{
    OpenBatch *batch = allocate(sizeof *batch);
    if (!batch)
        return -1;
    batch->block = block;
    batch->thread = thread_id();
    list_put_first(&open_batches, &batch->link);
    runtime.has_batches = true;
    return 0;
}

/* One of this thread if there is one. A generator can be left on another. */
static OpenBatch *find_open(const void *block)
{
    OpenBatch *found = NULL;
    for (ListNode *node = open_batches.first; node; node = node->next) {
        OpenBatch *batch = LIST_ITEM(node, OpenBatch, link);
        if (batch->block == block && (found = batch)->thread == thread_id())
            break;
    }
    return found;
}

int batch_end(const void *block)
{
    OpenBatch *batch = find_open(block);
    if (!batch)
        return 0;
    list_remove(&open_batches, &batch->link);
    free(batch);
    Device *failed = streams_flush();
    runtime.has_batches = open_batches.first != NULL;
    return failed ? device_fail_pending(failed) : 1;
}

static bool is_in_batch(void)
{
    for (ListNode *node = open_batches.first; node; node = node->next)
        if (LIST_ITEM(node, OpenBatch, link)->thread == thread_id())
            return true;
    return false;
}

bool batch_may_defer(const Stream *stream, Resource *const *resources, size_t count)
{
    if (stream->shared || stream->queued - stream->completed < LEAD_TICKS)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!resource_is_private(resources[i]))
            return false;
    return is_in_batch();
}

/* After launch_check, what is left to refuse is a kernel that cannot run at all, a block other than
 * the one that it requires, and a grid that its cluster does not divide. */
bool batch_trusts_launch(const Function *function, const LaunchShape *shape)
{
    return !function->requires_cluster &&
           (function->takes_any_block ||
            memcmp(function->taken_block, shape->block, sizeof shape->block) == 0);
}

void batch_note_launch(Function *function, const LaunchShape *shape)
{
    function->takes_any_block |= function->taken_block[0] && !batch_trusts_launch(function, shape);
    memcpy(function->taken_block, shape->block, sizeof shape->block);
}

static Group *take_group(Stream *stream)
{
    Group *group = groups.last ? LIST_ITEM(groups.last, Group, link) : NULL;
    if (!group || (group->stream && groups.count < MAX_GROUPS))
        group = try_allocate(sizeof *group);
    if (!group)
        return NULL;
    if (group->stream)
        stream_give_up_group(group->stream);
    group->stream = stream;
    group->device = stream->device;
    group->pause = group->penalty = 0;
    list_put_first(&groups, &group->link);
    return stream->group = group;
}

/* NULL if the command is not to be deferred. */
static Group *group_for_command(Stream *stream)
{
    Group *group = likely(stream->group) ? stream->group : take_group(stream);
    if (group && unlikely(group->pause)) {
        group->pause--;
        return NULL;
    }
    return group;
}

static bool finish_command(Group *group)
{
    if (group_is_full(group))
        stream_flush(group->stream);
    else if (group->count == 1) /* in case nothing follows */
        chore_request(&runtime.sweeper);
    return true;
}

bool batch_defer_launch(Stream *stream, CUfunction function, const LaunchShape *shape,
                        const PackedArguments *arguments, bool pdl)
{
    size_t count = arguments->count, nbytes = arguments->nbytes;
    Group *group = group_has_room_for(count, nbytes) ? group_for_command(stream) : NULL;
    if (!group)
        return false;
    Configuration configuration = {
        .function = function, .shared = (unsigned)shape->shared, .pdl = pdl};
    for (int axis = 0; axis < 3; axis++) {
        configuration.grid[axis] = (unsigned)shape->grid[axis];
        configuration.block[axis] = (unsigned)shape->block[axis];
    }
    char *kept = group_add(group, &configuration, count, nbytes);
    void **pointers = group->commands[group->count - 1].arguments;
    for (size_t i = 0; i < count; i++)
        pointers[i] = kept + ((char *)arguments->slots[i] - (char *)arguments->slots[0]);
    if (count)
        memcpy(kept, arguments->slots[0], nbytes);
    return finish_command(group);
}

static bool is_soon_idle(Device *device)
{
    for (int64_t end = monotonic_ns() + IDLE_PATIENCE_NS; device->busy_streams.first;) {
        if (monotonic_ns() > end)
            return false;
        stream_poll(LIST_ITEM(device->busy_streams.first, Stream, busy_link));
    }
    return true;
}

/* Loading waits for the kernels that are running, which a write or a fill never does. A device that
 * is never idle is not waiting for the host, and so has no use for a batch. */
void batch_load_moves(Device *device)
{
    Aside aside;
    device->demand_for_moves = -COMMANDS_BETWEEN_LOADS;
    if ((!driver_is_cpu() && !is_soon_idle(device)) ||
        device_enter_aside(device, &aside) != CUDA_SUCCESS)
        return;
    MoveKernels kernels;
    void *paused = blocking_begin();
    CUresult code = moves_load(&kernels);
    blocking_end(paused);
    device_leave_aside(device, &aside);
    if (code == CUDA_SUCCESS) { /* if two threads race, both modules stay */
        device->moves = kernels;
        device->demand_for_moves = 0;
    }
}

/* The driver's copies need no multiprocessor, and a kernel on another stream may keep them all
 * until a write arrives. So a move becomes a kernel only behind one, or on a device of its own. */
static bool may_take_multiprocessor(const Stream *stream)
{
    return stream->device->last_to_run_code == stream || stream->device->busy_streams.count == 1;
}

/* `bytes` are those of a write, or NULL. */
static bool defer_move(Stream *stream, Move move, const void *bytes)
{
    Configuration configuration;
    Device *device = stream->device;
    size_t size = moves_plan(&configuration, &device->moves, &move, bytes != NULL);
    if (!size || !may_take_multiprocessor(stream))
        return false;
    if (unlikely(!device->moves.move)) {
        device->demand_for_moves++;
        return false;
    }
    Group *group = group_for_command(stream);
    if (!group)
        return false;
    Move *kept = group_add(group, &configuration, 1, size);
    group->commands[group->count - 1].arguments[0] = kept;
    *kept = move;
    if (bytes)
        memcpy(kept + 1, bytes, move.nbytes);
    return finish_command(group);
}

bool batch_defer_write(Stream *stream, uintptr_t target, const void *bytes, size_t nbytes)
{
    return defer_move(stream, (Move){.target = target, .nbytes = nbytes}, bytes);
}

bool batch_defer_move(Stream *stream, uintptr_t target, uintptr_t source, uint32_t pattern,
                      size_t nbytes)
{
    return defer_move(stream, (Move){target, source, nbytes, .pattern = pattern}, NULL);
}
