#include "cpu/checks/conflicts.h"

#include "base/likely.h"
#include "cpu/checks/rows.h"
#include "cpu/run/planes.h"

#define CLASS(name) (1U << (name))
enum {
    STRONG_WRITES = CLASS(BLOCK_WRITE) | CLASS(DEVICE_WRITE),
    WRITES = CLASS(IN_FLIGHT) | CLASS(PLAIN_WRITE) | STRONG_WRITES,
    READS = CLASS(PLAIN_READ) | CLASS(BLOCK_READ) | CLASS(DEVICE_READ),
    PLAIN = CLASS(IN_FLIGHT) | CLASS(PLAIN_WRITE) | CLASS(PLAIN_READ),
    ON_DEVICE = CLASS(DEVICE_WRITE) | CLASS(DEVICE_READ),
    SHORTEST_ROW = 4,
};

/* ---- Recording ---- */

static Lanes lane_of(Record record)
{
    return 1U << (record >> RECORD_THREAD_SHIFT) % WARP_SIZE;
}

__attribute__((noinline)) static void add_to_crowd(const Viewpoint *v, Chunk *chunk, Track *track,
                                                   size_t granule, Record record)
{
    track_add_to_crowd(track, chunk, v->visit->shelf, granule,
                       (Gathering){with_lane(record, 0), lane_of(record)}, v->bounds.floor,
                       v->bounds.span);
}

ALWAYS_INLINE void keep(const Viewpoint *v, Chunk *chunk, AccessClass class, size_t granule,
                        Record own, bool keeps_crowd)
{
    Track *track = chunk->tracks[class];
    if (unlikely(!track) && !(track = chunk_add_track(chunk, v->visit->shelf, class)))
        return;
    Record low = track->low[granule];
    if (!low) {
        track->low[granule] = own;
        track->in_use++;
        return;
    }
    Record high = track_high(track, granule);
    if (high && follows(v, high, own))
        high = track->high[granule] = 0;
    if (follows(v, low, own)) {
        low = high;
        high = 0;
    }
    if (!low) {
        track->low[granule] = own;
        return;
    }
    if (unlikely(!track->high) && !track_add_high(track, chunk, v->visit->shelf))
        return;
    Record between = own, identity = v->bounds.identity;
    if ((own & identity) < (low & identity)) {
        between = high ? low : 0;
        high = high ? high : low;
        low = own;
    } else if ((own & identity) > (high & identity)) {
        between = high;
        high = own;
    }
    track->low[granule] = low;
    track->high[granule] = high;
    if (keeps_crowd && between)
        add_to_crowd(v, chunk, track, granule, between);
}

/* ---- Judging ---- */

/* One lane at one granule. */
typedef struct {
    Chunk *chunk;
    size_t granule;
    Record own;
    AccessClass class;
    bool is_silent; /* a store of the value that is there */
    bool joins;     /* the unordered stores of that value */
} Touch;

static bool is_store(const Viewpoint *v, AccessClass class, Record record)
{
    const Instruction *in =
        class > PLAIN_WRITE ? site_instruction(v->visit->sites, record_site(record)) : NULL;
    return class <= PLAIN_WRITE || (in && in->effect == EFFECT_STORE);
}

/* An atomic on one or two bytes is a loop of strong loads and swaps of the word around them. */
static bool is_beside_narrow_atomic(const Instruction *plain, const Instruction *strong)
{
    return plain && strong && !plain->ordering && plain->effect && strong->ordering &&
           (strong->effect == EFFECT_LOAD || strong->effect == EFFECT_COMPARE_AND_SWAP) &&
           type_bits(plain->type) * plain->variant < 32 && type_bits(strong->type) == 32;
}

static bool is_excused(const Viewpoint *v, Touch *touch, AccessClass class, Record earlier)
{
    Track *const *tracks = touch->chunk->tracks;
    if (1U << touch->chunk->granule_bits < sizeof(uint32_t) &&
        (CLASS(class) | CLASS(touch->class)) & ~PLAIN) {
        const Instruction *own = v->visit->access->in;
        const Instruction *other = site_instruction(v->visit->sites, record_site(earlier));
        if (is_beside_narrow_atomic(own, other) || is_beside_narrow_atomic(other, own))
            return true;
    }
    if (!(CLASS(class) & WRITES))
        return false;
    if (touch->is_silent && is_store(v, class, earlier))
        return touch->joins = true;
    /* Unordered plain writes have one value, so a read needs to follow only one. */
    if (class == PLAIN_WRITE)
        return CLASS(touch->class) & READS &&
               follows_some(v, tracks[PLAIN_WRITE], touch->granule, touch->own);
    /* A strong write happens before whatever follows a strong read of it. */
    return class != IN_FLIGHT && follows_some(v, tracks[OBSERVATION], touch->granule, touch->own);
}

static bool find_race(const Viewpoint *v, Touch *touch, Race *race)
{
    unsigned own = CLASS(touch->class), rivals = own & WRITES ? WRITES | READS : WRITES;
    if (own & ON_DEVICE)
        rivals &= ~ON_DEVICE;
    FOR_EACH_LANE (class, rivals & touch->chunk->classes) {
        const Track *track = touch->chunk->tracks[class];
        Record earlier = track->low[touch->granule];
        if (!earlier || (touch->joins && CLASS(class) & READS))
            continue;
        unsigned both = own | CLASS(class);
        Wanted wanted = both & PLAIN ? UNORDERED : UNORDERED_IN_OTHER_BLOCK;
        if (v->visit->access->is_shared && both == (CLASS(BLOCK_WRITE) | CLASS(BLOCK_READ)))
            wanted = UNORDERED_IN_OTHER_WARP;
        if (class != IN_FLIGHT)
            earlier = find_record(v, track, touch->granule, touch->own, wanted);
        if (earlier && !is_excused(v, touch, class, earlier)) {
            bool is_seen = is_in_view(v, SEEN + FOR_BLOCK, earlier, touch->own) ||
                           is_in_view(v, SEEN + FOR_DEVICE, earlier, touch->own);
            *race = (Race){earlier, touch->own, class, touch->class, 0, is_seen};
            return true;
        }
    }
    return false;
}

static void record_plain_write(const Viewpoint *v, const Touch *touch)
{
    Chunk *chunk = touch->chunk;
    size_t granule = touch->granule;
    Record own = touch->own | !touch->is_silent;
    FOR_EACH_LANE (class, chunk->classes) {
        Record earlier = chunk->tracks[class]->low[granule];
        if (class == PLAIN_WRITE)
            own |= earlier & RECORD_CHANGES;
        else if (earlier && CLASS(class) & STRONG_WRITES)
            own |= RECORD_CHANGES;
        if (earlier && !touch->joins)
            chunk_forget(chunk, v->visit->shelf, class, granule);
    }
    keep(v, chunk, PLAIN_WRITE, granule, own, true);
    if (v->visit->access->is_asynchronous && !touch->joins)
        keep(v, chunk, IN_FLIGHT, granule, touch->own, false);
}

static void record_touch(const Viewpoint *v, const Touch *touch)
{
    Chunk *chunk = touch->chunk;
    size_t granule = touch->granule;
    if (touch->class == PLAIN_WRITE) {
        record_plain_write(v, touch);
        return;
    }
    bool writes = CLASS(touch->class) & WRITES;
    if (writes && chunk->tracks[OBSERVATION])
        chunk_forget(chunk, v->visit->shelf, OBSERVATION, granule);
    /* Or else each of many atomics would go through the same crowd of readers. */
    if (writes && chunk->tracks[PLAIN_READ])
        track_empty_crowd(chunk->tracks[PLAIN_READ], granule);
    keep(v, chunk, touch->class, granule, touch->own, v->visit->keeps_crowds);
    if (v->visit->access->ordering & ORDER_OBSERVES && chunk->classes & STRONG_WRITES)
        keep(v, chunk, OBSERVATION, granule, touch->own, true);
}

__attribute__((noinline)) static bool judge_and_record(const Viewpoint *v, Touch touch, Race *race)
{
    v->notes->has_met_rival = true;
    if (v->visit->is_judged && find_race(v, &touch, race))
        return false;
    record_touch(v, &touch);
    return true;
}

/* ---- The lanes. Plain accesses that meet nothing unordered are dealt with in line. ---- */

ALWAYS_INLINE bool has_no_rival(const Viewpoint *v, const Track *track, size_t granule, Record own)
{
    if (!track || !track->low[granule])
        return true;
    Record high = track_high(track, granule);
    const Crowd *crowd = track_crowd(track, granule);
    return follows(v, track->low[granule], own) && (!high || follows(v, high, own)) &&
           (!crowd || !crowd->count);
}

ALWAYS_INLINE bool try_plain_read(const Viewpoint *v, Chunk *chunk, size_t granule, Record own)
{
    if (unlikely(chunk->classes & WRITES & ~CLASS(PLAIN_WRITE)) ||
        unlikely(!has_no_rival(v, chunk->tracks[PLAIN_WRITE], granule, own)))
        return false;
    keep(v, chunk, PLAIN_READ, granule, own, v->visit->keeps_crowds);
    return true;
}

ALWAYS_INLINE bool try_plain_write(const Viewpoint *v, Chunk *chunk, size_t granule, Record own)
{
    Track *writes = chunk->tracks[PLAIN_WRITE], *reads = chunk->tracks[PLAIN_READ];
    if (unlikely(!writes || chunk->classes & ~(CLASS(PLAIN_WRITE) | CLASS(PLAIN_READ))) ||
        unlikely(!has_no_rival(v, writes, granule, own) || !has_no_rival(v, reads, granule, own)))
        return false;
    if (reads)
        chunk_forget(chunk, v->visit->shelf, PLAIN_READ, granule);
    Record earlier = writes->low[granule];
    writes->low[granule] = own | (earlier & RECORD_CHANGES);
    writes->in_use += !earlier;
    if (writes->high)
        writes->high[granule] = 0;
    return true;
}

/* Returns whether the bytes differed. Others may be reading them, as kernels may race. */
ALWAYS_INLINE bool compare_and_store(char *place, const char *value, size_t size, bool stores)
{
    bool differs = false;
    for (size_t i = 0; size < 4 && i < size; i++) {
        differs |= __atomic_load_n(place + i, __ATOMIC_RELAXED) != value[i];
        if (stores)
            __atomic_store_n(place + i, value[i], __ATOMIC_RELAXED);
    }
    for (size_t i = 0; i < size / 4; i++) {
        uint32_t word;
        memcpy(&word, value + 4 * i, sizeof word);
        differs |= __atomic_load_n((uint32_t *)place + i, __ATOMIC_RELAXED) != word;
        if (stores)
            __atomic_store_n((uint32_t *)place + i, word, __ATOMIC_RELAXED);
    }
    return differs;
}

ALWAYS_INLINE bool visit_lane(const Viewpoint *v, const MemoryAccess *access, Chunk *chunk,
                              unsigned lane, AccessClass class, Race *race)
{
    Record own = with_lane(v->visit->record, lane);
    unsigned bits = chunk->granule_bits;
    uint64_t start = access->offsets[lane], offset = start, end = start + access->size;
    do {
        size_t granule = offset % CHUNK_BYTES >> bits;
        bool changes = true;
        if (class != PLAIN_READ && access->stored)
            changes =
                compare_and_store(access->start + offset,
                                  access->stored + (size_t)lane * access->size + (offset - start),
                                  (size_t)1 << bits, class == PLAIN_WRITE);
        bool is_done = class == PLAIN_READ ? try_plain_read(v, chunk, granule, own)
                                           : class == PLAIN_WRITE && !access->is_asynchronous &&
                                                 try_plain_write(v, chunk, granule, own | changes);
        if (unlikely(!is_done) &&
            !judge_and_record(v, (Touch){chunk, granule, own, class, !changes, false}, race)) {
            race->offset = offset;
            return false;
        }
    } while (unlikely((offset += 1U << bits) < end));
    return true;
}

ALWAYS_INLINE Chunk *open_chunk(const Visit *visit, size_t index, bool locks)
{
    unsigned bits = (unsigned)__builtin_ctz(visit->access->size);
    Chunk *chunk = history_chunk(visit->history, index);
    if (unlikely(!chunk) && !(chunk = history_add_chunk(visit->history, visit->shelf, index, bits)))
        return NULL;
    if (locks)
        chunk_lock(chunk);
    if (likely(chunk->granule_bits <= bits) || chunk_refine(chunk, visit->shelf, bits))
        return chunk;
    chunk_unlock(chunk);
    return NULL;
}

/* The lanes whose offset is `step` short of the next lane's. */
ALWAYS_INLINE Lanes lanes_with_step(const MemoryAccess *access, uint64_t step)
{
    uint64_t found = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        found |=
            access->offsets[lane] + step == access->offsets[lane + 1] ? lane_bit_uint64_t[lane] : 0;
    return (Lanes)found & access->lanes & access->lanes >> 1;
}

/* How the lanes lie: those that the next continues, and those that it repeats. */
typedef struct {
    Lanes continued, repeated;
} Shape;

FOR_AVX2 static Shape shape_avx2(const MemoryAccess *access)
{
    return (Shape){lanes_with_step(access, access->size), lanes_with_step(access, 0)};
}

static Shape shape_of(const MemoryAccess *access)
{
    return HAS_AVX2 ? shape_avx2(access)
                    : (Shape){lanes_with_step(access, access->size), lanes_with_step(access, 0)};
}

/* Tries the row that starts at the first of `*lanes`, and takes it out of them if that works. */
ALWAYS_INLINE bool visit_row(const Viewpoint *v, Chunk *chunk, Lanes *lanes, Lanes *continued,
                             AccessClass class)
{
    const MemoryAccess *access = v->visit->access;
    unsigned lane = first_lane(*lanes), bits = chunk->granule_bits;
    size_t count = first_lane(~(*continued >> lane)) + 1;
    if (count < SHORTEST_ROW || 1U << bits != access->size ||
        chunk->classes & ~(CLASS(PLAIN_WRITE) | CLASS(PLAIN_READ)))
        return false;
    size_t granule = access->offsets[lane] % CHUNK_BYTES >> bits;
    size_t room = (CHUNK_BYTES >> bits) - granule;
    Row row = {v->bounds,
               chunk,
               v->visit->shelf,
               granule,
               count < room ? count : room,
               with_lane(v->visit->record, lane)};
    Lanes members = ALL_LANES >> (WARP_SIZE - row.count) << lane;
    *continued &= ~members;
    if (class == PLAIN_READ ? !record_read_row(&row, !v->visit->keeps_crowds)
                            : !record_write_row(&row, access->start + access->offsets[lane],
                                                access->stored + (size_t)lane * access->size))
        return false;
    *lanes &= ~members;
    return true;
}

/* Where barriers are the only order, an element that two blocks have read, or updated atomically,
 * needs no more such records: any rival races with one of the two. Workers remember such places,
 * and so do not contend for their chunks. Returns the entry that holds `key` if this is one. */
ALWAYS_INLINE uint64_t *crowded_entry(const Visit *visit, unsigned lane, uint64_t *key)
{
    const MemoryAccess *access = visit->access;
    uint64_t address = (uintptr_t)access->start + access->offsets[lane];
    *key = (address * WIDEST_ACCESS * 2 + access->size) * 2 + (access->kind == ACCESS_READ);
    return &visit->shelf->crowded[(address >> __builtin_ctz(access->size)) % CROWDED_PLACES];
}

ALWAYS_INLINE bool may_skip_crowded(const Visit *visit, AccessClass class)
{
    const MemoryAccess *access = visit->access;
    return (class == PLAIN_READ || class == DEVICE_WRITE) && !access->is_shared &&
           !visit->keeps_crowds && !(access->ordering & ORDER_OBSERVES) && !access->stored &&
           !access->tracking->is_heap;
}

ALWAYS_INLINE void note_if_crowded(const Visit *visit, const Chunk *chunk, unsigned lane,
                                   AccessClass class)
{
    const Track *track = chunk->tracks[class];
    size_t granule = visit->access->offsets[lane] % CHUNK_BYTES >> chunk->granule_bits;
    if (chunk->classes != CLASS(class) || 1U << chunk->granule_bits < visit->access->size ||
        !track_high(track, granule) ||
        !record_block(visit->format, track->low[granule] ^ track->high[granule]))
        return;
    uint64_t key, *entry = crowded_entry(visit, lane, &key);
    *entry = key;
}

ALWAYS_INLINE bool is_crowded(const Visit *visit, unsigned lane)
{
    uint64_t key;
    const uint64_t *entry = crowded_entry(visit, lane, &key);
    return *entry == key;
}

/* `continued` are those that the next lane continues, of a plain access. */
ALWAYS_INLINE bool visit_lanes(const Viewpoint *v, Lanes lanes, Lanes continued, AccessClass class,
                               Race *race)
{
    const MemoryAccess *access = v->visit->access;
    bool is_clean = true, locks = !access->is_shared;
    bool skips = may_skip_crowded(v->visit, class);
    while (lanes && is_clean) {
        if (skips && !(continued & lanes & -lanes) && is_crowded(v->visit, first_lane(lanes))) {
            lanes &= lanes - 1;
            continue;
        }
        size_t index = access->offsets[first_lane(lanes)] / CHUNK_BYTES;
        Chunk *chunk = open_chunk(v->visit, index, locks);
        if (!chunk)
            break;
        do {
            if (continued & lanes & -lanes && visit_row(v, chunk, &lanes, &continued, class))
                continue;
            is_clean = visit_lane(v, access, chunk, first_lane(lanes), class, race);
            if (skips)
                note_if_crowded(v->visit, chunk, first_lane(lanes), class);
            lanes &= lanes - 1;
        } while (lanes && is_clean && access->offsets[first_lane(lanes)] / CHUNK_BYTES == index);
        if (locks) {
            track_note_site(chunk->tracks[class], record_site(v->visit->record));
            chunk_unlock(chunk);
        }
    }
    return is_clean;
}

/* The memory model lets volatile accesses overlap. But where nothing polls, volatile shared memory
 * holds data for code that counts on a warp running in step, and other warps need a barrier. */
static AccessClass class_of(const Visit *visit)
{
    const MemoryAccess *access = visit->access;
    bool reads = access->kind == ACCESS_READ;
    if (!(access->ordering & ORDER_STRONG))
        return reads ? PLAIN_READ : PLAIN_WRITE;
    if (access->is_shared ? access->ordering & ORDER_VOLATILE && !visit->polls
                          : !(access->ordering & ORDER_SPANS_BLOCKS))
        return reads ? BLOCK_READ : BLOCK_WRITE;
    return reads ? DEVICE_READ : DEVICE_WRITE;
}

void examine_read(const Visit *visit)
{
    const MemoryAccess *access = visit->access;
    Notes notes;
    Viewpoint v = viewpoint_of(visit, &notes);
    /* It is of a variable, so all lanes have one address. */
    uint64_t start = access->offsets[first_lane(access->lanes)];
    Chunk *chunk = history_chunk(visit->history, start / CHUNK_BYTES);
    if (!chunk)
        return;
    chunk_lock(chunk);
    for (uint64_t at = start; at < start + access->size; at += 1U << chunk->granule_bits) {
        FOR_EACH_LANE (lane, access->lanes) {
            Touch touch = {chunk,
                           at % CHUNK_BYTES >> chunk->granule_bits,
                           with_lane(visit->record, lane),
                           PLAIN_READ,
                           false,
                           false};
            Race race;
            if (find_race(&v, &touch, &race))
                access->evidence[lane] = (Evidence){race.earlier, at};
        }
    }
    chunk_unlock(chunk);
}

bool record_access(const Visit *visit, Race *race)
{
    const MemoryAccess *access = visit->access;
    Notes notes;
    Viewpoint v = viewpoint_of(visit, &notes);
    AccessClass class = class_of(visit);
    if (class != PLAIN_READ && (class != PLAIN_WRITE || access->is_asynchronous))
        return visit_lanes(&v, access->lanes, 0, class, race);
    Shape shape = shape_of(access);
    if (class == PLAIN_WRITE)
        return visit_lanes(&v, access->lanes, shape.continued, PLAIN_WRITE, race);
    /* Of neighbours that read one address, the first and the last stand for all, as long as both
     * follow every write. */
    Lanes echoes = visit->keeps_crowds ? 0 : shape.repeated & shape.repeated << 1;
    return visit_lanes(&v, access->lanes & ~echoes, shape.continued, PLAIN_READ, race) &&
           (!notes.has_met_rival || visit_lanes(&v, echoes, 0, PLAIN_READ, race));
}
