/* The packed bytes are cut into *steps*, each one DMA through one slot of the ring, and steps into
 * *pieces*, each one thread's gather or scatter. Threads claim pieces in order, so all of them work
 * on the step that is needed next. The calling thread makes every driver call, and claims pieces
 * in between. */
#include "runtime/transfer/pipeline.h"

#include "base/backoff.h"
#include "os/clock.h"
#include "os/pages.h"
#include "os/thread_pool.h"
#include "runtime/transfer/chunks.h"
#include "runtime/transfer/copy_threads.h"

enum { MAX_RING_CHUNKS = 8, MAX_SLOTS = MAX_RING_CHUNKS * CHUNK_EVENTS };

/* DMA runs at half speed on lines that a core still holds in its own cache. So the ring is larger
 * than those caches together, or else an upload fills it with uncached stores. */
static const size_t RING_BYTES = 32 << 20;
static const size_t UNCACHED_RING_BYTES = 16 << 20;
static const size_t RING_BYTES_PER_THREAD = 4 << 20;
static const size_t UNCACHED_UPLOAD_MIN_BYTES = 1 << 20;
static const size_t UNCACHED_UPLOAD_MAX_BYTES = 64 << 20;
/* Where threads are few, uncached stores also pay because they make each one faster. */
static const int FEW_THREADS = 4;
static const size_t UNCACHED_DOWNLOAD_MIN_BYTES = 4 << 20;

static const size_t MAX_STEP_BYTES = CHUNK_BYTES;
static const size_t MIN_STEP_BYTES = 256 << 10;
static const size_t STEPS_WANTED = 16;
static const size_t MAX_PIECE_BYTES = 256 << 10;
static const size_t PIECES_WANTED = 4; /* to a step */
/* A sleeping thread takes some 100 microseconds to arrive. Strides make each byte more work. */
static const size_t THREADED_BYTES = 2 << 20;
static const size_t BYTES_PER_THREAD = 512 << 10;
static const size_t STRIDED_WORK = 2;
static const size_t MAX_THREADS = 12;
static const size_t POPULATE_AHEAD_BYTES = 48 << 20;

typedef struct {
    Chunk *chunk;
    int event;
    char *memory;
    atomic_size_t pieces_done;
} Slot;

typedef struct {
    Transfer *transfer;
    size_t piece_bytes, step_bytes, pieces_per_step;
    size_t piece_count, step_count, slot_count;
    /* Steps whose DMA is queued, whose DMA is complete, and whose pieces are all done. */
    size_t queued, moved, copied;
    SharedWork work;
    size_t new_page_count; /* huge pages of the target to populate */
    _Alignas(64) atomic_size_t next_piece;
    atomic_size_t open_pieces; /* those below it may be claimed */
    atomic_size_t next_new_page;
    _Alignas(64) Slot slots[MAX_SLOTS];
} Pipeline;

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t divide_up(size_t a, size_t b)
{
    return (a + b - 1) / b;
}

static Slot *slot_of(Pipeline *pipeline, size_t step)
{
    return &pipeline->slots[step % pipeline->slot_count];
}

static void copy_piece(Pipeline *pipeline, size_t piece)
{
    const Transfer *transfer = pipeline->transfer;
    Slot *slot = slot_of(pipeline, piece / pipeline->pieces_per_step);
    char *part = slot->memory + piece % pipeline->pieces_per_step * pipeline->piece_bytes;
    size_t begin = piece * pipeline->piece_bytes;
    size_t end = smaller(begin + pipeline->piece_bytes, transfer->host.nbytes);
    if (transfer->uploads)
        host_gather_part(part, &transfer->host, begin, end);
    else
        host_scatter_part(&transfer->host, part, begin, end);
    slot->pieces_done++;
}

static WorkResult copy_next_piece(Pipeline *pipeline)
{
    size_t piece = pipeline->next_piece;
    do {
        if (piece >= pipeline->piece_count)
            return WORK_NONE_LEFT;
        if (piece >= pipeline->open_pieces)
            return WORK_NONE_YET;
    } while (!atomic_compare_exchange_weak(&pipeline->next_piece, &piece, piece + 1));
    copy_piece(pipeline, piece);
    return WORK_DONE_SOME;
}

/* Threads that fault on one huge page each clear a page, and all but one throw theirs away. So the
 * pages of a new target are populated ahead of the pieces, one to a thread. */
static bool populate_next_page(Pipeline *pipeline)
{
    size_t page = pipeline->next_new_page;
    do {
        size_t piece = pipeline->next_piece;
        if (page >= pipeline->new_page_count || piece >= pipeline->piece_count ||
            page * HUGE_PAGE > piece * pipeline->piece_bytes + POPULATE_AHEAD_BYTES)
            return false;
    } while (!atomic_compare_exchange_weak(&pipeline->next_new_page, &page, page + 1));
    uintptr_t first = divide_up(pipeline->transfer->host.shape.source, HUGE_PAGE);
    if (!pages_populate((void *)((first + page) * HUGE_PAGE), HUGE_PAGE))
        pipeline->next_new_page = pipeline->new_page_count;
    return true;
}

static WorkResult help_pipeline(void *pipeline)
{
    return populate_next_page(pipeline) ? WORK_DONE_SOME : copy_next_piece(pipeline);
}

/* The whole huge pages of a packed target, if the last of them has never been touched. */
static size_t count_new_pages(const Transfer *transfer)
{
    const HostArray *host = &transfer->host;
    uintptr_t first = divide_up(host->shape.source, HUGE_PAGE);
    uintptr_t end = (host->shape.source + host->nbytes) / HUGE_PAGE;
    if (transfer->uploads || host->shape.ndim > 0 || end < first + 2)
        return 0;
    return page_is_absent((void *)((end - 1) * HUGE_PAGE)) ? end - first : 0;
}

static void count_copied_steps(Pipeline *pipeline)
{
    while (pipeline->copied < pipeline->step_count) {
        Slot *slot = slot_of(pipeline, pipeline->copied);
        size_t first_piece = pipeline->copied * pipeline->pieces_per_step;
        size_t pieces = smaller(pipeline->pieces_per_step, pipeline->piece_count - first_piece);
        if (slot->pieces_done < pieces)
            return;
        slot->pieces_done = 0;
        pipeline->copied++;
    }
}

static int queue_step(Pipeline *pipeline)
{
    Transfer *transfer = pipeline->transfer;
    Slot *slot = slot_of(pipeline, pipeline->queued);
    size_t offset = pipeline->queued * pipeline->step_bytes;
    size_t nbytes = smaller(pipeline->step_bytes, transfer->host.nbytes - offset);
    if (transfer_queue(transfer, slot->memory, offset, nbytes) < 0)
        return -1;
    pipeline->queued++;
    return chunk_set_busy(transfer, slot->chunk, slot->event);
}

/* The steps that threads may work on: an upload fills free slots, a download drains full ones. */
static size_t open_steps(const Pipeline *pipeline)
{
    return pipeline->moved + (pipeline->transfer->uploads ? pipeline->slot_count : 0);
}

static int open_more_pieces(Pipeline *pipeline)
{
    while (pipeline->moved < pipeline->queued && open_steps(pipeline) < pipeline->step_count) {
        const Slot *slot = slot_of(pipeline, pipeline->moved);
        int done = transfer_poll(pipeline->transfer, slot->chunk->events[slot->event]);
        if (done <= 0)
            return done;
        pipeline->moved++;
        pipeline->open_pieces = open_steps(pipeline) * pipeline->pieces_per_step;
        if (pipeline->next_piece + 1 < pipeline->piece_count)
            thread_pool_invite(&pipeline->work);
    }
    return 0;
}

static int drive_device(Pipeline *pipeline)
{
    count_copied_steps(pipeline);
    size_t ready = pipeline->copied + (pipeline->transfer->uploads ? 0 : pipeline->slot_count);
    while (pipeline->queued < smaller(ready, pipeline->step_count)) {
        if (queue_step(pipeline) < 0)
            return -1;
    }
    return open_more_pieces(pipeline);
}

static int run_to_end(Pipeline *pipeline)
{
    int64_t last_progress = monotonic_ns();
    for (;;) {
        size_t before = pipeline->queued + pipeline->moved + pipeline->copied;
        if (drive_device(pipeline) < 0)
            return -1;
        if (pipeline->copied == pipeline->step_count)
            return 0;
        bool progressed = copy_next_piece(pipeline) == WORK_DONE_SOME ||
                          pipeline->queued + pipeline->moved + pipeline->copied != before;
        int64_t now = monotonic_ns();
        if (transfer_heed_interrupt(pipeline->transfer, now) < 0)
            return -1;
        if (progressed)
            last_progress = now;
        else
            backoff_pause(BACKOFF_PIECE, now - last_progress);
    }
}

/* Chooses the sizes, and returns that of a slot: a power of two that holds a step. */
static size_t cut_into_steps(Pipeline *pipeline)
{
    const HostArray *host = &pipeline->transfer->host;
    size_t grain = host_array_grain(host);
    size_t step = MIN_STEP_BYTES;
    while (step < MAX_STEP_BYTES && (step * STEPS_WANTED < host->nbytes || step < grain))
        step *= 2;
    size_t piece = smaller(step / PIECES_WANTED, MAX_PIECE_BYTES);
    while (piece < step && piece < grain)
        piece *= 2;
    pipeline->pieces_per_step = step / piece;
    pipeline->piece_bytes = host->swap ? piece - piece % host->swap : piece;
    pipeline->step_bytes = pipeline->piece_bytes * pipeline->pieces_per_step;
    pipeline->piece_count = divide_up(host->nbytes, pipeline->piece_bytes);
    pipeline->step_count = divide_up(host->nbytes, pipeline->step_bytes);
    return step;
}

int pipeline_count_threads(const HostArray *host)
{
    size_t work = host_array_is_plain(host) ? host->nbytes : host->nbytes * STRIDED_WORK;
    if (work < THREADED_BYTES)
        return 1;
    return (int)smaller(smaller(work / BYTES_PER_THREAD, MAX_THREADS),
                        (size_t)copy_threads_allowed());
}

static bool writes_uncached(const Transfer *transfer, int threads)
{
    size_t nbytes = transfer->host.nbytes;
    if (!transfer->uploads)
        return threads <= FEW_THREADS && nbytes >= UNCACHED_DOWNLOAD_MIN_BYTES;
    return nbytes >= UNCACHED_UPLOAD_MIN_BYTES &&
           (threads <= FEW_THREADS || nbytes <= UNCACHED_UPLOAD_MAX_BYTES) &&
           host_array_grain(&transfer->host) <= MAX_PIECE_BYTES;
}

static size_t count_ring_chunks(const Transfer *transfer, int threads)
{
    size_t ring = transfer->uploads && transfer->host.uncached ? UNCACHED_RING_BYTES : RING_BYTES;
    ring = smaller(ring, (size_t)(threads + 1) * RING_BYTES_PER_THREAD);
    return smaller(ring / CHUNK_BYTES, MAX_RING_CHUNKS);
}

int pipeline_run(Transfer *transfer, int threads)
{
    transfer->host.uncached = writes_uncached(transfer, threads);
    Pipeline pipeline = {.transfer = transfer};
    size_t slot_bytes = cut_into_steps(&pipeline);
    size_t slots_per_chunk = smaller(CHUNK_BYTES / slot_bytes, CHUNK_EVENTS);
    size_t wanted = smaller(divide_up(pipeline.step_count, slots_per_chunk),
                            count_ring_chunks(transfer, threads));
    Chunk *chunks[MAX_RING_CHUNKS];
    int chunk_count = chunks_reserve(transfer, chunks, (int)wanted);
    if (chunk_count <= 0)
        return chunk_count;
    pipeline.slot_count = (size_t)chunk_count * slots_per_chunk;
    for (size_t i = 0; i < pipeline.slot_count; i++) {
        Slot *slot = &pipeline.slots[i];
        slot->chunk = chunks[i / slots_per_chunk];
        slot->event = (int)(i % slots_per_chunk);
        slot->memory = slot->chunk->memory + i % slots_per_chunk * slot_bytes;
    }
    pipeline.open_pieces = open_steps(&pipeline) * pipeline.pieces_per_step;
    pipeline.work.advance = help_pipeline;
    pipeline.work.argument = &pipeline;
    pipeline.work.thread_name = "cuda_ext-copy";
    pipeline.work.wanted = (int)smaller((size_t)threads, pipeline.piece_count) - 1;
    if (pipeline.work.wanted > 0)
        pipeline.new_page_count = count_new_pages(transfer);

    thread_pool_invite(&pipeline.work);
    int status = run_to_end(&pipeline);
    pipeline.next_piece = pipeline.piece_count;
    thread_pool_dismiss(&pipeline.work);

    for (int i = 0; status == 0 && !transfer->uploads && i < chunk_count; i++)
        chunks[i]->busy_until = NULL;
    chunks_return(chunks, chunk_count);
    return status < 0 ? -1 : 1;
}
