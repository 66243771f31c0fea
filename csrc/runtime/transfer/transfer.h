/* One copy between host and device in progress: what it moves, how it waits and how it ended. */
#ifndef CX_RUNTIME_TRANSFER_TRANSFER_H
#define CX_RUNTIME_TRANSFER_TRANSFER_H

#include "driver/driver.h"
#include "runtime/transfer/host_pass.h"

typedef struct {
    CUcontext context;
    CUstream stream;
    CUdeviceptr device;   /* as many packed elements as the host has */
    const HostSide *host; /* may happen to be pinned memory */
    bool meets_pin; /* some of it is, so a part of the copy could start there and run out of it */
    /* Asked on the calling thread about every 20 ms of a long copy; true abandons it. */
    bool (*interrupted)(void *argument);
    void *argument;
} StagedCopy;

typedef struct {
    CUresult code;
    const char *call; /* the driver call that failed; NULL if the host ran out of memory */
    bool interrupted, declined;
} StagingOutcome;

typedef struct {
    const StagedCopy *copy;
    HostPass host;
    bool uploads;
    int64_t next_question; /* when to ask `interrupted` again; 0 before the clock was first read */
    StagingOutcome outcome;
} Transfer;

/* These return -1 once the transfer has failed or was given up, and `outcome` then says why. */

/* Takes the result of a driver call. The first failure is the one reported. */
int transfer_check(Transfer *transfer, CUresult code, const char *call);
/* Notes that its conversion has declined. */
int transfer_decline(Transfer *transfer);
/* Asks `interrupted`, if it is time to. */
int transfer_heed_interrupt(Transfer *transfer, int64_t now);
/* Queues a copy of the packed bytes [offset, offset + nbytes), which lie at `memory` on
 * the host. */
int transfer_queue(Transfer *transfer, void *memory, size_t offset, size_t nbytes);
/* 1 if `event`, or for NULL the stream, has completed; else 0. */
int transfer_poll(Transfer *transfer, CUevent event);
/* Polls until then. */
int transfer_wait(Transfer *transfer, CUevent event);

#endif
