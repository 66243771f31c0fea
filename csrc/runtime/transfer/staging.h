/* Copies between ordinary host memory and contiguous device memory, at the speed of the link.
 *
 * Thread-safe, and called without the GIL, with the device's context current. Copies are ordered
 * after the work already queued on `stream`, and before the work queued on it later. */
#ifndef CX_RUNTIME_TRANSFER_STAGING_H
#define CX_RUNTIME_TRANSFER_STAGING_H

#include "base/layout.h"
#include "driver/driver.h"

typedef struct {
    CUcontext context;
    CUstream stream;
    CUdeviceptr device; /* layout_count(&host) * host.itemsize packed bytes */
    Layout host;        /* may happen to be pinned memory */
    size_t swap;        /* as for host_gather */
    /* Asked on the calling thread about every 20 ms of a long copy; true abandons it. */
    bool (*interrupted)(void *argument);
    void *argument;
} StagedCopy;

typedef struct {
    CUresult code;
    const char *call; /* the driver call that failed; NULL if the host ran out of memory */
    bool interrupted;
} StagingOutcome;

/* Whatever the outcome, these are done with the host array when they return. An upload may still be
 * in flight on `stream`; a download has arrived. */
StagingOutcome staging_upload(const StagedCopy *copy);
StagingOutcome staging_download(const StagedCopy *copy);

/* Gives back the pinned chunks and events of `context`; the next copy takes them again. */
void staging_release(CUcontext context);
/* The same with no driver call, for a context that was reset and took them with it. */
void staging_forget(CUcontext context);

#endif
