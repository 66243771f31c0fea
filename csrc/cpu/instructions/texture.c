/* Texture and surface instructions, which the host carries out. The first input is the object, and
 * the coordinates follow; `variant` is how many of those count. */
#include "cpu/decode/cursor.h"
#include "cpu/decode/modifiers.h"
#include "cpu/decode/operands.h"
#include "cpu/instructions/families.h"
#include "cpu/program/formats.h"
#include "cpu/run/fault.h"
#include "cpu/run/observer.h"

static Step host_fault(Warp *warp, const Instruction *in, unsigned lane, const ExecError *error)
{
    return fault(warp, in, lane, error->status, "%s", error->message);
}

/* `offset` is 1 + the channel to gather, or 0; `rounding` is 1 if the first coordinate is a layer.
 */
static ExecTextureFetch describe_fetch(const Warp *warp, const Instruction *in, unsigned lane)
{
    ExecTextureFetch fetch = {.handle = read_input(warp, in, 0, lane),
                              .dimensions = in->variant - in->rounding,
                              .layered = in->rounding,
                              .integer = in->source_type == TYPE_S32,
                              .gather = (int)in->offset - 1,
                              .type = in->type == TYPE_U32   ? EXEC_TEXEL_U32
                                      : in->type == TYPE_S32 ? EXEC_TEXEL_S32
                                                             : EXEC_TEXEL_F32};
    if (fetch.layered)
        fetch.layer = (uint32_t)read_input(warp, in, 1, lane);
    for (int axis = 0; axis < fetch.dimensions; axis++) {
        uint32_t bits = (uint32_t)read_input(warp, in, 1 + fetch.layered + axis, lane);
        if (fetch.integer)
            fetch.index[axis] = (int32_t)bits;
        else
            fetch.position[axis] = float_of_bits(bits);
    }
    return fetch;
}

/* A fetch from linear memory is a load to the checks. Each lane may have a texture of its own. */
static Step observe_texels(Warp *warp, const Instruction *in, Lanes lanes,
                           const uint64_t addresses[WARP_SIZE], const uint64_t sizes[WARP_SIZE])
{
    while (lanes) {
        MemoryAccess access = {.in = in,
                               .kind = ACCESS_READ,
                               .size = (uint32_t)sizes[first_lane(lanes)],
                               .lanes = lanes_like_first(sizes, lanes)};
        lanes &= ~access.lanes;
        if (access.size && observe_access(warp, &access, SPACE_GLOBAL, addresses) < 0)
            return STEP_FAULT;
    }
    return STEP_NEXT;
}

static Step run_fetch(Warp *warp, const Instruction *in, Lanes lanes)
{
    const ExecHost *host = host_of(warp);
    uint64_t addresses[WARP_SIZE] = {0}, sizes[WARP_SIZE] = {0};
    FOR_EACH_LANE (lane, lanes) {
        ExecTextureFetch fetch = describe_fetch(warp, in, lane);
        ExecTexel texel;
        ExecError error;
        if (host->fetch_texture(host->context, &fetch, &texel, &error) < 0)
            return host_fault(warp, in, lane, &error);
        addresses[lane] = texel.address;
        sizes[lane] = texel.size;
        for (unsigned i = 0; i < in->output_count; i++) /* a fifth says that it is resident */
            write_lane(warp, in->operands[i], lane, i < 4 ? texel.channels[i] : 1);
    }
    return is_observed(warp) ? observe_texels(warp, in, lanes, addresses, sizes) : STEP_NEXT;
}

static void decode_place(Decoder *d, Draft *draft, Type coordinate)
{
    open_group(d, '[');
    decode_input(d, draft, TYPE_B64);
    unsigned count = count_elements(d);
    if (count < draft->in.variant || count > 4)
        fail(d, "expected %u coordinates", draft->in.variant);
    decode_vector(d, draft, coordinate, count < 4 ? count : 4, false);
    close_group(d, ']');
}

static void decode_fetch(Decoder *d, Draft *draft)
{
    Instruction *in = &draft->in;
    int detail = take_one_of(d, "base level grad");
    in->run = run_fetch;
    int geometry = require_one_of(d, "1d 2d 3d a1d a2d");
    in->rounding = geometry > 2;
    in->variant = (uint8_t)(in->rounding ? geometry - 1 : geometry + 1);
    require_one_of(d, "v4");
    in->type = take_type(d, ONLY(U32) | ONLY(S32) | ONLY(F32));
    in->source_type = take_type(d, ONLY(S32) | ONLY(F32));
    decode_vector(d, draft, in->type, 4, true);
    if (accept_second_output(d))
        decode_output(d, draft, TYPE_PRED);
    decode_place(d, draft, in->rounding ? TYPE_B32 : in->source_type);
    for (int i = 0; i < detail; i++) { /* one level, or two gradients */
        Draft unused = new_draft(NULL);
        unsigned count = count_elements(d);
        decode_vector(d, &unused, TYPE_B32, count < 4 ? count : 4, false);
    }
    if (more_operands(d))
        refuse(d); /* an offset, or a depth to compare */
}

static void decode_gather(Decoder *d, Draft *draft)
{
    draft->in.offset = (uint64_t)require_one_of(d, "r g b a") + 1;
    decode_fetch(d, draft);
}

/* `offset` is the number of elements, and `rounding` the ExecSurfaceBoundary. */
static Step run_surface(Warp *warp, const Instruction *in, Lanes lanes)
{
    const ExecHost *host = host_of(warp);
    size_t size = type_bits(in->type) / 8, count = in->offset;
    FOR_EACH_LANE (lane, lanes) {
        ExecSurfaceAccess access = {.handle = read_input(warp, in, 0, lane),
                                    .dimensions = in->variant,
                                    .size = (uint32_t)(size * count),
                                    .store = !in->output_count,
                                    .boundary = in->rounding};
        for (unsigned axis = 0; axis < in->variant; axis++)
            access.index[axis] = (int32_t)read_input(warp, in, 1 + axis, lane);
        char data[32];
        for (size_t i = 0; access.store && i < count; i++) {
            uint64_t value = read_lane(warp, in->operands[in->operand_count - count + i], lane);
            memcpy(data + i * size, &value, size);
        }
        ExecError error;
        if (host->access_surface(host->context, &access, data, &error) < 0)
            return host_fault(warp, in, lane, &error);
        for (size_t i = 0; i < in->output_count; i++) {
            uint64_t value = 0;
            memcpy(&value, data + i * size, size);
            write_lane(warp, in->operands[i], lane, value);
        }
    }
    return STEP_NEXT;
}

static void take_surface_modifiers(Decoder *d, Instruction *in)
{
    in->run = run_surface;
    require_one_of(d, "b");
    in->variant = (uint8_t)(require_one_of(d, "1d 2d 3d") + 1);
    take_cache_hints(d);
    in->offset = take_vector(d);
    in->type = take_type(d, BIT_TYPES | ONLY(B8));
    in->rounding = (uint8_t)require_one_of(d, "trap clamp zero");
}

static void decode_surface_load(Decoder *d, Draft *draft)
{
    take_surface_modifiers(d, &draft->in);
    decode_vector(d, draft, draft->in.type, (unsigned)draft->in.offset, true);
    decode_place(d, draft, TYPE_S32);
}

static void decode_surface_store(Decoder *d, Draft *draft)
{
    take_surface_modifiers(d, &draft->in);
    decode_place(d, draft, TYPE_S32);
    decode_vector(d, draft, draft->in.type, (unsigned)draft->in.offset, false);
}

/* `variant` is the axis, and `offset` whether the object is a surface. */
static Step run_query(Warp *warp, const Instruction *in, Lanes lanes)
{
    const ExecHost *host = host_of(warp);
    FOR_EACH_LANE (lane, lanes) {
        uint32_t extent[3];
        ExecError error;
        if (host->query_extent(host->context, read_input(warp, in, 0, lane), in->offset, extent,
                               &error) < 0)
            return host_fault(warp, in, lane, &error);
        write_lane(warp, in->operands[0], lane, extent[in->variant]);
    }
    return STEP_NEXT;
}

static void decode_texture_query(Decoder *d, Draft *draft)
{
    draft->in.run = run_query;
    draft->in.variant = (uint8_t)require_one_of(d, "width height depth");
    decode_output(d, draft, take_type(d, ONLY(B32)));
    open_group(d, '[');
    decode_input(d, draft, TYPE_B64);
    close_group(d, ']');
}

static void decode_surface_query(Decoder *d, Draft *draft)
{
    draft->in.offset = true;
    decode_texture_query(d, draft);
}

const Opcode texture_opcodes[] = {
    {"tex", decode_fetch, OP_OTHER},
    {"tld4", decode_gather, OP_OTHER},
    {"suld", decode_surface_load, OP_OTHER},
    {"sust", decode_surface_store, OP_OTHER},
    {"txq", decode_texture_query, OP_OTHER},
    {"suq", decode_surface_query, OP_OTHER},
    {0},
};
