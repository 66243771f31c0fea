/* The rounding follows what an H100 or H200 was seen to do, which the CUDA guide gives only in
 * outline. */
#include "cpu/services/sampler.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/float_bits.h"
#include "cpu/services/service_error.h"

/* Filter weights have 8 fractional bits, and normalised coordinates 21. */
enum { WEIGHT_ONE = 1 << 8, NORMALISED_ONE = 1 << 21, OUTSIDE = -1 };

/* The two texels that a coordinate lies between, and the weight of the second. */
typedef struct {
    int64_t index[2];
    int weight;
} TexelPair;

static float widen_half(uint32_t half)
{
    uint32_t sign = (half & 0x8000) << 16, magnitude = half & 0x7FFF;
    if (magnitude >= 0x7C00)
        return float_of_bits(sign | 0x7F800000 | (magnitude << 13));
    return float_of_bits(sign | bits_of_float(float_of_bits(magnitude << 13) * 0x1p112F));
}

static bool is_outside(const int64_t at[3])
{
    return at[0] == OUTSIDE || at[1] == OUTSIDE || at[2] == OUTSIDE;
}

/* The integer that stands for 1. */
static int32_t largest_integer(const TexelGrid *grid)
{
    return (grid->channel_bytes == 1 ? UINT8_MAX : UINT16_MAX) >> (grid->kind == CHANNEL_SIGNED);
}

/* As 32 bits: a float, or an integer that is not scaled. */
static uint32_t stored_channel(const TexelGrid *grid, const int64_t at[3], uint32_t channel)
{
    uint32_t bits = 0;
    memcpy(&bits,
           texel_row(grid, (size_t)at[1], (size_t)at[2]) + (size_t)at[0] * texel_bytes(grid) +
               (size_t)channel * grid->channel_bytes,
           grid->channel_bytes);
    if (grid->channel_bytes == 4 || grid->kind == CHANNEL_UNSIGNED)
        return bits;
    if (grid->kind == CHANNEL_FLOAT)
        return bits_of_float(widen_half(bits));
    uint32_t sign = 1U << (8 * grid->channel_bytes - 1);
    return (bits ^ sign) - sign;
}

/* The most negative integer would be a little below -1. */
static uint32_t scale(int32_t value, int32_t one)
{
    return bits_of_float(fmaxf((float)value / (float)one, -1));
}

static uint32_t read_channel(const Sampler *sampler, const int64_t at[3], uint32_t channel)
{
    const TexelGrid *grid = &sampler->grid;
    if (is_outside(at))
        return 0;
    uint32_t bits = stored_channel(grid, at, channel);
    return grid->kind == CHANNEL_FLOAT || sampler->gives_integers
               ? bits
               : scale((int32_t)bits, largest_integer(grid));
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

static TexelPair locate(const Sampler *sampler, int axis, float position, bool between,
                        bool gathers)
{
    AddressMode mode = sampler->address[axis];
    int64_t extent = sampler->grid.extent[axis];
    double x = isnan(position) || fabsf(position) < FLT_MIN ? 0 : position;
    x = fmin(fmax(x, -0x1p30), 0x1p30);
    if (sampler->normalised)
        x = floor(x * NORMALISED_ONE) / NORMALISED_ONE * (double)extent;
    if (mode == ADDRESS_CLAMP && !gathers)
        x = fmin(fmax(x, 0.5), (double)extent - 0.5);
    double fixed = between ? floor((x - 0.5) * WEIGHT_ONE + 0.5) : floor(x) * WEIGHT_ONE;
    double first = floor(fixed / WEIGHT_ONE);
    return (TexelPair){{apply_address_mode(mode, (int64_t)first, extent),
                        apply_address_mode(mode, (int64_t)first + 1, extent)},
                       (int)(fixed - first * WEIGHT_ONE)};
}

/* One side's part of a weight. The two parts add up to the whole. */
static int share(int whole, const TexelPair *pair, int side, bool tie_goes_up)
{
    int second = (whole * pair->weight + WEIGHT_ONE / 2 - !tie_goes_up) / WEIGHT_ONE;
    return side ? second : whole - second;
}

/* The texels around a point, in two squares. One that has no weight counts as 0. */
typedef struct {
    uint32_t bits[8]; /* as from stored_channel */
    int weights[8];
} Corners;

/* Integers are filtered to 16 bits. */
static uint32_t blend_integers(const TexelGrid *grid, const Corners *corners)
{
    int32_t sum = 0;
    for (int i = 0; i < 8; i++)
        sum += corners->weights[i] * (int32_t)corners->bits[i];
    bool is_signed = grid->kind == CHANNEL_SIGNED;
    if (grid->channel_bytes == 1 && is_signed) /* about 32767 / (127 * 256) times as much */
        return scale(sum + (((sum >> 4) + (sum >> 12) + 4) >> 3), INT16_MAX);
    if (grid->channel_bytes == 1)
        sum *= UINT16_MAX / UINT8_MAX;
    return scale((sum + WEIGHT_ONE / 2) >> 8, is_signed ? INT16_MAX : UINT16_MAX);
}

static double flushed(double value)
{
    return fabs(value) < FLT_MIN ? copysign(0, value) : value;
}

/* The place value of its leading bit. */
static double leading_place(double value, double least_normal)
{
    double place = double_of_bits(bits_of_double(value) & bits_of_double(INFINITY));
    return place < least_normal ? least_normal : place > 0x1p127 ? 0x1p127 : place;
}

/* Each square is summed in fixed point, 4 bits finer than its largest texel. The result has the
 * texels' precision, and ties go away from zero. */
static uint32_t blend_floats(const TexelGrid *grid, const Corners *corners)
{
    bool is_half = grid->channel_bytes == 2;
    double epsilon = is_half ? 0x1p-10 : FLT_EPSILON, least_normal = is_half ? 0x1p-14 : FLT_MIN;
    double sum = -0.0;
    for (int first = 0; first < (grid->dimensions == 3 ? 8 : 4); first += 4) {
        uint32_t largest = 0;
        for (int i = first; i < first + 4; i++)
            if ((corners->bits[i] & INT32_MAX) > largest)
                largest = corners->bits[i] & INT32_MAX;
        double step = leading_place(float_of_bits(largest), least_normal) * epsilon / 16;
        for (int i = first; i < first + 4; i++)
            if (corners->weights[i])
                sum += corners->weights[i] *
                       trunc(flushed(float_of_bits(corners->bits[i])) / step) * step;
    }
    if (isnan(sum))
        return is_half ? bits_of_float(widen_half(INT16_MAX)) : INT32_MAX;
    sum /= WEIGHT_ONE;
    double step = leading_place(sum, least_normal) * epsilon;
    return bits_of_float((float)flushed(round(sum / step) * step));
}

static uint32_t blend(const TexelGrid *grid, const TexelPair pairs[3], uint32_t channel)
{
    Corners corners = {0};
    for (int corner = 0; corner < (grid->dimensions == 3 ? 8 : 4); corner++) {
        int x = corner & 1, y = (corner >> 1) & 1, z = corner >> 2;
        int weight = share(WEIGHT_ONE, &pairs[2], z, true);
        weight = share(weight, &pairs[0], x, true);
        weight = share(weight, &pairs[1], y, x);
        int64_t at[3] = {pairs[0].index[x], pairs[1].index[y], pairs[2].index[z]};
        corners.weights[corner] = weight;
        corners.bits[corner] = weight && !is_outside(at) ? stored_channel(grid, at, channel) : 0;
    }
    return grid->kind == CHANNEL_FLOAT ? blend_floats(grid, &corners)
                                       : blend_integers(grid, &corners);
}

static void gather(const Sampler *sampler, const TexelPair pairs[3], uint32_t channel,
                   uint32_t texel[4])
{
    static const int CORNERS[4][2] = {{0, 1}, {1, 1}, {1, 0}, {0, 0}};
    const TexelGrid *grid = &sampler->grid;
    for (int i = 0; i < 4 && channel < grid->channels; i++) {
        int64_t at[3] = {pairs[0].index[CORNERS[i][0]], pairs[1].index[CORNERS[i][1]],
                         pairs[2].index[0]};
        texel[i] = read_channel(sampler, at, channel);
        /* Scaled integers pass through the filter, which changes those of int8. */
        if (grid->kind != CHANNEL_FLOAT && !sampler->gives_integers && !is_outside(at))
            texel[i] =
                blend_integers(grid, &(Corners){{stored_channel(grid, at, channel)}, {WEIGHT_ONE}});
    }
}

/* Fetches with one name here read the same textures. */
static const char *reader_of(TexelLayout layout, int dimensions)
{
    if (layout == TEXELS_LAYERED)
        return dimensions == 1 ? "tex1DLayered" : "tex2DLayered";
    return layout == TEXELS_LINEAR ? "tex1Dfetch" : dimensions == 3 ? "tex3D" : "tex1D or tex2D";
}

static int check_fetch(const Sampler *sampler, const ExecTextureFetch *fetch, ExecError *error)
{
    /* A GPU would hand over the bits as they are in the first case, and mostly zeros in the rest.
     */
    if ((fetch->type == EXEC_TEXEL_F32) == sampler->gives_integers)
        return service_fail(error, EXEC_ILLEGAL_INSTRUCTION,
                            "a texture that gives %s was read as %s",
                            sampler->gives_integers ? "integers" : "floats",
                            sampler->gives_integers ? "floats" : "integers");
    if (fetch->integer && (fetch->dimensions > 1 || fetch->layered))
        return service_fail(error, EXEC_ILLEGAL_INSTRUCTION,
                            "the CPU device takes integer coordinates only in tex1Dfetch");
    TexelLayout layout = fetch->integer   ? TEXELS_LINEAR
                         : fetch->layered ? TEXELS_LAYERED
                                          : TEXELS_PLAIN;
    const char *used = reader_of(layout, fetch->dimensions);
    const char *needed = reader_of(sampler->grid.layout, sampler->grid.dimensions);
    if (strcmp(used, needed) != 0)
        return service_fail(error, EXEC_ILLEGAL_INSTRUCTION, "%s cannot read this texture; use %s",
                            used, needed);
    return 0;
}

static void read_by_index(const Sampler *sampler, int64_t index, ExecTexel *texel)
{
    const TexelGrid *grid = &sampler->grid;
    if (index < 0 || index >= grid->extent[0])
        return;
    for (uint32_t channel = 0; channel < grid->channels; channel++)
        texel->channels[channel] = read_channel(sampler, (int64_t[3]){index}, channel);
    texel->size = (uint32_t)texel_bytes(grid);
    texel->address = (uintptr_t)grid->data + (uint64_t)index * texel->size;
}

static void sample(const Sampler *sampler, const ExecTextureFetch *fetch, uint32_t texel[4])
{
    const TexelGrid *grid = &sampler->grid;
    bool between = sampler->linear || fetch->gather >= 0;
    TexelPair pairs[3] = {0};
    /* A 1-D texture is a 2-D one of a single row, so the second address mode matters too. */
    for (int axis = 0; axis < (grid->dimensions == 3 ? 3 : 2); axis++)
        pairs[axis] = locate(sampler, axis, fetch->position[axis], between, fetch->gather >= 0);
    if (fetch->layered)
        pairs[2].index[0] = apply_address_mode(ADDRESS_CLAMP, fetch->layer, grid->extent[2]);
    int64_t nearest[3] = {pairs[0].index[0], pairs[1].index[0], pairs[2].index[0]};
    if (fetch->gather >= 0)
        gather(sampler, pairs, (uint32_t)fetch->gather, texel);
    else
        for (uint32_t channel = 0; channel < grid->channels; channel++)
            texel[channel] =
                between ? blend(grid, pairs, channel) : read_channel(sampler, nearest, channel);
}

int sampler_fetch(const Sampler *sampler, const ExecTextureFetch *fetch, ExecTexel *texel,
                  ExecError *error)
{
    if (check_fetch(sampler, fetch, error) < 0)
        return -1;
    *texel = (ExecTexel){0};
    if (fetch->integer)
        read_by_index(sampler, fetch->index[0], texel);
    else
        sample(sampler, fetch, texel->channels);
    return 0;
}
