/* The lock guards `reserved`, `context` and `forgotten`. Whoever reserved a chunk owns the rest,
 * and calls the driver with the lock released. */
#include "runtime/transfer/chunks.h"

#include "os/clock.h"
#include "os/lock.h"

/* A little under 128 MiB, which leaves room for the scratch of copies that get no chunk. */
enum { MAX_CHUNKS = (120 << 20) / CHUNK_BYTES };

/* A stream with this many chunks in flight waits for them, and leaves the rest to others. */
static const int MAX_CHUNKS_IN_FLIGHT = (16 << 20) / CHUNK_BYTES;

static Mutex lock = MUTEX_INIT;
static Chunk chunks[MAX_CHUNKS];

/* Reserves the first chunk from `*index` on that belongs to `context`; NULL owns the unused ones.
 */
static Chunk *reserve_next(CUcontext context, int *index)
{
    Chunk *found = NULL;
    mutex_lock(&lock);
    for (; *index < MAX_CHUNKS && !found; ++*index) {
        Chunk *chunk = &chunks[*index];
        if (!chunk->reserved && chunk->context == context) {
            chunk->reserved = true;
            found = chunk;
        }
    }
    mutex_unlock(&lock);
    return found;
}

void chunks_return(Chunk **reserved, int count)
{
    mutex_lock(&lock);
    for (int i = 0; i < count; i++) {
        if (reserved[i]->forgotten)
            *reserved[i] = (Chunk){0};
        reserved[i]->reserved = false;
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
} Reservation;

static int reserve_idle(Transfer *transfer, Reservation *reservation)
{
    Chunk *chunk;
    int index = 0;
    while (reservation->count < reservation->wanted &&
           (chunk = reserve_next(transfer->copy->context, &index))) {
        int idle = chunk->busy_until ? transfer_poll(transfer, chunk->busy_until) : 1;
        if (idle > 0) {
            chunk->busy_until = NULL;
            reservation->ready[reservation->count++] = chunk;
        } else if (chunk->stream == transfer->copy->stream) {
            reservation->in_flight[reservation->in_flight_count++] = chunk;
        } else {
            chunks_return(&chunk, 1);
        }
        if (idle < 0)
            return -1;
    }
    return 0;
}

static int reserve_new(Transfer *transfer, Reservation *reservation)
{
    Chunk *chunk;
    int index = 0;
    while (reservation->count < reservation->wanted &&
           (reservation->count + reservation->in_flight_count < reservation->wanted ||
            reservation->count + reservation->in_flight_count < MAX_CHUNKS_IN_FLIGHT) &&
           (chunk = reserve_next(NULL, &index))) {
        void *memory;
        CUresult code = cu.cuMemHostAlloc(&memory, CHUNK_BYTES, 0);
        if (code != CUDA_SUCCESS) {
            chunks_return(&chunk, 1);
            /* A copy can do without pinned memory. */
            if (is_lack_of_memory(code))
                return 0;
            return transfer_check(transfer, code, "cuMemHostAlloc");
        }
        chunk->memory = memory;
        set_context(chunk, transfer->copy->context);
        reservation->ready[reservation->count++] = chunk;
    }
    return 0;
}

static int reserve_in_flight(Transfer *transfer, Reservation *reservation)
{
    while (reservation->count < reservation->wanted && reservation->in_flight_count > 0) {
        Chunk **oldest = reservation->in_flight;
        for (int i = 1; i < reservation->in_flight_count; i++)
            if (reservation->in_flight[i]->busy_since < (*oldest)->busy_since)
                oldest = &reservation->in_flight[i];
        Chunk *chunk = *oldest;
        if (transfer_wait(transfer, chunk->busy_until) < 0)
            return -1;
        chunk->busy_until = NULL;
        *oldest = reservation->in_flight[--reservation->in_flight_count];
        reservation->ready[reservation->count++] = chunk;
    }
    return 0;
}

int chunks_reserve(Transfer *transfer, Chunk **reserved, int wanted)
{
    Reservation reservation = {.ready = reserved, .wanted = wanted};
    bool failed = reserve_idle(transfer, &reservation) < 0 ||
                  reserve_new(transfer, &reservation) < 0 ||
                  reserve_in_flight(transfer, &reservation) < 0;
    chunks_return(reservation.in_flight, reservation.in_flight_count);
    if (failed)
        chunks_return(reserved, reservation.count);
    return failed ? -1 : reservation.count;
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
    chunk->busy_since = monotonic_ns();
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
    for (int index = 0; context && (chunk = reserve_next(context, &index));) {
        free_chunk(chunk);
        chunks_return(&chunk, 1);
    }
}

void chunks_forget(CUcontext context)
{
    mutex_lock(&lock);
    for (Chunk *chunk = chunks; context && chunk < chunks + MAX_CHUNKS; chunk++) {
        if (chunk->context == context && chunk->reserved)
            chunk->forgotten = true;
        else if (chunk->context == context)
            *chunk = (Chunk){0};
    }
    mutex_unlock(&lock);
}
