/* The warp-wide matrix instructions: mma, wmma, ldmatrix and movmatrix.
 *
 * One layout serves every fragment. The matrix is cut into tiles of 8 lines, taken down the lines
 * first; four neighbouring lanes share a line, each with a run of adjacent elements. A line is a
 * row of A or of an accumulator, and a column of B. */
#include <math.h>

#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"
#include "cpu/program/formats.h"
#include "cpu/run/fault.h"
#include "cpu/run/observer.h"
#include "cpu/run/warp.h"

enum { MAX_ELEMENTS = 16 * 256 };

/* In the order of their names. */
typedef enum { F16, BF16, TF32, F32, F64, S32, S8, U8, S4, U4, B1 } Element;
#define ELEMENT_NAMES "f16 bf16 tf32 f32 f64 s32 s8 u8 s4 u4 b1"
static const uint8_t element_bits[] = {16, 16, 32, 32, 64, 32, 8, 8, 4, 4, 1};
static const uint8_t float_types[] = {TYPE_F16, TYPE_BF16, TYPE_TF32, TYPE_F32, TYPE_F64};

typedef struct {
    Element element;
    unsigned lines, length; /* of the matrix */
    unsigned run;
    unsigned registers; /* wmma's f16 multiplicands have more than they need, and repeat */
    unsigned first_operand;
} Fragment;

typedef struct {
    unsigned m, n, k;
} Shape;

typedef struct {
    Fragment d, a, b, c;
    bool exclusive; /* of single bits: xor rather than and */
} Product;

typedef struct {
    Fragment fragment;
    bool lines_contiguous;
} Transfer;

static unsigned per_register(Element element)
{
    return element == F64 ? 1 : 32U / element_bits[element];
}

/* Where a lane's element is in the matrix, counting along its lines. */
static unsigned position_of(const Fragment *fragment, unsigned lane, unsigned index)
{
    index %= fragment->lines * fragment->length / WARP_SIZE;
    unsigned tile = index / fragment->run, tiles_down = fragment->lines / 8;
    unsigned line = tile % tiles_down * 8 + lane / 4;
    return line * fragment->length + (tile / tiles_down * 4 + lane % 4) * fragment->run +
           index % fragment->run;
}

static uint64_t get_element(const Warp *warp, const Instruction *in, const Fragment *fragment,
                            unsigned lane, unsigned index)
{
    unsigned per = per_register(fragment->element), bits = element_bits[fragment->element];
    uint64_t word = read_lane(warp, in->operands[fragment->first_operand + index / per], lane);
    return low_bits(word >> index % per * bits, bits);
}

/* A register's elements must be set in order. */
static void set_element(const Warp *warp, const Instruction *in, const Fragment *fragment,
                        unsigned lane, unsigned index, uint64_t value)
{
    unsigned per = per_register(fragment->element), bits = element_bits[fragment->element];
    Slot slot = in->operands[fragment->first_operand + index / per];
    uint64_t earlier = index % per ? read_lane(warp, slot, lane) : 0;
    write_lane(warp, slot, lane, earlier | low_bits(value, bits) << index % per * bits);
}

static void gather(const Warp *warp, const Instruction *in, const Fragment *fragment,
                   double *matrix)
{
    Element element = fragment->element;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        for (unsigned i = 0; i < fragment->lines * fragment->length / WARP_SIZE; i++) {
            uint64_t bits = get_element(warp, in, fragment, lane, i);
            if (element == S32 || element == S8 || element == S4)
                bits = sign_extend(bits, element_bits[element]);
            matrix[position_of(fragment, lane, i)] =
                element <= F64 ? decode_float(bits, float_types[element]) : (double)(int64_t)bits;
        }
    }
}

/* Returns STEP_NEXT once the whole warp is here. */
static Step converge(Warp *warp, const Instruction *in, Lanes lanes)
{
    if (lanes == ALL_LANES)
        return STEP_NEXT;
    if (warp->live != ALL_LANES)
        return fault(warp, in, first_lane(lanes), EXEC_ILLEGAL_INSTRUCTION,
                     "a matrix instruction needs all 32 threads of a warp");
    add_path(warp, (Path){warp->frame, in, lanes, PATH_AT_CONVERGENCE, 0});
    if (warp->paths[0].lanes == ALL_LANES)
        warp->paths[0].state = PATH_READY;
    return STEP_MOVED;
}

static uint64_t encode_sum(const Instruction *in, Element element, double sum)
{
    if (element <= F64)
        return encode_float(sum, float_types[element], ROUND_NEAREST);
    return (uint64_t)(int64_t)(in->flags & FLAG_SATFINITE ? fmax(fmin(sum, INT32_MAX), INT32_MIN)
                                                          : sum);
}

static Step run_product(Warp *warp, const Instruction *in, Lanes lanes)
{
    Step step = converge(warp, in, lanes);
    if (step != STEP_NEXT)
        return step;
    const Product *product = in->details;
    unsigned n = product->c.length, k = product->a.length;
    double a[MAX_ELEMENTS], b[MAX_ELEMENTS / 2], c[16 * 16];
    gather(warp, in, &product->a, a);
    gather(warp, in, &product->b, b);
    gather(warp, in, &product->c, c);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        for (unsigned i = 0; i < product->d.lines * n / WARP_SIZE; i++) {
            size_t position = position_of(&product->d, lane, i);
            const double *row = a + position / n * k, *column = b + position % n * k;
            double sum = c[position];
            if (product->a.element == F64)
                for (unsigned j = 0; j < k; j++)
                    sum = fma(row[j], column[j], sum);
            else
                for (unsigned j = 0; j < k; j++)
                    sum += product->exclusive ? row[j] != column[j] : row[j] * column[j];
            set_element(warp, in, &product->d, lane, i, encode_sum(in, product->d.element, sum));
        }
    }
    return STEP_NEXT;
}

/* Where a lane's element `i` is, in bits from the start of the matrix. */
static uint64_t bit_offset(const Transfer *transfer, uint64_t stride, unsigned lane, unsigned i)
{
    const Fragment *fragment = &transfer->fragment;
    unsigned position = position_of(fragment, lane, i);
    uint64_t line = position / fragment->length, along = position % fragment->length;
    return element_bits[fragment->element] *
           (transfer->lines_contiguous ? line * stride + along : along * stride + line);
}

/* Which lane moves which element is not specified, so the warp acts as one. */
static int observe_transfer(Warp *warp, const Instruction *in, Lanes lanes, Access access)
{
    const Transfer *transfer = in->details;
    const Fragment *fragment = &transfer->fragment;
    observe_event(warp, EVENT_WARP_BARRIER, lanes, 0);
    for (unsigned i = 0; i < fragment->registers * per_register(fragment->element); i++) {
        uint64_t addresses[WARP_SIZE], values[WARP_SIZE];
        FOR_EACH_LANE (lane, lanes) {
            uint64_t stride = read_lane(warp, in->operands[in->operand_count - 1], lane);
            addresses[lane] =
                (address_of(warp, in, lane) + bit_offset(transfer, stride, lane, i) / 8) &
                address_mask(in->space);
            uint64_t value = in->output_count ? 0 : get_element(warp, in, fragment, lane, i);
            memcpy((char *)values + (size_t)lane * access.size, &value, access.size);
        }
        MemoryAccess observed = {.in = in,
                                 .kind = access.kind,
                                 .size = access.size,
                                 .lanes = lanes,
                                 .stored = (const char *)values};
        if (observe_access(warp, &observed, in->space, addresses) < 0)
            return -1;
    }
    observe_event(warp, EVENT_WARP_BARRIER, lanes, 0);
    return 0;
}

/* The inputs are the address first and the stride last. */
static Step run_transfer(Warp *warp, const Instruction *in, Lanes lanes)
{
    const Transfer *transfer = in->details;
    const Fragment *fragment = &transfer->fragment;
    unsigned bits = element_bits[fragment->element];
    Access access = {in->space, in->output_count ? ACCESS_READ : ACCESS_WRITE, (bits + 7) / 8};
    if (is_observed(warp) && observe_transfer(warp, in, lanes, access) < 0)
        return STEP_FAULT;
    FOR_EACH_LANE (lane, lanes) {
        uint64_t base = address_of(warp, in, lane);
        uint64_t stride = read_lane(warp, in->operands[in->operand_count - 1], lane);
        for (unsigned i = 0; i < fragment->registers * per_register(fragment->element); i++) {
            uint64_t bit = bit_offset(transfer, stride, lane, i);
            char *place = map_address(warp, in, lane, access, base + bit / 8);
            if (!place)
                return STEP_FAULT;
            uint64_t value = 0;
            if (in->output_count) {
                memcpy(&value, place, access.size);
                set_element(warp, in, fragment, lane, i, value >> bit % 8);
            } else {
                value = get_element(warp, in, fragment, lane, i);
                memcpy(place, &value, access.size);
            }
        }
    }
    return STEP_NEXT;
}

static Shape take_shape(Decoder *d)
{
    static const Shape shapes[] = {{16, 16, 16}, {8, 32, 16},  {32, 8, 16}, {16, 16, 8},
                                   {8, 8, 4},    {8, 8, 16},   {8, 8, 32},  {8, 8, 128},
                                   {16, 8, 4},   {16, 8, 8},   {16, 8, 16}, {16, 8, 32},
                                   {16, 8, 64},  {16, 8, 128}, {16, 8, 256}};
    require_one_of(d, "sync");
    take(d, "aligned");
    return shapes[require_one_of(d, "m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4 m8n8k16 m8n8k32 "
                                    "m8n8k128 m16n8k4 m16n8k8 m16n8k16 m16n8k32 m16n8k64 "
                                    "m16n8k128 m16n8k256")];
}

/* `role` is 'a', 'b', or 'c' for either accumulator. */
static Fragment fragment_for(Decoder *d, Shape shape, char role, Element element, bool is_wmma)
{
    Fragment fragment = {element,
                         role == 'b' ? shape.n : shape.m,
                         role == 'c' ? shape.n : shape.k,
                         role == 'c' ? 2 : per_register(element),
                         0,
                         0};
    fragment.registers = fragment.lines * fragment.length / WARP_SIZE / per_register(element);
    bool accumulates = element == F16 || element == F32 || element == F64 || element == S32;
    if (fragment.length % (4 * fragment.run) || fragment.registers > 8 ||
        (role == 'c' && !accumulates)) {
        refuse(d);
        fragment.registers = 1;
    } else if (is_wmma && element == F16 && role != 'c') {
        fragment.registers = 8;
    }
    return fragment;
}

static void decode_fragment(Decoder *d, Draft *draft, Fragment *fragment, bool output)
{
    fragment->first_operand = draft->in.operand_count;
    decode_vector(d, draft, fragment->element == F64 ? TYPE_B64 : TYPE_B32, fragment->registers,
                  output);
}

static void decode_product(Decoder *d, Draft *draft, bool is_wmma)
{
    Shape shape = take_shape(d);
    int a_layout = require_one_of(d, "row col"), b_layout = require_one_of(d, "row col");
    if (!is_wmma && (a_layout != 0 || b_layout != 1))
        refuse(d);
    Element sum = require_one_of(d, ELEMENT_NAMES), a = require_one_of(d, ELEMENT_NAMES), b, c;
    int third = take_one_of(d, ELEMENT_NAMES);
    if (third < 0) { /* wmma on f16 names only the accumulators */
        c = a;
        a = b = F16;
    } else {
        b = third;
        c = require_one_of(d, ELEMENT_NAMES);
    }
    if ((sum == S32) != (a > S32) || (sum == S32) != (b > S32) || (sum == S32) != (c == S32))
        refuse(d);
    Product product = {fragment_for(d, shape, 'c', sum, is_wmma),
                       fragment_for(d, shape, 'a', a, is_wmma),
                       fragment_for(d, shape, 'b', b, is_wmma),
                       fragment_for(d, shape, 'c', c, is_wmma), take_one_of(d, "and xor") == 1};
    take(d, "popc");
    take(d, "rn");
    draft->in.flags = take_flags(d, sum == S32 ? FLAG_SATFINITE : 0);
    draft->in.run = run_product;
    decode_fragment(d, draft, &product.d, true);
    decode_fragment(d, draft, &product.a, false);
    decode_fragment(d, draft, &product.b, false);
    decode_fragment(d, draft, &product.c, false);
    draft->in.details = program_copy(d, &product, sizeof product);
}

static void decode_mma(Decoder *d, Draft *draft)
{
    decode_product(d, draft, false);
}

static void decode_wmma(Decoder *d, Draft *draft)
{
    if (take(d, "mma")) {
        decode_product(d, draft, true);
        return;
    }
    bool store = require_one_of(d, "load store");
    char role = "abcc"[require_one_of(d, "a b c d")];
    bool by_column = require_one_of(d, "row col");
    Shape shape = take_shape(d);
    Transfer transfer = {fragment_for(d, shape, role, require_one_of(d, ELEMENT_NAMES), true),
                         by_column == (role == 'b')};
    draft->in.space = take_space(d);
    draft->in.run = run_transfer;
    if (!store)
        decode_fragment(d, draft, &transfer.fragment, true);
    decode_address(d, draft);
    if (store)
        decode_fragment(d, draft, &transfer.fragment, false);
    unsigned dense = transfer.lines_contiguous ? transfer.fragment.length : transfer.fragment.lines;
    add_input(draft, more_operands(d) ? take_input(d, TYPE_U32, false)
                                      : constant_slot(d, PLANE_NARROW, dense));
    draft->in.details = program_copy(d, &transfer, sizeof transfer);
}

typedef uint16_t Tile[8][8];

/* `variant` says whether to transpose. */
static void spread(const Warp *warp, const Instruction *in, Slot slot, Tile tile)
{
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        unsigned line = lane / 4, along = lane % 4 * 2;
        uint32_t low = in->variant ? tile[along][line] : tile[line][along];
        uint32_t high = in->variant ? tile[along + 1][line] : tile[line][along + 1];
        write_lane(warp, slot, lane, high << 16 | low);
    }
}

static int observe_rows(Warp *warp, const Instruction *in)
{
    uint64_t addresses[WARP_SIZE];
    MemoryAccess access = {
        .in = in, .size = 16, .lanes = ALL_LANES >> (WARP_SIZE - in->output_count * 8U)};
    addresses_from(warp, in, 0, addresses);
    observe_event(warp, EVENT_WARP_BARRIER, ALL_LANES, 0);
    int status = observe_access(warp, &access, in->space, addresses);
    observe_event(warp, EVENT_WARP_BARRIER, ALL_LANES, 0);
    return status;
}

static Step run_load_tiles(Warp *warp, const Instruction *in, Lanes lanes)
{
    Step step = converge(warp, in, lanes);
    if (step != STEP_NEXT)
        return step;
    if (is_observed(warp) && observe_rows(warp, in) < 0)
        return STEP_FAULT;
    Tile tiles[4];
    for (unsigned lane = 0; lane < in->output_count * 8U; lane++) {
        const char *row = map_address(warp, in, lane, (Access){in->space, ACCESS_READ, 16},
                                      address_of(warp, in, lane));
        if (!row)
            return STEP_FAULT;
        memcpy(tiles[lane / 8][lane % 8], row, 16);
    }
    for (unsigned i = 0; i < in->output_count; i++)
        spread(warp, in, in->operands[i], tiles[i]);
    return STEP_NEXT;
}

static Step run_transpose(Warp *warp, const Instruction *in, Lanes lanes)
{
    Step step = converge(warp, in, lanes);
    if (step != STEP_NEXT)
        return step;
    Tile tile;
    memcpy(tile, plane_of(warp, in->operands[1]), sizeof tile);
    spread(warp, in, in->operands[0], tile);
    return STEP_NEXT;
}

static void take_tile_modifiers(Decoder *d, Instruction *in)
{
    require_one_of(d, "sync");
    take(d, "aligned");
    require_one_of(d, "m8n8");
    take_type(d, ONLY(B16));
    in->variant = take(d, "trans");
}

static void decode_ldmatrix(Decoder *d, Draft *draft)
{
    take_tile_modifiers(d, &draft->in);
    draft->in.space = take_space(d);
    draft->in.run = run_load_tiles;
    decode_vector(d, draft, TYPE_B32, 1U << require_one_of(d, "x1 x2 x4"), true);
    decode_address(d, draft);
}

static void decode_movmatrix(Decoder *d, Draft *draft)
{
    take_tile_modifiers(d, &draft->in);
    draft->in.run = run_transpose;
    decode_output(d, draft, TYPE_B32);
    decode_input(d, draft, TYPE_B32);
}

const Opcode matrix_opcodes[] = {
    {"mma", decode_mma, OP_OTHER},
    {"wmma", decode_wmma, OP_OTHER},
    {"ldmatrix", decode_ldmatrix, OP_OTHER},
    {"movmatrix", decode_movmatrix, OP_OTHER},
    {0},
};
