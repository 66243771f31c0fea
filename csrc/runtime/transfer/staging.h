/* Copies between ordinary host memory and contiguous device memory, at the speed of the link.
 *
 * Thread-safe, and called without the locks, with the device's context current. Copies are ordered
 * after the work already queued on `stream`, and before the work queued on it later. */
#ifndef CX_RUNTIME_TRANSFER_STAGING_H
#define CX_RUNTIME_TRANSFER_STAGING_H

#include "runtime/transfer/transfer.h"

/* Whatever the outcome, these are done with the host array when they return. An upload may still be
 * in flight on `stream`; a download has arrived. */
StagingOutcome staging_upload(const StagedCopy *copy);
StagingOutcome staging_download(const StagedCopy *copy);

/* Gives back the pinned chunks and events of `context`; the next copy takes them again. */
void staging_release(CUcontext context);
/* The same with no driver call, for a context that was reset and took them with it. */
void staging_forget(CUcontext context);

#endif
