/* Whether a recorded access happens before the one that a warp is making. */
#ifndef CUDA_EXT_CPU_CHECKS_VIEWPOINT_H
#define CUDA_EXT_CPU_CHECKS_VIEWPOINT_H

#include "base/likely.h"
#include "cpu/checks/ordering.h"
#include "cpu/checks/rows.h"
#include "cpu/run/planes.h"

/* A launch shares the bits of a Record between its blocks, their threads, and time. */
typedef struct {
    unsigned time_shift, block_shift;
    uint32_t last_time; /* 0 if the grid leaves too few bits */
} RecordFormat;

RecordFormat record_format(uint64_t blocks, uint32_t block_threads);

static inline uint64_t record_block(RecordFormat format, Record record)
{
    return record >> format.block_shift;
}

static inline uint32_t record_thread(RecordFormat format, Record record)
{
    return (uint32_t)(low_bits(record, format.time_shift) >> RECORD_THREAD_SHIFT);
}

static inline Record make_record(RecordFormat format, uint64_t block, uint32_t time,
                                 uint32_t thread, uint32_t site)
{
    return block << format.block_shift | (Record)time << format.time_shift |
           (Record)thread << RECORD_THREAD_SHIFT | (Record)site << RECORD_SITE_SHIFT;
}

/* An access of a warp, and what it takes to judge it. */
typedef struct {
    const MemoryAccess *access;
    RecordFormat format;
    Record record; /* that of lane 0 */
    const BlockOrder *order;
    const WarpOrder *own;
    History *history;
    Shelf *shelf;
    Sites *sites;
    bool keeps_crowds; /* of every class */
    bool is_judged;
    bool polls; /* the kernel has TRAIT_POLLS */
} Visit;

/* What one clock knows of one warp. The lanes of an access tend to ask the same. */
typedef struct {
    const Clock *clock;
    uint64_t group;
    const uint32_t *block_times, *warp_times;
} Lookup;

enum { LAYERS = 3 }; /* of a view: the block's, the warp's and the thread's */

typedef struct {
    bool has_met_rival; /* some lane has needed a closer look */
    Lookup lookups[LAYERS];
} Notes;

/* A visit, with what its inner loops need worked out. */
typedef struct {
    const Visit *visit;
    Bounds bounds;
    bool has_clocks;
    Notes *notes;
} Viewpoint;

static inline Viewpoint viewpoint_of(const Visit *visit, Notes *notes)
{
    notes->has_met_rival = false;
    for (int layer = 0; layer < LAYERS; layer++)
        notes->lookups[layer].clock = NULL;
    RecordFormat format = visit->format;
    const MemoryAccess *access = visit->access;
    uint64_t block = record_block(format, visit->record);
    /* Shared memory has a history that earlier blocks have used, and their records are lower. */
    Record floor = access->is_shared ? 0 : make_record(format, block, 0, 0, 0);
    return (Viewpoint){
        .visit = visit,
        .bounds.floor = floor,
        .bounds.span = make_record(format, block, visit->order->since, 0, 0) - floor,
        .bounds.warp_since = make_record(format, block, visit->own->since, 0, 0),
        .bounds.identity = ~make_record(format, 0, format.last_time, 0, 0) >>
                           RECORD_THREAD_SHIFT << RECORD_THREAD_SHIFT,
        .has_clocks = visit->order->has_views,
        .notes = notes,
    };
}

bool is_in_view(const Viewpoint *v, ViewPart part, Record earlier, Record own);

/* Whether `earlier`, which is not 0, happens before the access whose record is `own`. */
ALWAYS_INLINE bool follows(const Viewpoint *v, Record earlier, Record own)
{
    if (earlier - v->bounds.floor < v->bounds.span)
        return true;
    Record difference = (earlier ^ own) & v->bounds.identity;
    if (!difference || (!(difference & ~RECORD_LANE) && earlier < v->bounds.warp_since))
        return true;
    return unlikely(v->has_clocks) && is_in_view(v, KNOWN, earlier, own);
}

static inline Record with_lane(Record record, unsigned lane)
{
    return (record & ~RECORD_LANE) | (Record)lane << RECORD_THREAD_SHIFT;
}

typedef enum { ORDERED, UNORDERED, UNORDERED_IN_OTHER_WARP, UNORDERED_IN_OTHER_BLOCK } Wanted;

/* One such record of the granule, or 0. */
Record find_record(const Viewpoint *v, const Track *track, size_t granule, Record own,
                   Wanted wanted);
bool follows_some(const Viewpoint *v, const Track *track, size_t granule, Record own);

#endif
