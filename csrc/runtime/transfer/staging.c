/* Chooses how each copy travels: by direct DMA, by the driver's own path for pageable memory, or
 * through the pipeline. */
#include "runtime/transfer/staging.h"

#include <stdlib.h>

#include "os/clock.h"
#include "runtime/memory/address.h"
#include "runtime/transfer/chunks.h"
#include "runtime/transfer/copy_threads.h"
#include "runtime/transfer/pipeline.h"

/* The driver has room for an upload below this size, and takes it without waiting for
 * the stream. */
static const size_t DRIVER_BUFFER_BYTES = 2 << 20;
/* Too little to be worth the milliseconds that pinning a chunk takes. */
static const size_t TINY_BYTES = 64 << 10;
/* Calls that block are kept to some 10 ms, so that an interrupt is heard. */
static const size_t PINNED_PART_BYTES = 256 << 20;
static const size_t PAGEABLE_PART_BYTES = 32 << 20;
static const size_t SCRATCH_BYTES = 512 << 10;

typedef enum {
    HOST_PAGEABLE,
    HOST_PINNED,
    HOST_OTHER, /* managed, or pinned only in part: not for the driver's copies */
} HostKind;

static int find_host_kind(Transfer *transfer, HostKind *kind)
{
    AddressFacts facts;
    uintptr_t address = transfer->host.array.shape.source;
    if (transfer_check(transfer, query_address(address, &facts), "cuPointerGetAttributes") < 0)
        return -1;
    bool covered =
        facts.start <= address && address + transfer->host.nbytes <= facts.start + facts.nbytes;
    if (facts.type == 0)
        *kind = transfer->copy->meets_pin ? HOST_OTHER : HOST_PAGEABLE;
    else
        *kind = facts.type == CU_MEMORYTYPE_HOST && !facts.managed && covered ? HOST_PINNED
                                                                              : HOST_OTHER;
    return 0;
}

/* Returns once the device is done with `memory`. The driver has read a pageable source by the time
 * that its call returns. */
static int move_part(Transfer *transfer, void *memory, size_t offset, size_t nbytes, bool pinned)
{
    if (transfer_queue(transfer, memory, offset, nbytes) < 0)
        return -1;
    if (transfer->uploads && !pinned)
        return 0;
    CUstream stream = transfer->copy->stream;
    if (transfer_check(transfer, cu.cuStreamSynchronize(stream), "cuStreamSynchronize") == 0)
        return 0;
    /* The caller may free the memory next. */
    cu.cuCtxSynchronize();
    return -1;
}

static size_t next_part(const Transfer *transfer, size_t offset, size_t limit)
{
    size_t left = transfer->host.nbytes - offset;
    return left < limit ? left : limit;
}

static int move_in_place(Transfer *transfer, bool pinned)
{
    char *host = (char *)transfer->host.array.shape.source;
    for (size_t offset = 0, nbytes; offset < transfer->host.nbytes; offset += nbytes) {
        nbytes = next_part(transfer, offset, pinned ? PINNED_PART_BYTES : PAGEABLE_PART_BYTES);
        if (offset > 0 && transfer_heed_interrupt(transfer, monotonic_ns()) < 0)
            return -1;
        if (move_part(transfer, host + offset, offset, nbytes, pinned) < 0)
            return -1;
    }
    return 0;
}

static int move_through_scratch(Transfer *transfer)
{
    const HostPass *host = &transfer->host;
    size_t limit = host_pass_cut(host, SCRATCH_BYTES);
    char *scratch = malloc(next_part(transfer, 0, limit));
    if (!scratch)
        return transfer_check(transfer, CUDA_ERROR_OUT_OF_MEMORY, NULL);
    int status = 0;
    for (size_t offset = 0, nbytes; status == 0 && offset < host->nbytes; offset += nbytes) {
        nbytes = next_part(transfer, offset, limit);
        if (!transfer->uploads)
            status = move_part(transfer, scratch, offset, nbytes, false);
        if (status == 0 && !host_pass_run(host, scratch, offset, offset + nbytes, CACHE_AS_USUAL))
            status = transfer_decline(transfer);
        if (status == 0 && transfer->uploads)
            status = move_part(transfer, scratch, offset, nbytes, false);
        if (status == 0)
            status = transfer_heed_interrupt(transfer, monotonic_ns());
    }
    free(scratch);
    return status;
}

static int move(Transfer *transfer)
{
    HostKind kind = HOST_OTHER;
    if (host_pass_is_plain(&transfer->host) && find_host_kind(transfer, &kind) < 0)
        return -1;
    size_t nbytes = transfer->host.nbytes;
    int threads = copy_threads_for(&transfer->host);
    if (kind == HOST_PAGEABLE && threads == 1 && transfer->uploads && nbytes < DRIVER_BUFFER_BYTES)
        return move_in_place(transfer, false);
    /* The driver's own waits are deaf to interrupts, and a wait should not tie up chunks. */
    if ((!transfer->uploads || kind == HOST_PINNED) && transfer_wait(transfer, NULL) < 0)
        return -1;
    if (kind == HOST_PINNED)
        return move_in_place(transfer, true);
    if (kind == HOST_OTHER && nbytes <= TINY_BYTES)
        return move_through_scratch(transfer);
    /* One thread of ours is no faster than the driver's. */
    if (kind == HOST_PAGEABLE && threads == 1) {
        int idle = transfer->uploads ? transfer_poll(transfer, NULL) : 1;
        if (idle != 0)
            return idle < 0 ? -1 : move_in_place(transfer, false);
    }
    int done = pipeline_run(transfer, threads);
    if (done != 0)
        return done < 0 ? -1 : 0;
    if (transfer_wait(transfer, NULL) < 0)
        return -1;
    return kind == HOST_PAGEABLE ? move_in_place(transfer, false) : move_through_scratch(transfer);
}

static StagingOutcome run(const StagedCopy *copy, bool uploads)
{
    Transfer transfer = {.copy = copy, .uploads = uploads};
    host_pass_init(&transfer.host, copy->host, uploads);
    if (transfer.host.nbytes > 0)
        move(&transfer);
    return transfer.outcome;
}

StagingOutcome staging_upload(const StagedCopy *copy)
{
    return run(copy, true);
}

StagingOutcome staging_download(const StagedCopy *copy)
{
    return run(copy, false);
}

void staging_release(CUcontext context)
{
    chunks_free(context);
}

void staging_forget(CUcontext context)
{
    chunks_forget(context);
}
