/* The contents of a CUDA array, or of a texture's linear memory: texels in C order, with no
 * padding. */
#ifndef CX_CPU_SERVICES_TEXEL_GRID_H
#define CX_CPU_SERVICES_TEXEL_GRID_H

#include <stddef.h>
#include <stdint.h>

typedef enum { CHANNEL_UNSIGNED, CHANNEL_SIGNED, CHANNEL_FLOAT } ChannelKind;
typedef enum { TEXELS_PLAIN, TEXELS_LINEAR, TEXELS_LAYERED } TexelLayout;

typedef struct {
    unsigned char *data;
    TexelLayout layout;
    int dimensions;     /* not counting the layers */
    uint32_t extent[3]; /* x, y, and z or the layers; 1 for an axis that it lacks */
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
