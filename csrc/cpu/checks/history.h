/* The accesses that a running kernel has made to each piece of some memory.
 *
 * Memory is cut into chunks, and a chunk into granules as small as its smallest access. For each
 * class of access, a granule has the records that no later one of that class is known to follow.
 * Of those it keeps the lowest and the highest thread's. That is enough where threads meet only in
 * whole blocks and warps: what follows both follows all between. Otherwise it keeps a crowd of
 * those between too, up to a limit. */
#ifndef CUDA_EXT_CPU_CHECKS_HISTORY_H
#define CUDA_EXT_CPU_CHECKS_HISTORY_H

#include "cpu/checks/budget.h"
#include "cpu/checks/sites.h"
#include "cpu/checks/tracking.h"
#include "os/thread.h"

/* One access, or 0. From the top: its block, its warp's time, its thread, its site, and for a
 * plain write whether the kernel has changed the granule's value. */
typedef uint64_t Record;
enum { RECORD_CHANGES = 1, RECORD_SITE_SHIFT = 1, RECORD_THREAD_SHIFT = 1 + SITE_BITS };
#define RECORD_LANE ((Record)(WARP_SIZE - 1) << RECORD_THREAD_SHIFT)

static inline uint32_t record_site(Record record)
{
    return (uint32_t)(record >> RECORD_SITE_SHIFT) & ((1U << SITE_BITS) - 1);
}

/* Writes come first, as a race is looked for in this order. */
typedef enum {
    IN_FLIGHT, /* a cp.async that has not been waited for */
    PLAIN_WRITE,
    /* Strong accesses by their scope, with atomics as writes. In shared memory any scope is enough,
     * and the block's classes are for volatile data: see `class_of`. */
    BLOCK_WRITE,
    DEVICE_WRITE,
    PLAIN_READ,
    BLOCK_READ,
    DEVICE_READ,
    OBSERVATION, /* a strong read that has seen the latest strong write */
    ACCESS_CLASSES,
} AccessClass;

enum { CHUNK_BITS = 8, CHUNK_BYTES = 1 << CHUNK_BITS, GRANULE_SIZES = 6 };

typedef struct {
    Record record; /* with lane 0 */
    Lanes lanes;
} Gathering;

typedef struct {
    uint16_t count, capacity;
    bool is_full;
    Gathering items[];
} Crowd;

/* One class of a chunk. A granule has `high` or a crowd only if it has `low`. */
typedef struct Track {
    struct Track *next_spare;
    Record *high;    /* may be NULL */
    Crowd **crowds;  /* may be NULL, and so may each */
    uint16_t in_use; /* granules */
    uint32_t site;   /* in global memory: that of all its records, or UNKNOWN_SITE */
    bool has_site;
    bool has_gaps; /* some record that belongs in a crowd was dropped */
    Record low[];
} Track;

typedef struct {
    atomic_bool is_locked;
    uint8_t granule_bits;
    uint8_t classes; /* one bit for each that has a track */
    Track *tracks[ACCESS_CLASSES];
} Chunk;

typedef struct History {
    struct History *next;
    Tracking *tracking; /* NULL for shared memory */
    size_t chunk_count;
    atomic_size_t first, end; /* of the chunks that exist */
    _Atomic(Chunk *) chunks[];
} History;

enum { CROWDED_PLACES = 2048 };

/* A worker's memory for chunks. It lasts until the histories are freed. */
typedef struct {
    Store store;
    Track *spare[GRANULE_SIZES];
    uint64_t crowded[CROWDED_PLACES];     /* see `crowded_entry` */
    atomic_int_fast64_t *crowd_allowance; /* the bytes that are left, for all workers */
} Shelf;

/* Those that allocate return NULL or false if the budget is exhausted. */
History *history_new(uint64_t size);
void history_free(History *history);
Chunk *history_add_chunk(History *history, Shelf *shelf, size_t index, unsigned granule_bits);
/* Forgets the accesses to those bytes, whose start is at the edge of a granule. */
void history_erase(History *history, Shelf *shelf, uint64_t offset, uint64_t size);

static inline Chunk *history_chunk(History *history, size_t index)
{
    return atomic_load_explicit(&history->chunks[index], memory_order_acquire);
}

static inline void chunk_lock(Chunk *chunk)
{
    for (unsigned tries = 1;
         atomic_exchange_explicit(&chunk->is_locked, true, memory_order_acquire); tries++)
        if (tries % 256 == 0)
            thread_yield();
}

static inline void chunk_unlock(Chunk *chunk)
{
    atomic_store_explicit(&chunk->is_locked, false, memory_order_release);
}

bool chunk_refine(Chunk *chunk, Shelf *shelf, unsigned granule_bits);
Track *chunk_add_track(Chunk *chunk, Shelf *shelf, AccessClass class);
void chunk_drop_track(Chunk *chunk, Shelf *shelf, AccessClass class);
bool track_add_high(Track *track, const Chunk *chunk, Shelf *shelf);
/* Records from `floor` up to `floor + span` are of no more use, and may make room. */
void track_add_to_crowd(Track *track, const Chunk *chunk, Shelf *shelf, size_t granule,
                        Gathering gathering, Record floor, Record span);

static inline void track_note_site(Track *track, uint32_t site)
{
    if (!track)
        return;
    track->site = track->has_site && track->site != site ? UNKNOWN_SITE : site;
    track->has_site = true;
}

static inline Record track_high(const Track *track, size_t granule)
{
    return track->high ? track->high[granule] : 0;
}

static inline Crowd *track_crowd(const Track *track, size_t granule)
{
    return track->crowds ? track->crowds[granule] : NULL;
}

static inline void track_empty_crowd(Track *track, size_t granule)
{
    Crowd *crowd = track_crowd(track, granule);
    if (crowd) {
        crowd->count = 0;
        crowd->is_full = false;
    }
}

/* The class must have a track. */
static inline void chunk_forget(Chunk *chunk, Shelf *shelf, AccessClass class, size_t granule)
{
    Track *track = chunk->tracks[class];
    if (!track->low[granule])
        return;
    track->low[granule] = 0;
    if (track->high) {
        track->high[granule] = 0;
        track_empty_crowd(track, granule);
    }
    if (!--track->in_use)
        chunk_drop_track(chunk, shelf, class);
}

#endif
