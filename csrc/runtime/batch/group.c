#include "runtime/batch/group.h"

#include <string.h>

#include "base/duration.h"
#include "os/clock.h"
#include "runtime/kernels/move_parameter.h"

/* Longer chains are no faster, and keep the device waiting. */
enum { USUAL_CHAIN_NODES = 16 };
enum { SHORTEST_PAUSE = 32, LONGEST_PAUSE = 1024 };
/* A chain saves about 3 us a command. */
static const int64_t LATE_NS_PER_COMMAND = 8 * MICROSECOND;

LinkedList groups;

static size_t aligned(size_t nbytes)
{
    return (nbytes + 15) / 16 * 16;
}

static bool repeats(const Group *group, size_t index)
{
    return memcmp(&group->commands[index].configuration,
                  &group->commands[index - group->period].configuration,
                  sizeof(Configuration)) == 0;
}

static void update_period(Group *group)
{
    for (size_t index = group->count - 1; index < group->count && index >= group->period;)
        index = repeats(group, index) ? index + 1 : ++group->period;
}

void *group_add(Group *group, const Configuration *configuration, size_t argument_count,
                size_t nbytes)
{
    if (!group->count) {
        group->begun = monotonic_ns();
        group->period = 1;
        list_put_first(&groups, &group->link);
    }
    unsigned char *room = group->arguments + group->argument_bytes;
    size_t pointer_bytes = aligned(argument_count * sizeof(void *));
    group->argument_bytes += pointer_bytes + aligned(nbytes);
    group->commands[group->count++] = (Command){*configuration, (void **)room};
    update_period(group);
    return room + pointer_bytes;
}

/* A node takes new arguments four times as fast as a new configuration. So a group ends where a
 * loop does, and the next one starts at the same place in it. */
bool group_is_full(const Group *group)
{
    size_t count = group->count;
    return count == MAX_CHAIN_NODES ||
           group->argument_bytes > GROUP_ARGUMENT_BYTES - MAX_ARGUMENT_BYTES ||
           (count >= USUAL_CHAIN_NODES && group->period < count && count % group->period == 0);
}

/* The CPU device runs nothing until it is waited for. */
bool group_is_late(const Group *group)
{
    return !driver_is_cpu() &&
           monotonic_ns() - group->begun > (int64_t)(group->count + 1) * LATE_NS_PER_COMMAND;
}

static CUresult queue_alone(const Command *command, CUstream stream)
{
    const Configuration *given = &command->configuration;
    if (given->is_write) {
        const Move *move = command->arguments[0];
        return cu.cuMemcpyHtoDAsync(move->target, move + 1, move->nbytes, stream);
    }
    if (given->pdl) {
        CUlaunchConfig config = {
            given->grid[0],  given->grid[1], given->grid[2], given->block[0], given->block[1],
            given->block[2], given->shared,  stream,         &PDL_ATTRIBUTE,  1};
        return cu.cuLaunchKernelEx(&config, given->function, command->arguments, NULL);
    }
    return cu.cuLaunchKernel(given->function, given->grid[0], given->grid[1], given->grid[2],
                             given->block[0], given->block[1], given->block[2], given->shared,
                             stream, command->arguments, NULL);
}

/* Where the host is slow, the device had better work meanwhile. */
static void pause_if_late(Group *group)
{
    size_t longer = group->penalty < LONGEST_PAUSE ? 2 * group->penalty : LONGEST_PAUSE;
    group->pause = group->penalty = !group_is_late(group) ? 0 : longer ? longer : SHORTEST_PAUSE;
}

CUresult group_queue(Group *group, CUstream stream, bool may_chain)
{
    size_t count = group->count;
    CUresult code = CUDA_SUCCESS;
    pause_if_late(group);
    if (!may_chain || count == 1 ||
        !chain_launch(&group->chains[count], group->commands, count, stream))
        for (size_t i = 0; code == CUDA_SUCCESS && i < count; i++)
            code = queue_alone(&group->commands[i], stream);
    group_clear(group);
    return code;
}

void group_clear(Group *group)
{
    group->count = group->argument_bytes = 0;
}

/* A lost device has taken its graphs with it. */
void group_destroy_chains(Group *group)
{
    Aside aside;
    bool has_chains = false;
    for (size_t count = 0; count <= MAX_CHAIN_NODES; count++)
        has_chains |= group->chains[count].graph != NULL;
    if (has_chains && !runtime.hooks.is_exiting() &&
        device_enter_aside(group->device, &aside) == CUDA_SUCCESS) {
        for (size_t count = 0; count <= MAX_CHAIN_NODES; count++)
            chain_destroy(&group->chains[count]);
        device_leave_aside(group->device, &aside);
    }
    memset(group->chains, 0, sizeof group->chains);
}

void groups_destroy_chains(Device *device)
{
    for (ListNode *node = groups.first; node; node = node->next)
        if (LIST_ITEM(node, Group, link)->device == device)
            group_destroy_chains(LIST_ITEM(node, Group, link));
}
