#ifndef CUDA_EXT_CPU_COLLECTIVE_H
#define CUDA_EXT_CPU_COLLECTIVE_H

#include "cpu/ptx/decode.h"

/* bar.warp.sync, whose opcode belongs to the barriers. */
Decoder decode_warp_barrier;

#endif
