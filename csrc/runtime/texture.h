/* Texture and surface objects. A buffer texture holds its memory as a stored pointer would, so work
 * that can reach the texture is work on that memory too. Any other has a CUDA array of its own. */
#ifndef CX_RUNTIME_TEXTURE_H
#define CX_RUNTIME_TEXTURE_H

#include "runtime/transfer/copy.h"

typedef struct {
    Resource base;
    TextureFormat format;
    CUarray array;
    unsigned long long handle;
    bool has_handle;
} Texture;

/* As runtime_texture_create. */
Texture *texture_create(Device *device, const TextureFormat *format, const Region *texels);
/* What a buffer texture that has references holds. */
Resource *texture_memory(const Texture *texture);
/* `packed` is contiguous memory on the texture's device, of its size. */
int texture_copy(Texture *texture, const Region *packed, Stream *stream, bool reads);
/* As runtime_consider_texture and runtime_search_textures. The resource may be NULL. */
void texture_consider(const Resource *resource, TextureSearch *search);
void textures_search(Resource *holder, uintptr_t start, uintptr_t end, SearchDepth depth,
                     TextureSearch *search);
/* Whether it is a texture, or its holds lead to one. */
bool leads_to_texture(Resource *resource);

#endif
