#include "cpu/checks/history.h"

#include <stdlib.h>

#include "os/pages.h"

enum { FIRST_CROWD = 2, LARGEST_CROWD = 128, MAPPED_FROM = 64 << 10 };

static size_t history_bytes(size_t chunk_count)
{
    return align_to(sizeof(History) + chunk_count * sizeof(Chunk *), page_size());
}

History *history_new(uint64_t size)
{
    size_t count = size / CHUNK_BYTES + 1, bytes = history_bytes(count);
    /* A kernel may touch little of a large buffer. */
    History *history =
        budget_check(bytes < MAPPED_FROM ? calloc(1, bytes) : pages_map_sparse(bytes));
    if (history)
        history->first = history->chunk_count = count;
    return history;
}

void history_free(History *history)
{
    size_t bytes = history_bytes(history->chunk_count);
    if (bytes < MAPPED_FROM)
        free(history);
    else
        pages_unmap(history, bytes);
}

Chunk *history_add_chunk(History *history, Shelf *shelf, size_t index, unsigned granule_bits)
{
    Chunk *chunk = store_allocate(&shelf->store, sizeof *chunk), *other = NULL;
    if (!chunk)
        return NULL;
    chunk->granule_bits = (uint8_t)granule_bits;
    if (!atomic_compare_exchange_strong(&history->chunks[index], &other, chunk))
        return other;
    for (size_t first = history->first; index < first;)
        if (atomic_compare_exchange_weak(&history->first, &first, index))
            break;
    for (size_t end = history->end; index >= end;)
        if (atomic_compare_exchange_weak(&history->end, &end, index + 1))
            break;
    return chunk;
}

void history_erase(History *history, Shelf *shelf, uint64_t offset, uint64_t size)
{
    for (uint64_t end = offset + size, next; offset < end; offset = next) {
        next = (offset | (CHUNK_BYTES - 1)) + 1;
        Chunk *chunk = history_chunk(history, offset / CHUNK_BYTES);
        if (!chunk)
            continue;
        chunk_lock(chunk);
        for (uint64_t at = offset; at < end && at < next; at += 1U << chunk->granule_bits)
            for (AccessClass class = 0; class < ACCESS_CLASSES; class ++)
                if (chunk->tracks[class])
                    chunk_forget(chunk, shelf, class, at % CHUNK_BYTES >> chunk->granule_bits);
        chunk_unlock(chunk);
    }
}

static size_t granule_count(const Chunk *chunk)
{
    return CHUNK_BYTES >> chunk->granule_bits;
}

Track *chunk_add_track(Chunk *chunk, Shelf *shelf, AccessClass class)
{
    Track **spare = &shelf->spare[chunk->granule_bits], *track = *spare;
    if (track)
        *spare = track->next_spare;
    else
        track =
            store_allocate(&shelf->store, sizeof *track + granule_count(chunk) * sizeof(Record));
    chunk->tracks[class] = track;
    chunk->classes |= (uint8_t)((track != NULL) << class);
    return track;
}

/* It holds no record, so it is as good as new. */
void chunk_drop_track(Chunk *chunk, Shelf *shelf, AccessClass class)
{
    Track *track = chunk->tracks[class];
    track->has_gaps = track->has_site = false;
    track->next_spare = shelf->spare[chunk->granule_bits];
    shelf->spare[chunk->granule_bits] = track;
    chunk->tracks[class] = NULL;
    chunk->classes &= (uint8_t) ~(1U << class);
}

bool track_add_high(Track *track, const Chunk *chunk, Shelf *shelf)
{
    track->high = store_allocate(&shelf->store, granule_count(chunk) * sizeof(Record));
    return track->high;
}

static void *allocate_for_crowd(Shelf *shelf, size_t size)
{
    if (atomic_load_explicit(shelf->crowd_allowance, memory_order_relaxed) <= 0)
        return NULL;
    atomic_fetch_sub_explicit(shelf->crowd_allowance, (int64_t)size, memory_order_relaxed);
    return store_allocate(&shelf->store, size);
}

static Crowd *enlarged(const Crowd *crowd, Shelf *shelf)
{
    size_t capacity = crowd ? 2U * crowd->capacity : FIRST_CROWD;
    Crowd *larger = capacity <= LARGEST_CROWD
                        ? allocate_for_crowd(shelf, sizeof *larger + capacity * sizeof(Gathering))
                        : NULL;
    if (larger && crowd)
        memcpy(larger, crowd, sizeof *crowd + crowd->count * sizeof(Gathering));
    if (larger)
        larger->capacity = (uint16_t)capacity;
    return larger;
}

/* Returns the crowd, if it now has room. */
static Crowd *make_room(Crowd **place, Shelf *shelf, Record floor, Record span)
{
    Crowd *crowd = *place;
    if (crowd) {
        uint16_t kept = 0;
        for (uint16_t i = 0; i < crowd->count; i++)
            if (crowd->items[i].record - floor >= span)
                crowd->items[kept++] = crowd->items[i];
        crowd->count = kept;
        if (kept <= crowd->capacity / 2)
            return crowd;
    }
    Crowd *larger = enlarged(crowd, shelf);
    if (larger)
        *place = larger;
    else if (crowd)
        crowd->is_full = true;
    return larger;
}

void track_add_to_crowd(Track *track, const Chunk *chunk, Shelf *shelf, size_t granule,
                        Gathering gathering, Record floor, Record span)
{
    if (!track->crowds)
        track->crowds = (Crowd **)allocate_for_crowd(shelf, granule_count(chunk) * sizeof(Crowd *));
    Crowd *crowd = track_crowd(track, granule);
    if (crowd && crowd->count && crowd->items[crowd->count - 1].record == gathering.record) {
        crowd->items[crowd->count - 1].lanes |= gathering.lanes;
        return;
    }
    if (crowd && crowd->is_full)
        crowd = NULL;
    else if (track->crowds && (!crowd || crowd->count == crowd->capacity))
        crowd = make_room(&track->crowds[granule], shelf, floor, span);
    if (crowd)
        crowd->items[crowd->count++] = gathering;
    else
        track->has_gaps = true;
}

static bool copy_track(Track *to, const Chunk *chunk, Shelf *shelf, const Track *from,
                       unsigned finer)
{
    if (from->high && !to->high && !track_add_high(to, chunk, shelf))
        return false;
    to->in_use = (uint16_t)(from->in_use << finer);
    to->has_gaps = from->has_gaps;
    track_note_site(to, from->site);
    for (size_t granule = 0; granule < granule_count(chunk); granule++) {
        to->low[granule] = from->low[granule >> finer];
        if (from->high)
            to->high[granule] = from->high[granule >> finer];
        const Crowd *crowd = track_crowd(from, granule >> finer);
        for (uint16_t i = 0; crowd && i < crowd->count; i++)
            track_add_to_crowd(to, chunk, shelf, granule, crowd->items[i], 0, 0);
    }
    return true;
}

bool chunk_refine(Chunk *chunk, Shelf *shelf, unsigned granule_bits)
{
    Chunk fine = {.granule_bits = (uint8_t)granule_bits};
    for (AccessClass class = 0; class < ACCESS_CLASSES; class ++) {
        const Track *from = chunk->tracks[class];
        Track *to = from ? chunk_add_track(&fine, shelf, class) : NULL;
        if (from && !(to && copy_track(to, &fine, shelf, from, chunk->granule_bits - granule_bits)))
            return false;
    }
    for (AccessClass class = 0; class < ACCESS_CLASSES; class ++)
        for (size_t granule = 0; chunk->tracks[class]; granule++)
            chunk_forget(chunk, shelf, class, granule);
    chunk->granule_bits = fine.granule_bits;
    chunk->classes = fine.classes;
    memcpy((void *)chunk->tracks, (void *)fine.tracks, sizeof fine.tracks);
    return true;
}
