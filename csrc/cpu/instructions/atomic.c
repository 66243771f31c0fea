/* atom and red. */
#include <math.h>

#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"
#include "cpu/program/formats.h"
#include "cpu/run/fault.h"
#include "cpu/run/memory.h"

/* In the order of their names. */
enum { ADD, MIN, MAX, AND, OR, XOR, INCREMENT, DECREMENT, EXCHANGE, COMPARE_AND_SWAP };

static uint64_t add_floats(Type type, uint64_t old, uint64_t operand, bool in_shared)
{
    Type element = element_type(type);
    if (type == TYPE_F64) {
        double sum = double_of_bits(old) + double_of_bits(operand);
        if (!isnan(sum))
            return bits_of_double(sum);
        /* The adders beside global memory prefer the operand, and leave a NaN as it is. */
        uint64_t first = in_shared ? old : operand, second = in_shared ? operand : old;
        uint64_t chosen = isnan(double_of_bits(first)) ? first : second;
        if (!isnan(double_of_bits(chosen)))
            return DEFAULT_NAN_F64;
        return in_shared ? chosen | QUIET_BIT_F64 : chosen;
    }
    /* Only the adders beside global memory flush subnormals. */
    uint32_t flags = type == TYPE_F32 && !in_shared ? FLAG_FTZ : 0;
    uint64_t result = 0;
    for (unsigned shift = 0; shift < type_bits(type); shift += type_bits(element)) {
        double a = decode_float(old >> shift, element), b = decode_float(operand >> shift, element);
        if (flags) {
            a = flush_subnormal(a, element);
            b = flush_subnormal(b, element);
        }
        result |= round_result(a + b, element, ROUND_NEAREST, flags) << shift;
    }
    return result;
}

static uint64_t combine(const Instruction *in, uint64_t old, uint64_t operand, uint64_t replacement,
                        bool in_shared)
{
    old = extend(old, in->type);
    operand = extend(operand, in->type);
    bool less = type_is_signed(in->type) ? (int64_t)old < (int64_t)operand : old < operand;
    switch (in->variant) {
    case ADD:
        return type_is_float(in->type) ? add_floats(in->type, old, operand, in_shared)
                                       : old + operand;
    case MIN:
        return less ? old : operand;
    case MAX:
        return less ? operand : old;
    case AND:
        return old & operand;
    case OR:
        return old | operand;
    case XOR:
        return old ^ operand;
    case INCREMENT:
        return less ? old + 1 : 0;
    case DECREMENT:
        return old == 0 || old > operand ? operand : old - 1;
    case EXCHANGE:
        return operand;
    default:
        return old == operand ? replacement : old;
    }
}

/* Each returns the old value, and says whether it changed. */
#define DEFINE_UPDATE(name, T)                                                                     \
    static uint64_t name(const Instruction *in, void *place, uint64_t operand,                     \
                         uint64_t replacement, bool in_shared, bool *changed)                      \
    {                                                                                              \
        T old = __atomic_load_n((T *)place, __ATOMIC_SEQ_CST), updated;                            \
        do                                                                                         \
            updated = (T)combine(in, old, operand, replacement, in_shared);                        \
        while (!in_shared && updated != old &&                                                     \
               !__atomic_compare_exchange_n((T *)place, &old, updated, true, __ATOMIC_SEQ_CST,     \
                                            __ATOMIC_SEQ_CST));                                    \
        if (in_shared)                                                                             \
            *(T *)place = updated;                                                                 \
        *changed = updated != old;                                                                 \
        return old;                                                                                \
    }

DEFINE_UPDATE(update16, uint16_t)
DEFINE_UPDATE(update32, uint32_t)
DEFINE_UPDATE(update64, uint64_t)

static Step run_atomic(Warp *warp, const Instruction *in, Lanes lanes)
{
    Access access = {in->space, ACCESS_UPDATE, type_bits(in->type) / 8};
    FOR_EACH_LANE (lane, lanes) {
        uint64_t address = address_of(warp, in, lane);
        Mapping mapping;
        if (map_access(warp, in, lane, access, address, &mapping) < 0)
            return STEP_FAULT;
        if (mapping.lane_stride)
            return fault(warp, in, lane, EXEC_ILLEGAL_ADDRESS,
                         "an atomic operation needs global or shared memory, not a local variable");
        uint64_t replacement = in->variant == COMPARE_AND_SWAP ? read_input(warp, in, 2, lane) : 0;
        bool changed;
        uint64_t old = (access.size == 2   ? update16
                        : access.size == 4 ? update32
                                           : update64)(in, mapped_address(&mapping, lane, address),
                                                       read_input(warp, in, 1, lane), replacement,
                                                       mapping.private_to_worker, &changed);
        if (in->output_count)
            write_lane(warp, in->operands[0], lane, old);
        warp->polled |= !changed && in->output_count;
    }
    return STEP_NEXT;
}

static void decode_update(Decoder *d, Draft *draft, bool returns_old)
{
    Instruction *in = &draft->in;
    in->run = run_atomic;
    in->space = take_space(d);
    in->variant = (uint8_t)require_one_of(d, "add min max and or xor inc dec exch cas");
    in->type = take_type(d, BIT_TYPES | INTEGER_TYPES |
                                (in->variant == ADD ? HALF_TYPES | REAL_TYPES : 0));
    in->ordering = take_ordering(d, ORDER_STRONG);
    in->effect = in->variant == COMPARE_AND_SWAP ? EFFECT_COMPARE_AND_SWAP
                 : in->variant == EXCHANGE       ? EFFECT_EXCHANGE
                                                 : EFFECT_ATOMIC;
    take(d, "noftz");
    bool has_policy = take(d, "L2::cache_hint");
    if (returns_old)
        decode_output(d, draft, in->type);
    decode_address(d, draft);
    decode_inputs(d, draft, in->type, in->variant == COMPARE_AND_SWAP ? 2 : 1);
    bool steps = in->variant == INCREMENT || in->variant == DECREMENT ||
                 (in->variant == ADD && draft->operands[in->operand_count - 1] !=
                                            constant_slot(d, plane_for(in->type), 0));
    in->ordering |= steps ? ORDER_COUNTS : 0;
    if (has_policy)
        take_input(d, TYPE_B64, false);
}

static void decode_atom(Decoder *d, Draft *draft)
{
    decode_update(d, draft, true);
}

static void decode_red(Decoder *d, Draft *draft)
{
    decode_update(d, draft, false);
}

const Opcode atomic_opcodes[] = {
    {"atom", decode_atom, OP_OTHER},
    {"red", decode_red, OP_OTHER},
    {0},
};
