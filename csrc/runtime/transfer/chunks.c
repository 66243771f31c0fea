/* The lock guards `leased`, `context` and `forgotten`. Whoever leased a chunk owns the rest, and
 * calls the driver with the lock released. */
#include "runtime/transfer/chunks.h"

#include "os/lock.h"

/* A little under 128 MiB, which leaves room for the scratch of copies that get no chunk. */
enum { MAX_CHUNKS = (120 << 20) / CHUNK_BYTES };

/* A stream with this many chunks in flight waits for them, and leaves the rest to others. */
static const int MAX_CHUNKS_IN_FLIGHT = (16 << 20) / CHUNK_BYTES;

static Mutex lock = MUTEX_INIT;
static Chunk chunks[MAX_CHUNKS];

/* Leases the first chunk from `*index` on that belongs to `context`; NULL owns the unused ones. */
static Chunk *lease_next(CUcontext context, int *index)
{
    Chunk *found = NULL;
    mutex_lock(&lock);
    for (; *index < MAX_CHUNKS && !found; ++*index) {
        Chunk *chunk = &chunks[*index];
        if (!chunk->leased && chunk->context == context) {
            chunk->leased = true;
            found = chunk;
        }
    }
    mutex_unlock(&lock);
    return found;
}

void chunks_return(Chunk **leased, int count)
{
    mutex_lock(&lock);
    for (int i = 0; i < count; i++) {
        if (leased[i]->forgotten)
            *leased[i] = (Chunk){0};
        leased[i]->leased = false;
    }
    mutex_unlock(&lock);
}

static void set_context(Chunk *chunk, CUcontext context)
{
    mutex_lock(&lock);
    chunk->context = context;
    mutex_unlock(&lock);
}

typedef struct {
    Chunk **ready;
    int count, wanted;
    Chunk *in_flight[MAX_CHUNKS]; /* on the transfer's own stream */
    int in_flight_count;
} Lease;

static int lease_idle(Transfer *transfer, Lease *lease)
{
    Chunk *chunk;
    int index = 0;
    while (lease->count < lease->wanted && (chunk = lease_next(transfer->copy->context, &index))) {
        int idle = chunk->busy_until ? transfer_poll(transfer, chunk->busy_until) : 1;
        if (idle > 0) {
            chunk->busy_until = NULL;
            lease->ready[lease->count++] = chunk;
        } else if (chunk->stream == transfer->copy->stream) {
            lease->in_flight[lease->in_flight_count++] = chunk;
        } else {
            chunks_return(&chunk, 1);
        }
        if (idle < 0)
            return -1;
    }
    return 0;
}

static int lease_new(Transfer *transfer, Lease *lease)
{
    Chunk *chunk;
    int index = 0;
    while (lease->count < lease->wanted &&
           (lease->count + lease->in_flight_count < lease->wanted ||
            lease->count + lease->in_flight_count < MAX_CHUNKS_IN_FLIGHT) &&
           (chunk = lease_next(NULL, &index))) {
        void *memory;
        CUresult code = cu.cuMemHostAlloc(&memory, CHUNK_BYTES, 0);
        if (code != CUDA_SUCCESS) {
            chunks_return(&chunk, 1);
            /* A copy can do without pinned memory. */
            if (code == CUDA_ERROR_OUT_OF_MEMORY)
                return 0;
            return transfer_check(transfer, code, "cuMemHostAlloc");
        }
        chunk->memory = memory;
        set_context(chunk, transfer->copy->context);
        lease->ready[lease->count++] = chunk;
    }
    return 0;
}

static int lease_in_flight(Transfer *transfer, Lease *lease)
{
    while (lease->count < lease->wanted && lease->in_flight_count > 0) {
        Chunk *chunk = lease->in_flight[lease->in_flight_count - 1];
        if (transfer_wait(transfer, chunk->busy_until) < 0)
            return -1;
        chunk->busy_until = NULL;
        lease->in_flight_count--;
        lease->ready[lease->count++] = chunk;
    }
    return 0;
}

int chunks_lease(Transfer *transfer, Chunk **leased, int wanted)
{
    Lease lease = {.ready = leased, .wanted = wanted};
    bool failed = lease_idle(transfer, &lease) < 0 || lease_new(transfer, &lease) < 0 ||
                  lease_in_flight(transfer, &lease) < 0;
    chunks_return(lease.in_flight, lease.in_flight_count);
    if (failed)
        chunks_return(leased, lease.count);
    return failed ? -1 : lease.count;
}

static int record(Transfer *transfer, CUevent *event)
{
    if (!*event) {
        CUevent created;
        if (transfer_check(transfer, cu.cuEventCreate(&created, CU_EVENT_DISABLE_TIMING),
                           "cuEventCreate") < 0)
            return -1;
        *event = created;
    }
    return transfer_check(transfer, cu.cuEventRecord(*event, transfer->copy->stream),
                          "cuEventRecord");
}

int chunk_set_busy(Transfer *transfer, Chunk *chunk, int event)
{
    if (record(transfer, &chunk->events[event]) < 0) {
        /* Nothing would tell the next user when the chunk is free. */
        cu.cuStreamSynchronize(transfer->copy->stream);
        return -1;
    }
    chunk->busy_until = chunk->events[event];
    chunk->stream = transfer->copy->stream;
    return 0;
}

/* What the driver refuses to free stays usable. */
static void free_chunk(Chunk *chunk)
{
    if (chunk->busy_until && cu.cuEventSynchronize(chunk->busy_until) != CUDA_SUCCESS)
        return;
    chunk->busy_until = NULL;
    for (int i = 0; i < CHUNK_EVENTS; i++) {
        if (chunk->events[i] && cu.cuEventDestroy(chunk->events[i]) != CUDA_SUCCESS)
            return;
        chunk->events[i] = NULL;
    }
    if (cu.cuMemFreeHost(chunk->memory) != CUDA_SUCCESS)
        return;
    chunk->memory = NULL;
    set_context(chunk, NULL);
}

void chunks_free(CUcontext context)
{
    Chunk *chunk;
    for (int index = 0; context && (chunk = lease_next(context, &index));) {
        free_chunk(chunk);
        chunks_return(&chunk, 1);
    }
}

void chunks_forget(CUcontext context)
{
    mutex_lock(&lock);
    for (Chunk *chunk = chunks; context && chunk < chunks + MAX_CHUNKS; chunk++) {
        if (chunk->context == context && chunk->leased)
            chunk->forgotten = true;
        else if (chunk->context == context)
            *chunk = (Chunk){0};
    }
    mutex_unlock(&lock);
}
