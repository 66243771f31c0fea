// CUDA's own <cuda.h> declares host functions. This is the part that kernels can use.
#pragma once
#include <stdint.h>

#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)

typedef unsigned long long CUdeviceptr;
typedef unsigned long long CUtexObject;
typedef unsigned long long CUsurfObject;
typedef struct alignas(CUDA_VERSION < 13000 ? 64 : 128) CUtensorMap_st {
    uint64_t opaque[16];
} CUtensorMap;
