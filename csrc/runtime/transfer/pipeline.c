/* The packed bytes are cut into *slots* of a ring, and those into *pieces*, each one thread's
 * gather or scatter. Threads claim pieces in order, so all of them work on the slot that is needed
 * next. A *step* is one DMA, of neighbouring slots of one chunk. The calling thread makes every
 * driver call, and claims pieces in between. */
#include "runtime/transfer/pipeline.h"

#include "base/backoff.h"
#include "os/clock.h"
#include "os/pages.h"
#include "os/thread_pool.h"
#include "runtime/transfer/chunks.h"
#include "runtime/transfer/copy_threads.h"

enum { MAX_RING_CHUNKS = 8, MAX_SLOTS = MAX_RING_CHUNKS * CHUNK_EVENTS };

/* DMA runs at half speed on lines that a core still holds in its own cache. So the ring is larger
 * than those caches together, or else its lines bypass them or are demoted from them. */
static const size_t RING_BYTES = 32 << 20;
static const size_t UNCACHED_RING_BYTES = 16 << 20;
static const size_t RING_BYTES_PER_THREAD = 4 << 20;
/* A ring that bypasses the caches takes each byte through main memory twice more, which that may be
 * too slow for. A demoted ring stays in the shared cache, but halves the speed of each thread. So
 * it takes many threads, and while those of an upload are not well ahead, one slot in a few
 * bypasses. */
static const int DEMOTING_THREADS = 10;
static const size_t BYPASSED_SLOT_PERIOD = 3;
/* A download bypasses the caches from these sizes on. That makes each thread faster. */
static const size_t UNCACHED_DOWNLOAD_BYTES = 32 << 20;
static const size_t UNCACHED_DOWNLOAD_BYTES_IF_FEW = 4 << 20;
static const int FEW_THREADS = 4;

static const size_t MIN_SLOT_BYTES = CHUNK_BYTES / CHUNK_EVENTS;
static const size_t POPULATE_AHEAD_BYTES = 48 << 20;

static atomic_int running_pipelines;

typedef struct {
    Chunk *chunk;
    char *memory;
    CacheUse cache_use;
    size_t step_end; /* for the first slot of a step, whose event follows the DMA */
    atomic_size_t pieces_done;
} Slot;

typedef struct {
    Transfer *transfer;
    size_t piece_bytes, slot_bytes, pieces_per_slot, slots_per_chunk;
    size_t piece_count, slot_count, ring_slots;
    /* Slots whose DMA is queued, whose DMA is complete, and whose pieces are all done. */
    size_t queued, moved, copied;
    size_t opened; /* slots that threads may work on */
    CacheUse cache_use;
    size_t new_page_count; /* huge pages of the target to populate */
    _Alignas(64) SharedWork work;
    _Alignas(64) atomic_size_t next_piece;
    atomic_size_t open_pieces; /* those below it may be claimed */
    atomic_size_t next_new_page;
    atomic_bool declined;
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

static Slot *slot_of(Pipeline *pipeline, size_t index)
{
    return &pipeline->slots[index % pipeline->ring_slots];
}

static void copy_piece(Pipeline *pipeline, size_t piece)
{
    const Transfer *transfer = pipeline->transfer;
    Slot *slot = slot_of(pipeline, piece / pipeline->pieces_per_slot);
    char *part = slot->memory + piece % pipeline->pieces_per_slot * pipeline->piece_bytes;
    size_t begin = piece * pipeline->piece_bytes;
    size_t end = smaller(begin + pipeline->piece_bytes, transfer->host.nbytes);
    if (host_pass_run(&transfer->host, part, begin, end, slot->cache_use))
        slot->pieces_done++;
    else
        pipeline->declined = true;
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
    const HostArray *target = &pipeline->transfer->host.array;
    size_t page = pipeline->next_new_page;
    do {
        size_t piece = pipeline->next_piece;
        if (page >= pipeline->new_page_count || piece >= pipeline->piece_count ||
            page * HUGE_PAGE >
                target->nbytes / pipeline->piece_count * piece + POPULATE_AHEAD_BYTES)
            return false;
    } while (!atomic_compare_exchange_weak(&pipeline->next_new_page, &page, page + 1));
    uintptr_t first = divide_up(target->shape.source, HUGE_PAGE);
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
    const HostArray *host = &transfer->host.array;
    uintptr_t first = divide_up(host->shape.source, HUGE_PAGE);
    uintptr_t end = (host->shape.source + host->nbytes) / HUGE_PAGE;
    if (transfer->uploads || host->shape.ndim > 0 || end < first + 2)
        return 0;
    return page_is_absent((void *)((end - 1) * HUGE_PAGE)) ? end - first : 0;
}

static void count_copied_slots(Pipeline *pipeline)
{
    while (pipeline->copied < pipeline->slot_count) {
        Slot *slot = slot_of(pipeline, pipeline->copied);
        size_t first_piece = pipeline->copied * pipeline->pieces_per_slot;
        size_t pieces = smaller(pipeline->pieces_per_slot, pipeline->piece_count - first_piece);
        if (slot->pieces_done < pieces)
            return;
        slot->pieces_done = 0;
        pipeline->copied++;
    }
}

static int event_of(const Pipeline *pipeline, size_t slot)
{
    return (int)(slot % pipeline->slots_per_chunk);
}

static int queue_step(Pipeline *pipeline, size_t slots)
{
    Transfer *transfer = pipeline->transfer;
    size_t offset = pipeline->queued * pipeline->slot_bytes;
    size_t nbytes = smaller(slots * pipeline->slot_bytes, transfer->host.nbytes - offset);
    size_t index = pipeline->queued;
    Slot *first = slot_of(pipeline, index);
    if (transfer_queue(transfer, first->memory, offset, nbytes) < 0)
        return -1;
    first->step_end = pipeline->queued += slots;
    return chunk_set_busy(transfer, first->chunk, event_of(pipeline, index));
}

/* 0 to wait for more. Each DMA costs microseconds, but nothing overlaps the first and the last: so
 * steps are short at both ends of the copy and long in between. */
static size_t next_step_slots(const Pipeline *pipeline)
{
    bool uploads = pipeline->transfer->uploads;
    size_t done = pipeline->queued, left = pipeline->slot_count - done;
    size_t room = smaller(left, pipeline->slots_per_chunk - done % pipeline->slots_per_chunk);
    size_t ready = smaller(pipeline->copied + (uploads ? 0 : pipeline->ring_slots) - done, room);
    size_t wanted = smaller(smaller(done, left) / 2 + 1, room);
    return ready < wanted ? 0 : uploads ? ready : wanted;
}

/* An upload fills the slots that are free, and a download drains those that are full. */
static void open_slots(Pipeline *pipeline)
{
    size_t end = pipeline->moved + (pipeline->transfer->uploads ? pipeline->ring_slots : 0);
    bool hurries = pipeline->cache_use == CACHE_DEMOTE_TARGET &&
                   pipeline->copied - pipeline->moved < pipeline->ring_slots / 2;
    for (; pipeline->opened < end; pipeline->opened++) {
        bool bypasses =
            hurries && pipeline->opened % pipeline->slots_per_chunk % BYPASSED_SLOT_PERIOD == 0;
        slot_of(pipeline, pipeline->opened)->cache_use =
            bypasses ? CACHE_BYPASS : pipeline->cache_use;
    }
    pipeline->open_pieces = end * pipeline->pieces_per_slot;
}

static int open_more_pieces(Pipeline *pipeline)
{
    while (pipeline->moved < pipeline->queued && pipeline->opened < pipeline->slot_count) {
        const Slot *slot = slot_of(pipeline, pipeline->moved);
        CUevent event = slot->chunk->events[event_of(pipeline, pipeline->moved)];
        int done = transfer_poll(pipeline->transfer, event);
        if (done <= 0)
            return done;
        pipeline->moved = slot->step_end;
        open_slots(pipeline);
        if (pipeline->next_piece + 1 < pipeline->piece_count)
            thread_pool_invite(&pipeline->work);
    }
    return 0;
}

static int drive_device(Pipeline *pipeline)
{
    count_copied_slots(pipeline);
    for (size_t slots; (slots = next_step_slots(pipeline));) {
        if (queue_step(pipeline, slots) < 0)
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
        if (pipeline->copied == pipeline->slot_count)
            return 0;
        if (pipeline->declined)
            return transfer_decline(pipeline->transfer);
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

static void cut_into_slots(Pipeline *pipeline)
{
    const HostPass *host = &pipeline->transfer->host;
    size_t piece = smaller(copy_piece_bytes(host), CHUNK_BYTES);
    size_t slot = piece > MIN_SLOT_BYTES ? piece : MIN_SLOT_BYTES;
    pipeline->slots_per_chunk = CHUNK_BYTES / slot;
    pipeline->pieces_per_slot = slot / piece;
    pipeline->piece_bytes = host_pass_cut(host, piece);
    pipeline->slot_bytes = pipeline->piece_bytes * pipeline->pieces_per_slot;
    pipeline->piece_count = divide_up(host->nbytes, pipeline->piece_bytes);
    pipeline->slot_count = divide_up(host->nbytes, pipeline->slot_bytes);
}

static CacheUse choose_cache_use(const Transfer *transfer, int threads)
{
    const HostPass *host = &transfer->host;
    bool demotes = threads >= DEMOTING_THREADS && cache_can_demote();
    if (transfer->uploads && host_pass_grain(host) > MIN_SLOT_BYTES)
        return CACHE_AS_USUAL;
    if (transfer->uploads)
        return demotes ? CACHE_DEMOTE_TARGET : CACHE_BYPASS;
    bool bypasses = host->array.nbytes >= (threads <= FEW_THREADS ? UNCACHED_DOWNLOAD_BYTES_IF_FEW
                                                                  : UNCACHED_DOWNLOAD_BYTES);
    /* Beside other copies, a download has no threads to spare. */
    if (demotes && running_pipelines == 0)
        return bypasses ? CACHE_BYPASS_AND_DEMOTE_SOURCE : CACHE_DEMOTE_SOURCE;
    return bypasses ? CACHE_BYPASS : CACHE_AS_USUAL;
}

static int count_ring_chunks(const Pipeline *pipeline, int threads)
{
    CacheUse use = pipeline->cache_use;
    bool uncached = pipeline->transfer->uploads ? use != CACHE_AS_USUAL : use & CACHE_DEMOTE_SOURCE;
    size_t ring = smaller(uncached ? UNCACHED_RING_BYTES : RING_BYTES,
                          (size_t)(threads + 1) * RING_BYTES_PER_THREAD);
    return (int)smaller(smaller(ring / CHUNK_BYTES, MAX_RING_CHUNKS),
                        divide_up(pipeline->slot_count, pipeline->slots_per_chunk));
}

static void lay_out_ring(Pipeline *pipeline, Chunk **chunks, int chunk_count)
{
    size_t per_chunk = pipeline->slots_per_chunk;
    pipeline->ring_slots = (size_t)chunk_count * per_chunk;
    for (size_t i = 0; i < pipeline->ring_slots; i++) {
        Slot *slot = &pipeline->slots[i];
        slot->chunk = chunks[i / per_chunk];
        slot->memory = slot->chunk->memory + i % per_chunk * pipeline->slot_bytes;
    }
    open_slots(pipeline);
}

int pipeline_run(Transfer *transfer, int threads)
{
    Pipeline pipeline = {.transfer = transfer, .cache_use = choose_cache_use(transfer, threads)};
    cut_into_slots(&pipeline);
    Chunk *chunks[MAX_RING_CHUNKS];
    int chunk_count = chunks_reserve(transfer, chunks, count_ring_chunks(&pipeline, threads));
    if (chunk_count <= 0)
        return chunk_count;
    lay_out_ring(&pipeline, chunks, chunk_count);
    copy_work_init(&pipeline.work, help_pipeline, &pipeline,
                   (int)smaller((size_t)threads, pipeline.piece_count));
    if (pipeline.work.wanted > 0)
        pipeline.new_page_count = count_new_pages(transfer);

    running_pipelines++;
    thread_pool_invite(&pipeline.work);
    int status = run_to_end(&pipeline);
    pipeline.next_piece = pipeline.piece_count;
    thread_pool_dismiss(&pipeline.work);
    running_pipelines--;

    for (int i = 0; status == 0 && !transfer->uploads && i < chunk_count; i++)
        chunks[i]->busy_until = NULL;
    chunks_return(chunks, chunk_count);
    return status < 0 ? -1 : 1;
}
