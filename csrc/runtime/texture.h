/* Texture and surface objects, each over a CUDA array of its own. */
#ifndef CX_RUNTIME_TEXTURE_H
#define CX_RUNTIME_TEXTURE_H

#include "runtime/copy.h"

typedef struct {
    CUDA_ARRAY3D_DESCRIPTOR array; /* with CUDA_ARRAY3D_SURFACE_LDST for a surface */
    size_t texel_bytes;
    CUDA_TEXTURE_DESC sampling;
} TextureFormat;

typedef struct {
    Resource base;
    TextureFormat format;
    CUarray array;
    unsigned long long handle;
    bool has_handle;
} Texture;

Texture *texture_create(Device *device, const TextureFormat *format);
/* `packed` is contiguous memory on the texture's device, of its size. */
int texture_write(Texture *texture, const View *packed, Stream *stream);
int texture_read(Texture *texture, const View *packed, Stream *stream);

#endif
