/* The devices presented: sm_80, with the limits of an A100. */
#ifndef CX_CPU_DRIVER_DEVICE_H
#define CX_CPU_DRIVER_DEVICE_H

#include "cpu/driver/context.h"

enum {
    MAX_DEVICES = 8,
    DEVICE_ARCHITECTURE = 80,
    DEVICE_WARP = 32,
    MAX_BLOCK_THREADS = 1024,
    MAX_BLOCK_Z = 64,
    MAX_GRID_X = INT32_MAX,
    MAX_GRID_YZ = 65535,
    MAX_PARAMETER_BYTES = 32764,
    MAX_CONSTANT_BYTES = 65536,
    MAX_STACK_BYTES = 512 * 1024,
    DEFAULT_SHARED_BYTES = 48 * 1024,
    OPT_IN_SHARED_BYTES = 163 * 1024,
    RESERVED_SHARED_BYTES = 1024,
    MULTIPROCESSOR_SHARED_BYTES = 164 * 1024,
    MULTIPROCESSOR_THREADS = 2048,
    MULTIPROCESSOR_BLOCKS = 32,
    MULTIPROCESSOR_REGISTERS = 65536,
    MAX_ARRAY_WIDTH = 131072,
    MAX_ARRAY_HEIGHT = 65536,
    MAX_ARRAY_3D = 16384,
    MAX_SURFACE_1D = 32768,
    MAX_LAYER_SIDE = 32768,
    MAX_LAYERS = 2048,
    MAX_LINEAR_TEXELS = 1 << 28,
    TEXTURE_ALIGNMENT = 512,
};

typedef struct Device {
    int ordinal;
    uint64_t capacity;
    uint64_t used;
    Context *primary; /* NULL until first retained */
} Device;

/* Of every device. Tests change them to pose as another machine. */
extern int device_attributes[CU_DEVICE_ATTRIBUTE_MAX];

/* Sets the devices up as the environment asks. */
CUresult devices_create(void);
/* On failure, sets the reason that goes with CUDA_ERROR_INVALID_DEVICE. */
Device *device_find(int ordinal);

#endif
