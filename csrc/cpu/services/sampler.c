#include "cpu/services/sampler.h"

#include <math.h>
#include <string.h>

#include "cpu/services/fault.h"

/* Filter weights have 8 fractional bits. */
enum { WEIGHT_ONE = 256, OUTSIDE = -1 };

/* The two texels that a coordinate lies between, and the weight of the second. */
typedef struct {
    int64_t index[2];
    int weight;
} Span;

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float widen_half(uint32_t half)
{
    uint32_t sign = (half & 0x8000) << 16, magnitude = half & 0x7FFF;
    if (magnitude >= 0x7C00)
        return float_of(sign | 0x7F800000 | (magnitude << 13));
    return float_of(sign | bits_of(float_of(magnitude << 13) * 0x1p112F));
}

static uint32_t read_channel(const Sampler *sampler, const int64_t at[3], uint32_t channel)
{
    const TexelGrid *grid = &sampler->grid;
    if (at[0] == OUTSIDE || at[1] == OUTSIDE || at[2] == OUTSIDE)
        return bits_of(sampler->border[channel]);
    uint32_t bits = 0;
    memcpy(&bits,
           texel_row(grid, (size_t)at[1], (size_t)at[2]) + (size_t)at[0] * texel_bytes(grid) +
               (size_t)channel * grid->channel_bytes,
           grid->channel_bytes);
    if (grid->channel_bytes == 4)
        return bits;
    if (grid->kind == CHANNEL_FLOAT)
        return bits_of(widen_half(bits));
    int32_t range = 1 << (8 * grid->channel_bytes);
    int32_t value = (int32_t)bits;
    if (grid->kind == CHANNEL_SIGNED) {
        value -= value >= range / 2 ? range : 0;
        range /= 2;
    }
    if (sampler->gives_integers)
        return (uint32_t)value;
    return bits_of(fmaxf((float)value / (float)(range - 1), -1));
}

static int64_t apply_address_mode(AddressMode mode, int64_t index, int64_t extent)
{
    if (index >= 0 && index < extent)
        return index;
    if (mode == ADDRESS_BORDER)
        return OUTSIDE;
    if (mode == ADDRESS_CLAMP)
        return index < 0 ? 0 : extent - 1;
    int64_t period = mode == ADDRESS_WRAP ? extent : 2 * extent;
    index = (index % period + period) % period;
    return index < extent ? index : period - 1 - index;
}

static Span locate(const Sampler *sampler, int axis, float position, bool between)
{
    AddressMode mode = sampler->address[axis];
    int64_t extent = sampler->grid.extent[axis];
    double x = isnan(position) ? 0 : fmin(fmax(position, -0x1p30), 0x1p30);
    if (sampler->normalised)
        x *= (double)extent;
    double fixed = between ? floor((x - 0.5) * WEIGHT_ONE + 0.5) : floor(x) * WEIGHT_ONE;
    double first = floor(fixed / WEIGHT_ONE);
    return (Span){{apply_address_mode(mode, (int64_t)first, extent),
                   apply_address_mode(mode, (int64_t)first + 1, extent)},
                  (int)(fixed - first * WEIGHT_ONE)};
}

static uint32_t blend(const Sampler *sampler, const Span spans[3], uint32_t channel)
{
    double sum = 0;
    for (int corner = 0; corner < 8; corner++) {
        int64_t at[3];
        double weight = 1;
        for (int axis = 0; axis < 3; axis++) {
            int side = (corner >> axis) & 1;
            at[axis] = spans[axis].index[side];
            weight *=
                (side ? spans[axis].weight : WEIGHT_ONE - spans[axis].weight) / (double)WEIGHT_ONE;
        }
        if (weight > 0)
            sum += weight * float_of(read_channel(sampler, at, channel));
    }
    return bits_of((float)sum);
}

static void gather(const Sampler *sampler, const Span spans[3], uint32_t channel, uint32_t texel[4])
{
    static const int CORNERS[4][2] = {{0, 1}, {1, 1}, {1, 0}, {0, 0}};
    for (int i = 0; i < 4 && channel < sampler->grid.channels; i++) {
        int64_t at[3] = {spans[0].index[CORNERS[i][0]], spans[1].index[CORNERS[i][1]], 0};
        texel[i] = read_channel(sampler, at, channel);
    }
}

int sampler_fetch(const Sampler *sampler, const ExecTextureFetch *fetch, uint32_t texel[4],
                  ExecError *error)
{
    /* A GPU would hand over the bits as they are. */
    if ((fetch->type == EXEC_TEXEL_F32) == sampler->gives_integers)
        return service_fault(error, EXEC_ILLEGAL_INSTRUCTION,
                             "a texture that gives %s was read as %s",
                             sampler->gives_integers ? "integers" : "floats",
                             sampler->gives_integers ? "floats" : "integers");
    bool between = !fetch->integer && (sampler->linear || fetch->gather >= 0);
    Span spans[3] = {0};
    for (int axis = 0; axis < fetch->dimensions && axis < sampler->grid.dimensions; axis++) {
        if (fetch->integer)
            spans[axis].index[0] =
                apply_address_mode(ADDRESS_BORDER, fetch->index[axis], sampler->grid.extent[axis]);
        else
            spans[axis] = locate(sampler, axis, fetch->position[axis], between);
    }
    memset(texel, 0, 4 * sizeof *texel);
    if (fetch->gather >= 0) {
        gather(sampler, spans, (uint32_t)fetch->gather, texel);
        return 0;
    }
    int64_t nearest[3] = {spans[0].index[0], spans[1].index[0], spans[2].index[0]};
    for (uint32_t channel = 0; channel < sampler->grid.channels; channel++)
        texel[channel] =
            between ? blend(sampler, spans, channel) : read_channel(sampler, nearest, channel);
    return 0;
}
