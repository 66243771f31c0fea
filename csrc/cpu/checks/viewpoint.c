#include "cpu/checks/viewpoint.h"

enum { FEWEST_TIME_BITS = 4 };

static unsigned bits_for(uint64_t count)
{
    return count > 1 ? 64 - (unsigned)__builtin_clzll(count - 1) : 1;
}

RecordFormat record_format(uint64_t blocks, uint32_t block_threads)
{
    unsigned time_shift =
        RECORD_THREAD_SHIFT + bits_for(block_threads < WARP_SIZE ? WARP_SIZE : block_threads);
    int room = 64 - (int)bits_for(blocks + 1) - (int)time_shift;
    unsigned time_bits = room < FEWEST_TIME_BITS ? 0 : room > 31 ? 31 : (unsigned)room;
    return (RecordFormat){time_shift, time_shift + time_bits, (1U << time_bits) - 1};
}

bool is_in_view(const Viewpoint *v, ViewPart part, Record earlier, Record own)
{
    const Visit *visit = v->visit;
    RecordFormat format = visit->format;
    uint32_t time = (uint32_t)(earlier >> format.time_shift) & format.last_time;
    uint32_t thread = record_thread(format, earlier);
    uint64_t block = record_block(format, earlier), group = group_of(block, thread / WARP_SIZE);
    const View *views[LAYERS] = {&visit->order->view, &visit->own->view,
                                 &visit->own->views[record_thread(format, own) % WARP_SIZE]};
    for (int layer = 0; layer < LAYERS; layer++) {
        const Clock *clock = views[layer]->parts[part];
        Lookup *lookup = &v->notes->lookups[layer];
        if (!clock)
            continue;
        if (lookup->clock != clock || lookup->group != group)
            *lookup = (Lookup){clock, group, clock_times(clock, group_of(block, WHOLE_BLOCK)),
                               clock_times(clock, group)};
        if (time < lookup->block_times[0] || time < lookup->warp_times[thread % WARP_SIZE])
            return true;
    }
    return false;
}

static bool is_wanted(const Viewpoint *v, Record earlier, Record own, Wanted wanted)
{
    Record difference = (earlier ^ own) & v->bounds.identity;
    if (!earlier || (wanted == UNORDERED_IN_OTHER_WARP && !(difference & ~RECORD_LANE)) ||
        (wanted == UNORDERED_IN_OTHER_BLOCK && !record_block(v->visit->format, difference)))
        return false;
    return follows(v, earlier, own) == (wanted == ORDERED);
}

Record find_record(const Viewpoint *v, const Track *track, size_t granule, Record own,
                   Wanted wanted)
{
    if (is_wanted(v, track->low[granule], own, wanted))
        return track->low[granule];
    if (is_wanted(v, track_high(track, granule), own, wanted))
        return track->high[granule];
    const Crowd *crowd = track_crowd(track, granule);
    for (size_t i = crowd ? crowd->count : 0; i-- > 0;) {
        Gathering each = crowd->items[i];
        if (wanted != ORDERED && each.record - v->bounds.floor < v->bounds.span)
            continue;
        FOR_EACH_LANE (lane, each.lanes)
            if (is_wanted(v, with_lane(each.record, lane), own, wanted))
                return with_lane(each.record, lane);
    }
    return 0;
}

/* Where records were dropped, the access gets the benefit of the doubt. */
bool follows_some(const Viewpoint *v, const Track *track, size_t granule, Record own)
{
    return track && ((track->has_gaps && track_high(track, granule)) ||
                     find_record(v, track, granule, own, ORDERED));
}
