/* Loads, stores and fences. `variant` is the number of elements. */
#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"
#include "cpu/run/memory.h"
#include "cpu/run/planes.h"
#include "os/lock.h"

/* Kernels may race, as they may on a GPU; relaxed atomics make that defined here. */
ALWAYS_INLINE uint64_t load_bytes(const char *place, size_t size)
{
    switch (size) {
    case 1:
        return __atomic_load_n((const uint8_t *)place, __ATOMIC_RELAXED);
    case 2:
        return __atomic_load_n((const uint16_t *)place, __ATOMIC_RELAXED);
    case 4:
        return __atomic_load_n((const uint32_t *)place, __ATOMIC_RELAXED);
    default:
        return __atomic_load_n((const uint64_t *)place, __ATOMIC_RELAXED);
    }
}

ALWAYS_INLINE void store_bytes(void *place, size_t size, uint64_t value)
{
    switch (size) {
    case 1:
        __atomic_store_n((uint8_t *)place, (uint8_t)value, __ATOMIC_RELAXED);
        break;
    case 2:
        __atomic_store_n((uint16_t *)place, (uint16_t)value, __ATOMIC_RELAXED);
        break;
    case 4:
        __atomic_store_n((uint32_t *)place, (uint32_t)value, __ATOMIC_RELAXED);
        break;
    default:
        __atomic_store_n((uint64_t *)place, value, __ATOMIC_RELAXED);
        break;
    }
}

/* Each lane's address, relative to the mapping. Returns whether all lie within it, aligned. */
ALWAYS_INLINE bool find_offsets(const Warp *warp, const Instruction *in, const Mapping *mapping,
                                uint64_t size, uint64_t offsets[WARP_SIZE])
{
    uint64_t last = mapping->size - size, all_bits = 0, beyond = 0;
    addresses_from(warp, in, mapping->base, offsets);
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        all_bits |= offsets[lane];
        beyond |= last - offsets[lane];
    }
    return !((all_bits | beyond) >> 63) && !((all_bits | mapping->base) & (size - 1));
}

ALWAYS_INLINE bool are_consecutive(const uint64_t offsets[WARP_SIZE], uint64_t size)
{
    uint64_t differences = 0;
    if (offsets[WARP_SIZE - 1] - offsets[0] != (WARP_SIZE - 1) * size)
        return false;
    for (uint64_t lane = 0; lane < WARP_SIZE; lane++)
        differences |= offsets[lane] - lane * size - offsets[0];
    return !differences;
}

/* Moves one element for each lane, to or from a register that is just as wide. */
ALWAYS_INLINE void move_plane(void *plane, char *memory, size_t lane_stride,
                              const uint64_t offsets[WARP_SIZE], size_t size, bool store)
{
    if (size >= 4 && !lane_stride && are_consecutive(offsets, size)) {
        memory += offsets[0];
        copy_plane(store ? memory : plane, store ? plane : memory, WARP_SIZE * size);
        return;
    }
#pragma GCC unroll 8
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        char *place = memory + lane * lane_stride + offsets[lane];
        if (store)
            store_bytes(place, size,
                        size == 8 ? ((uint64_t *)plane)[lane] : ((uint32_t *)plane)[lane]);
        else if (size == 8)
            ((uint64_t *)plane)[lane] = load_bytes(place, size);
        else
            ((uint32_t *)plane)[lane] = (uint32_t)load_bytes(place, size);
    }
}

ALWAYS_INLINE bool move_whole_warp(Warp *warp, const Instruction *in, const Mapping *mapping,
                                   size_t size, bool store)
{
    uint64_t offsets[WARP_SIZE];
    if (!store && size < 4 && type_is_signed(in->type))
        return false;
    for (size_t element = 0; element < in->variant; element++)
        if (slot_kind(in->operands[element + store]) != (size == 8 ? PLANE_WIDE : PLANE_NARROW))
            return false;
    if (!find_offsets(warp, in, mapping, size * in->variant, offsets))
        return false;
    for (size_t element = 0; element < in->variant; element++)
        move_plane(plane_of(warp, in->operands[element + store]), mapping->host + element * size,
                   mapping->lane_stride, offsets, size, store);
    return true;
}

ALWAYS_INLINE void move_lane(Warp *warp, const Instruction *in, unsigned lane, char *place,
                             size_t size, bool store)
{
    for (size_t element = 0; element < in->variant; element++, place += size) {
        if (store) {
            store_bytes(place, size, read_lane(warp, in->operands[element + 1], lane));
        } else {
            uint64_t value = load_bytes(place, size);
            write_lane(warp, in->operands[element], lane,
                       type_is_signed(in->type) ? sign_extend(value, size * 8) : value);
        }
    }
}

/* Lanes nearly always share one mapping, so the first lane's is tried on the rest. */
ALWAYS_INLINE Step transfer(Warp *warp, const Instruction *in, Lanes lanes, size_t size, bool store)
{
    Access access = {in->space, store ? ACCESS_WRITE : ACCESS_READ, (uint32_t)size * in->variant};
    Mapping mapping;
    if (map_access(warp, in, first_lane(lanes), access, address_of(warp, in, first_lane(lanes)),
                   &mapping) < 0)
        return STEP_FAULT;
    if (lanes == ALL_LANES && move_whole_warp(warp, in, &mapping, size, store))
        return STEP_NEXT;
    FOR_EACH_LANE (lane, lanes) {
        uint64_t address = address_of(warp, in, lane);
        if ((address - mapping.base > mapping.size - access.size || address & (access.size - 1)) &&
            map_access(warp, in, lane, access, address, &mapping) < 0)
            return STEP_FAULT;
        move_lane(warp, in, lane, mapped_address(&mapping, lane, address), size, store);
    }
    return STEP_NEXT;
}

HANDLER_PAIR(load1, transfer(warp, in, lanes, 1, false))
HANDLER_PAIR(load2, transfer(warp, in, lanes, 2, false))
HANDLER_PAIR(load4, transfer(warp, in, lanes, 4, false))
HANDLER_PAIR(load8, transfer(warp, in, lanes, 8, false))
HANDLER_PAIR(store1, transfer(warp, in, lanes, 1, true))
HANDLER_PAIR(store2, transfer(warp, in, lanes, 2, true))
HANDLER_PAIR(store4, transfer(warp, in, lanes, 4, true))
HANDLER_PAIR(store8, transfer(warp, in, lanes, 8, true))

static Handler *transfer_handler(Type type, bool store)
{
    static HandlerPair handlers[2][4] = {{BOTH(load1), BOTH(load2), BOTH(load4), BOTH(load8)},
                                         {BOTH(store1), BOTH(store2), BOTH(store4), BOTH(store8)}};
    return best_handler(handlers[store][__builtin_ctz(type_bits(type) / 8)]);
}

/* A GPU moves a vector all at once, and CUB's scans rely on it to pass a value with its flag. */
static Step run_ordered(Warp *warp, const Instruction *in, Lanes lanes)
{
    Mutex *vector_lock = in->variant > 1 ? &warp->worker->grid->vector_lock : NULL;
    bool store = in->output_count == 0;
    warp->polled |= !store;
    if (vector_lock)
        mutex_lock(vector_lock);
    atomic_thread_fence(memory_order_acq_rel);
    Step step = transfer_handler(in->type, store)(warp, in, lanes);
    atomic_thread_fence(memory_order_acq_rel);
    if (vector_lock)
        mutex_unlock(vector_lock);
    return step;
}

/* Its bounds were checked when it was decoded. */
ALWAYS_INLINE Step load_parameter(Warp *warp, const Instruction *in, Lanes lanes)
{
    const char *bytes = (const char *)warp->worker->grid->launch->parameters + in->offset;
    size_t size = type_bits(in->type) / 8;
    for (size_t element = 0; element < in->variant; element++) {
        uint64_t value = load_bytes(bytes + element * size, size);
        broadcast(warp, in->operands[element], lanes, extend(value, in->type));
    }
    return STEP_NEXT;
}

HANDLER_PAIR(load_parameter, load_parameter(warp, in, lanes))

Draft frame_transfer(Slot value, Type type, uint32_t offset, bool store)
{
    type = type == TYPE_PRED ? TYPE_B8 : type;
    Draft draft = new_draft(transfer_handler(type, store));
    draft.in.type = type;
    draft.in.space = SPACE_LOCAL;
    draft.in.variant = 1;
    draft.in.offset = offset;
    if (!store)
        add_output(&draft, value);
    add_input(&draft, FRAME_ADDRESS_SLOT);
    if (store)
        add_input(&draft, value);
    return draft;
}

static void take_access_modifiers(Decoder *d, Instruction *in, bool store)
{
    in->space = take_space(d);
    unsigned elements;
    in->type = take_elements(d, SCALAR_TYPES | BYTE_TYPES | HALF_TYPES, &elements);
    in->variant = (uint8_t)elements;
    in->ordering = take_ordering(d, 0);
    if (in->space <= SPACE_SHARED)
        in->effect = store ? EFFECT_STORE : EFFECT_LOAD;
    bool ordered = in->ordering || take(d, "cv") || take(d, "cg");
    in->run = ordered ? run_ordered : transfer_handler(in->type, store);
    take_cache_hints(d);
}

static void decode_load(Decoder *d, Draft *draft)
{
    Instruction *in = &draft->in;
    take_access_modifiers(d, in, false);
    bool has_policy = take(d, "L2::cache_hint");
    decode_vector(d, draft, in->type, in->variant, true);
    const Binding *named = decode_address(d, draft);
    if (has_policy)
        take_input(d, TYPE_B64, false);
    uint64_t size = type_bits(in->type) / 8 * in->variant;
    if (named && named->kind == BOUND_KERNEL_PARAMETER && in->offset % size == 0 &&
        in->offset < MAX_PARAMETER_BYTES &&
        in->offset + size <= d->body.function.kernel.parameter_bytes)
        in->run = best_handler((HandlerPair)BOTH(load_parameter));
}

static void decode_store(Decoder *d, Draft *draft)
{
    Instruction *in = &draft->in;
    take_access_modifiers(d, in, true);
    bool has_policy = take(d, "L2::cache_hint");
    decode_address(d, draft);
    decode_vector(d, draft, in->type, in->variant, false);
    if (has_policy)
        take_input(d, TYPE_B64, false);
}

static Step run_fence(Warp *warp, const Instruction *in, Lanes lanes)
{
    (void)warp, (void)in, (void)lanes;
    atomic_thread_fence(memory_order_seq_cst);
    return STEP_NEXT;
}

static void decode_fence(Decoder *d, Draft *draft)
{
    draft->in.ordering = take_ordering(d, ORDER_STRONG | ORDER_ACQUIRES | ORDER_RELEASES);
    take(d, "gl");
    if (take(d, "proxy"))
        require_one_of(d, "alias");
    else
        draft->in.effect = EFFECT_FENCE;
    draft->in.run = run_fence;
}

/* Advice to caches and profilers has no effect, so it becomes no instruction. */
static void decode_hint(Decoder *d, Draft *draft)
{
    (void)draft;
    d->modifier_count = 0;
    skip_operands(d);
}

static void decode_create_policy(Decoder *d, Draft *draft)
{
    make_move(draft, TYPE_B64);
    decode_output(d, draft, TYPE_B64);
    add_input(draft, constant_slot(d, PLANE_WIDE, 0));
    decode_hint(d, draft);
}

const Opcode access_opcodes[] = {
    {"ld", decode_load, OP_OTHER},
    {"ldu", decode_load, OP_OTHER},
    {"st", decode_store, OP_OTHER},
    {"fence", decode_fence, OP_OTHER},
    {"membar", decode_fence, OP_OTHER},
    {"prefetch", decode_hint, OP_OTHER},
    {"prefetchu", decode_hint, OP_OTHER},
    {"applypriority", decode_hint, OP_OTHER},
    {"discard", decode_hint, OP_OTHER},
    {"pmevent", decode_hint, OP_OTHER},
    {"griddepcontrol", decode_hint, OP_OTHER}, /* grids never overlap here */
    {"createpolicy", decode_create_policy, OP_OTHER},
    {0},
};
