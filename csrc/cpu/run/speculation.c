#include "cpu/run/speculation.h"

#include "cpu/run/frame.h"

enum { CARRIER_BITS = 7 };

/* For each lane, the set of loads that a value depends on. */
typedef struct {
    uint32_t of[WARP_SIZE];
} Origins;

/* Where a table overflows, a load is forgotten, and so goes unchecked. */
typedef struct Speculation {
    const Frame *frame;
    unsigned count;
    NeededLoad loads[MAX_SPECULATED_LOADS]; /* with the lanes that have not needed them yet */
    Evidence evidence[MAX_SPECULATED_LOADS][WARP_SIZE];
    Slot carriers[1 << CARRIER_BITS];
    Origins origins[1 << CARRIER_BITS];
} Speculation;

static unsigned bucket_of(Slot slot)
{
    return slot * 0x9E3779B1U >> (32 - CARRIER_BITS);
}

static const Origins *origins_of(const Speculation *self, Slot slot)
{
    return slot != NO_SLOT && self->carriers[bucket_of(slot)] == slot
               ? &self->origins[bucket_of(slot)]
               : NULL;
}

/* NULL stands for none. */
static void set_origins(Speculation *self, Slot slot, Lanes lanes, const Origins *origins)
{
    unsigned bucket = bucket_of(slot);
    if (self->carriers[bucket] != slot) {
        if (!origins)
            return;
        self->carriers[bucket] = slot;
        self->origins[bucket] = (Origins){0};
    }
    uint32_t any = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        if (lanes >> lane & 1)
            self->origins[bucket].of[lane] = origins ? origins->of[lane] : 0;
        any |= self->origins[bucket].of[lane];
    }
    if (!any)
        self->carriers[bucket] = NO_SLOT;
}

static void forget_load(Speculation *self, unsigned index)
{
    for (unsigned bucket = 0; bucket < 1 << CARRIER_BITS; bucket++)
        for (unsigned lane = 0; self->carriers[bucket] != NO_SLOT && lane < WARP_SIZE; lane++)
            self->origins[bucket].of[lane] &= ~(1U << index);
}

/* The passes of a loop share an entry until the warp synchronises. After that, the first that there
 * is evidence against keeps its own, and each other replaces the one before. */
static unsigned place_load(Speculation *self, const Instruction *load)
{
    unsigned index = 0;
    for (bool keeps_one = false; index < self->count; index++) {
        const NeededLoad *entry = &self->loads[index];
        if (entry->load != load)
            continue;
        if (!entry->evidence)
            return index;
        if (keeps_one || !entry->lanes)
            break;
        keeps_one = true;
    }
    if (index == MAX_SPECULATED_LOADS)
        return index;
    if (index < self->count)
        forget_load(self, index);
    else
        self->count++;
    self->loads[index] = (NeededLoad){load, load->is_unplaced ? NULL : load, 0, NULL};
    return index;
}

void speculation_begin(Warp *warp, const Instruction *load, Lanes lanes)
{
    if (!warp->speculation && !(warp->speculation = take_piece(warp->worker, sizeof(Speculation))))
        return;
    Speculation *self = warp->speculation;
    if (!warp->speculates || self->frame != warp->frame) {
        self->frame = warp->frame;
        self->count = 0;
        memset(self->carriers, 0xFF, sizeof self->carriers);
    }
    warp->speculates = true;
    unsigned index = place_load(self, load);
    if (index == MAX_SPECULATED_LOADS)
        return;
    self->loads[index].lanes |= lanes;
    Origins origins;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        origins.of[lane] = 1U << index;
    for (unsigned k = 0; k < load->output_count; k++)
        set_origins(self, load->operands[k], lanes, &origins);
}

/* The lanes for which an input makes a difference. */
static Lanes lanes_using(const Speculation *self, const Warp *warp, const Instruction *in,
                         unsigned input)
{
    if (!is_gated_input(in, input))
        return ALL_LANES;
    Slot gate = in->operands[in->output_count + (in->operation == OP_SELP ? 2 : 1 - input)];
    Lanes set = *(const Lanes *)plane_of(warp, gate);
    if (in->operation == OP_SELP)
        return input == 0 ? set : ~set;
    Lanes open = in->operation == OP_AND ? set : ~set;
    /* Of two such values that each settle the result, the source has read at least one. */
    const Origins *other = origins_of(self, gate);
    Lanes own = *(const Lanes *)plane_of(warp, in->operands[in->output_count + input]);
    for (unsigned lane = 0; other && lane < WARP_SIZE; lane++)
        if (!((own ^ set) >> lane & 1) && other->of[lane] &&
            origins_of(self, in->operands[in->output_count + input])->of[lane] & other->of[lane])
            open |= 1U << lane;
    return open;
}

static void name_first_user(Speculation *self, uint32_t loads, const Instruction *in)
{
    FOR_EACH_LANE (index, in->is_unplaced ? 0 : loads)
        if (!self->loads[index].place)
            self->loads[index].place = in;
}

static Lanes lanes_with(const Origins *origins, unsigned index)
{
    Lanes lanes = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        lanes |= (origins->of[lane] >> index & 1) << lane;
    return lanes;
}

static unsigned settle(Speculation *self, Warp *warp, const Origins *used, uint32_t loads,
                       NeededLoad *needed)
{
    unsigned count = 0;
    warp->speculates = false;
    for (unsigned index = 0; index < self->count; index++) {
        NeededLoad *load = &self->loads[index];
        Lanes lanes = loads >> index & 1 ? lanes_with(used, index) & load->lanes : 0;
        if (lanes)
            needed[count++] = (NeededLoad){load->load, load->place ? load->place : load->load,
                                           lanes, load->evidence};
        load->lanes &= ~lanes;
        warp->speculates |= load->lanes != 0;
    }
    return count;
}

static uint32_t add_origins(Origins *sum, const Origins *origins, Lanes lanes)
{
    uint32_t added = 0;
    FOR_EACH_LANE (lane, lanes) {
        sum->of[lane] |= origins->of[lane];
        added |= origins->of[lane];
    }
    return added;
}

unsigned speculation_follow(Warp *warp, const Instruction *in, Lanes lanes,
                            NeededLoad needed[MAX_SPECULATED_LOADS])
{
    Speculation *self = warp->speculation;
    if (self->frame != warp->frame)
        return 0;
    Origins used = {0};
    const Origins *origins = origins_of(self, in->guard);
    uint32_t loads = origins ? add_origins(&used, origins, lanes) : 0;
    lanes = guarded_lanes(warp, in, lanes);
    for (unsigned k = in->output_count; k < in->operand_count; k++)
        if ((origins = origins_of(self, in->operands[k])))
            loads |= add_origins(&used, origins,
                                 lanes & lanes_using(self, warp, in, k - in->output_count));
    name_first_user(self, loads, in);
    for (unsigned k = 0; k < in->output_count; k++)
        set_origins(self, in->operands[k], lanes, in->is_pure && loads ? &used : NULL);
    return in->is_pure || !loads ? 0 : settle(self, warp, &used, loads, needed);
}

void speculation_synchronise(Warp *warp, void (*examine)(Warp *warp, NeededLoad load))
{
    Speculation *self = warp->speculation;
    warp->speculates = false;
    for (unsigned index = 0; index < self->count; index++) {
        NeededLoad *load = &self->loads[index];
        if (!load->evidence) {
            load->evidence = memset(self->evidence[index], 0, sizeof *self->evidence);
            if (load->lanes)
                examine(warp, (NeededLoad){load->load, load->load, load->lanes, load->evidence});
            FOR_EACH_LANE (lane, load->lanes)
                load->lanes &= ~((Lanes)!load->evidence[lane].finding << lane);
        }
        warp->speculates |= load->lanes != 0;
    }
}

void speculation_end_block(Worker *worker, Block *block)
{
    for (uint32_t i = 0; i < block->warp_count; i++)
        return_piece(worker, block->warps[i].speculation);
}
