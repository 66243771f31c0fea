/* The contents of a CUDA array: texels in C order, with no padding. */
#ifndef CX_CPU_SERVICES_TEXEL_GRID_H
#define CX_CPU_SERVICES_TEXEL_GRID_H

#include <stddef.h>
#include <stdint.h>

typedef enum { CHANNEL_UNSIGNED, CHANNEL_SIGNED, CHANNEL_FLOAT } ChannelKind;

typedef struct {
    unsigned char *data;
    int dimensions;
    uint32_t extent[3]; /* x, y, z; 1 past its dimensions */
    ChannelKind kind;
    uint32_t channel_bytes;
    uint32_t channels;
} TexelGrid;

static inline size_t texel_bytes(const TexelGrid *grid)
{
    return (size_t)grid->channel_bytes * grid->channels;
}

static inline unsigned char *texel_row(const TexelGrid *grid, size_t y, size_t z)
{
    return grid->data + (z * grid->extent[1] + y) * grid->extent[0] * texel_bytes(grid);
}

#endif
