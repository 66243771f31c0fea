/* Gives each register a place in the frame. PTX names a new one for almost every result, and most
 * live within one basic block: those share places, which keeps a warp's registers in the cache. */
#include "cpu/decode/passes.h"

typedef struct {
    uint32_t block; /* 1 + the first instruction of the block that first mentions it */
    uint32_t last;  /* the last instruction that mentions it */
    bool lasting;   /* its value may enter or leave that block */
    bool placed;
    uint32_t place; /* among the planes of its kind */
    uint32_t next_free;
} Life;

typedef struct {
    Life *lives;
    uint32_t counts[PLANE_KINDS];
    uint32_t first_free[PLANE_KINDS]; /* dead registers, whose places are free; 0 ends the list */
} Placement;

static Life *life_of(const Placement *placement, Slot slot)
{
    return slot_is_constant(slot) ? NULL : &placement->lives[slot_offset(slot) / 8];
}

static void mention(Life *life, uint32_t block, uint32_t index, bool overwrites)
{
    if (!life)
        return;
    if (life->block ? life->block != block : !overwrites)
        life->lasting = true;
    life->block = block;
    life->last = index;
}

static void measure_lives(const Body *body, Placement *placement)
{
    const Instruction *code = body->code.items;
    for (uint32_t i = 0, block = 0; i < body->code.count; i++) {
        const Slot *operands = body->operands.items + code[i].first_operand;
        if (code[i].starts_block)
            block = i + 1;
        mention(life_of(placement, code[i].guard), block, i, false);
        for (unsigned k = code[i].operand_count; k-- > 0;)
            mention(life_of(placement, operands[k]), block, i,
                    k < code[i].output_count && code[i].guard == NO_SLOT);
    }
}

static void place(Placement *placement, Slot slot)
{
    Life *life = life_of(placement, slot);
    if (!life || life->placed)
        return;
    uint32_t *first_free = &placement->first_free[slot_kind(slot)];
    life->placed = true;
    if (life->lasting || !*first_free) {
        life->place = placement->counts[slot_kind(slot)]++;
    } else {
        life->place = placement->lives[*first_free].place;
        *first_free = placement->lives[*first_free].next_free;
    }
}

static void release(Placement *placement, Slot slot, uint32_t index)
{
    Life *life = life_of(placement, slot);
    if (!life || life->lasting || life->last != index)
        return;
    life->last = UINT32_MAX;
    life->next_free = placement->first_free[slot_kind(slot)];
    placement->first_free[slot_kind(slot)] = slot_offset(slot) / 8;
}

static uint32_t start_of(const Placement *placement, PlaneKind kind)
{
    uint32_t offset = 0;
    for (PlaneKind earlier = PLANE_NARROW; earlier < kind; earlier++)
        offset += placement->counts[earlier] * plane_bytes(earlier);
    return offset;
}

static void rewrite(const Placement *placement, Slot *slot)
{
    const Life *life = life_of(placement, *slot);
    PlaneKind kind = slot_kind(*slot);
    if (life)
        *slot = make_slot(start_of(placement, kind) + life->place * plane_bytes(kind), kind, false);
}

void place_registers(Decoder *d)
{
    Body *body = &d->body;
    Instruction *code = body->code.items;
    Slot *slots = body->operands.items;
    Placement placement = {
        .lives = checked(d, arena_allocate(&body->memory, body->register_count, sizeof(Life)))};
    if (!placement.lives)
        return;
    measure_lives(body, &placement);
    placement.lives[0].lasting = true;
    place(&placement, FRAME_ADDRESS_SLOT);
    for (uint32_t i = 0; i < body->code.count; i++) {
        const Slot *operands = slots + code[i].first_operand;
        place(&placement, code[i].guard);
        for (unsigned k = 0; k < code[i].operand_count; k++)
            place(&placement, operands[k]);
        release(&placement, code[i].guard, i);
        for (unsigned k = 0; k < code[i].operand_count; k++)
            release(&placement, operands[k], i);
    }
    for (uint32_t i = 0; i < body->code.count; i++) {
        rewrite(&placement, &code[i].guard);
        for (unsigned k = 0; k < code[i].operand_count; k++)
            rewrite(&placement, &slots[code[i].first_operand + k]);
    }
    body->function.register_bytes = start_of(&placement, PLANE_KINDS);
    /* With 64, a block of 1,024 threads still fits a multiprocessor. */
    uint32_t words = placement.counts[PLANE_NARROW] + 2 * placement.counts[PLANE_WIDE];
    body->function.kernel.registers = words < 8 ? 8 : words > 64 ? 64 : words;
}
