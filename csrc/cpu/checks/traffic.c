/* The rules are fitted to an H100's counters, which tests/cpu/traffic/ records. */
#include "cpu/checks/traffic.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4, ROW_BYTES = BANKS * BANK_BYTES };

typedef struct {
    uint64_t values[WARP_SIZE], largest;
    unsigned count;
} Seen;

static bool has_lane(Lanes lanes, unsigned lane)
{
    return lanes >> lane & 1;
}

/* Whether the value is new. Most warps go upwards, which takes no search. */
static bool note(Seen *seen, uint64_t value)
{
    if (value > seen->largest)
        seen->largest = value;
    else
        for (unsigned i = seen->count; i-- > 0;)
            if (seen->values[i] == value)
                return false;
    seen->values[seen->count++] = value;
    return true;
}

unsigned count_sectors(const uint64_t addresses[WARP_SIZE], Lanes lanes, unsigned size)
{
    Seen seen;
    seen.largest = seen.count = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        if (has_lane(lanes, lane))
            note(&seen, addresses[lane] / SECTOR_BYTES);
    return seen.count * ((size + SECTOR_BYTES - 1) / SECTOR_BYTES);
}

/* Whether each lane has the address of lane ^ distance, wherever both are active. */
static bool is_paired(const uint64_t addresses[WARP_SIZE], Lanes lanes, unsigned distance)
{
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        unsigned twin = lane ^ distance;
        if (has_lane(lanes, lane) && has_lane(lanes, twin) && addresses[lane] != addresses[twin])
            return false;
    }
    return true;
}

/* Shared memory serves a row's worth of lanes at a time, and only those can conflict: a whole warp,
 * or for 8 and 16 bytes a half and a quarter. A load by pairs serves twice as many. */
unsigned count_bank_conflicts(const uint64_t addresses[WARP_SIZE], Lanes lanes, unsigned size,
                              AccessKind kind)
{
    unsigned unit = size < BANK_BYTES ? BANK_BYTES : size > ROW_BYTES ? ROW_BYTES : size;
    unsigned columns = ROW_BYTES / unit, together = columns, conflicts = 0;
    if (kind == ACCESS_READ && together < WARP_SIZE &&
        (is_paired(addresses, lanes, 1) || is_paired(addresses, lanes, 2)))
        together *= 2;
    for (unsigned first = 0; first < WARP_SIZE; first += together) {
        Seen seen;
        seen.largest = seen.count = 0;
        uint8_t depths[BANKS] = {0}, deepest = 1;
        for (unsigned lane = first; lane < first + together; lane++) {
            if (!has_lane(lanes, lane))
                continue;
            /* Lanes share a word for free, but atomics on it take turns. */
            if (kind != ACCESS_UPDATE && !note(&seen, addresses[lane] & ~(uint64_t)(unit - 1)))
                continue;
            uint8_t depth = ++depths[addresses[lane] % ROW_BYTES / unit];
            deepest = depth > deepest ? depth : deepest;
        }
        conflicts += deepest - 1U;
    }
    return conflicts;
}
