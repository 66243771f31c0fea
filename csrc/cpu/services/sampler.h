/* Texture sampling. */
#ifndef CX_CPU_SERVICES_SAMPLER_H
#define CX_CPU_SERVICES_SAMPLER_H

#include "cpu/executor.h"
#include "cpu/services/texel_grid.h"

typedef enum { ADDRESS_WRAP, ADDRESS_CLAMP, ADDRESS_MIRROR, ADDRESS_BORDER } AddressMode;

typedef struct {
    TexelGrid grid;
    AddressMode address[3]; /* the border is 0 */
    bool linear;
    bool normalised;     /* coordinates run from 0 to 1 */
    bool gives_integers; /* otherwise integer texels are scaled to [0, 1] or [-1, 1] */
} Sampler;

int sampler_fetch(const Sampler *sampler, const ExecTextureFetch *fetch, ExecTexel *texel,
                  ExecError *error);

#endif
