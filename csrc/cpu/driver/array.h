/* CUDA arrays, and the texture and surface objects over them and over linear memory. */
#ifndef CX_CPU_DRIVER_ARRAY_H
#define CX_CPU_DRIVER_ARRAY_H

#include "cpu/driver/allocation.h"
#include "cpu/services/sampler.h"

typedef struct {
    Resource resource;
    Allocation *memory;
    TexelGrid grid;
    bool writable;
} Array;

/* For a running kernel. The grid's memory stays mapped until it ends. Returns -1 with a reason. */
int array_view_find(const Context *context, uint64_t handle, bool surface, Sampler *sampler);

#endif
