/* The commands that a batch has deferred on one stream, and the chains that run them. Nothing here
 * sets an error, or gives up the lock. */
#ifndef CX_RUNTIME_BATCH_GROUP_H
#define CX_RUNTIME_BATCH_GROUP_H

#include "runtime/batch/chain.h"
#include "runtime/device.h"

/* A stream beyond these takes the group that was used least recently, which bounds the chains. */
enum { MAX_GROUPS = 8 };
/* Of one command, with the pointers to them; and of all. */
enum { MAX_ARGUMENT_BYTES = 8 << 10, GROUP_ARGUMENT_BYTES = 128 << 10 };

typedef struct {
    ListNode link;
    Stream *stream; /* not a reference; NULL if it is free */
    Device *device;
    size_t count, argument_bytes;
    size_t period;  /* the least at which the configurations repeat; else `count` */
    int64_t begun;  /* the time of its first command */
    size_t pause;   /* how many of the next commands are not deferred */
    size_t penalty; /* the last pause, until a group has been on time */
    Command commands[MAX_CHAIN_NODES];
    Chain chains[MAX_CHAIN_NODES + 1]; /* by their length */
    _Alignas(16) unsigned char arguments[GROUP_ARGUMENT_BYTES];
} Group;

/* Most recently used first. */
extern LinkedList groups;

static inline bool group_has_room_for(size_t argument_count, size_t nbytes)
{
    return (argument_count + 1) * sizeof(void *) + nbytes <= MAX_ARGUMENT_BYTES;
}

/* Returns room for the bytes of its arguments, which the command's `arguments` are to point to. The
 * group is not full. */
void *group_add(Group *group, const Configuration *configuration, size_t argument_count,
                size_t nbytes);
bool group_is_full(const Group *group);
/* Whether its commands have waited longer than a chain can make up for. */
bool group_is_late(const Group *group);
/* Queues the commands, and forgets them. The context is current. Where one fails, the rest are
 * dropped. */
CUresult group_queue(Group *group, CUstream stream, bool may_chain);
void group_clear(Group *group);

void group_destroy_chains(Group *group);
/* Those of all groups of the device. */
void groups_destroy_chains(Device *device);

#endif
