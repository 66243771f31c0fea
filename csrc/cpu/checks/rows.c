#include "cpu/checks/rows.h"

#include "cpu/run/planes.h"

/* Conditions are masks of a whole record, so that the loops have no branch and one width. */
ALWAYS_INLINE Record mask_if(bool condition)
{
    return -(Record)condition;
}

ALWAYS_INLINE Record choose(Record mask, Record a, Record b)
{
    return (a & mask) | (b & ~mask);
}

ALWAYS_INLINE Record nth_record(Record first, size_t i)
{
    return first + (i << RECORD_THREAD_SHIFT);
}

/* `earlier`, unless it is known to happen before `own`; then 0. */
ALWAYS_INLINE Record rival(Bounds bounds, Record earlier, Record own)
{
    Record difference = (earlier ^ own) & bounds.identity;
    Record settled = mask_if(earlier - bounds.floor < bounds.span) | mask_if(!difference) |
                     (mask_if(!(difference & ~RECORD_LANE)) & mask_if(earlier < bounds.warp_since));
    return earlier & ~settled;
}

ALWAYS_INLINE bool has_rival_in(const Row *row, const Record *records)
{
    Bounds bounds = row->bounds;
    Record rivals = 0, first = row->record;
    for (size_t i = 0, count = row->count; i < count; i++)
        rivals |= rival(bounds, records[i], nth_record(first, i));
    return rivals;
}

ALWAYS_INLINE bool has_rival(const Row *row, const Track *track)
{
    return track && (track->crowds || has_rival_in(row, track->low + row->granule) ||
                     (track->high && has_rival_in(row, track->high + row->granule)));
}

ALWAYS_INLINE uint16_t count_empty(const Record *records, size_t count)
{
    Record empty = 0;
    for (size_t i = 0; i < count; i++)
        empty += !records[i];
    return (uint16_t)empty;
}

ALWAYS_INLINE void keep_lowest_and_highest(const Row *row, Record *restrict lows,
                                           Record *restrict highs)
{
    Bounds bounds = row->bounds;
    Record first = row->record;
    for (size_t i = 0, count = row->count; i < count; i++) {
        Record own = nth_record(first, i), thread = own & bounds.identity;
        Record low = rival(bounds, lows[i], own), high = rival(bounds, highs[i], own);
        Record least = choose(mask_if(!low), high, low), most = choose(mask_if(!high), low, high);
        Record is_alone = mask_if(!least);
        lows[i] = choose(is_alone | mask_if(thread < (least & bounds.identity)), own, least);
        highs[i] = choose(mask_if(thread > (most & bounds.identity)), own, most) & ~is_alone;
    }
}

ALWAYS_INLINE bool read_row(const Row *row, bool may_drop)
{
    Chunk *chunk = row->chunk;
    Track *reads = chunk->tracks[PLAIN_READ];
    if (has_rival(row, chunk->tracks[PLAIN_WRITE]))
        return false;
    bool has_company = reads && ((may_drop && reads->high) || has_rival(row, reads));
    if ((has_company && !may_drop) ||
        (!reads && !(reads = chunk_add_track(chunk, row->shelf, PLAIN_READ))) ||
        (has_company && !reads->high && !track_add_high(reads, chunk, row->shelf)))
        return false;
    Record *lows = reads->low + row->granule, first = row->record;
    reads->in_use += count_empty(lows, row->count);
    if (reads->high)
        keep_lowest_and_highest(row, lows, reads->high + row->granule);
    else
        for (size_t i = 0, count = row->count; i < count; i++)
            lows[i] = nth_record(first, i);
    return true;
}

ALWAYS_INLINE void overwrite(const Row *row, Record *restrict lows, const char *restrict place,
                             const char *restrict values, size_t size)
{
    Record first = row->record;
    for (size_t i = 0, count = row->count; i < count; i++) {
        uint32_t words[2] = {0};
        if (size == sizeof *words) {
            memcpy(&words[0], place + i * size, size);
            memcpy(&words[1], values + i * size, size);
        }
        bool changes = size == sizeof *words ? words[0] != words[1]
                       : size == 1           ? place[i] != values[i]
                                   : memcmp(place + i * size, values + i * size, size) != 0;
        lows[i] = nth_record(first, i) | (lows[i] & RECORD_CHANGES) | changes;
    }
}

ALWAYS_INLINE void clear_row(const Row *row, Record *records)
{
    if (records)
        memset(records + row->granule, 0, row->count * sizeof *records);
}

ALWAYS_INLINE bool write_row(const Row *row, char *place, const char *values)
{
    Chunk *chunk = row->chunk;
    Track *writes = chunk->tracks[PLAIN_WRITE], *reads = chunk->tracks[PLAIN_READ];
    if (has_rival(row, writes) || has_rival(row, reads) ||
        (!writes && !(writes = chunk_add_track(chunk, row->shelf, PLAIN_WRITE))))
        return false;
    if (reads) {
        reads->in_use -=
            (uint16_t)(row->count - count_empty(reads->low + row->granule, row->count));
        clear_row(row, reads->low);
        clear_row(row, reads->high);
        if (!reads->in_use)
            chunk_drop_track(chunk, row->shelf, PLAIN_READ);
    }
    Record *lows = writes->low + row->granule;
    size_t size = (size_t)1 << chunk->granule_bits;
    writes->in_use += count_empty(lows, row->count);
    clear_row(row, writes->high);
    if (size == 4)
        overwrite(row, lows, place, values, 4);
    else if (size == 1)
        overwrite(row, lows, place, values, 1);
    else
        overwrite(row, lows, place, values, size);
    memcpy(place, values, row->count * size);
    return true;
}

FOR_AVX2 static bool read_row_avx2(const Row *row, bool may_drop)
{
    return read_row(row, may_drop);
}

FOR_AVX2 static bool write_row_avx2(const Row *row, char *place, const char *values)
{
    return write_row(row, place, values);
}

bool record_read_row(const Row *row, bool may_drop)
{
    return HAS_AVX2 ? read_row_avx2(row, may_drop) : read_row(row, may_drop);
}

bool record_write_row(const Row *row, char *place, const char *values)
{
    return HAS_AVX2 ? write_row_avx2(row, place, values) : write_row(row, place, values);
}
