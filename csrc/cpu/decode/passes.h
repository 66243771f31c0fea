/* The passes over a finished body, in order. */
#ifndef CUDA_EXT_CPU_DECODE_PASSES_H
#define CUDA_EXT_CPU_DECODE_PASSES_H

#include "cpu/decode/decoder.h"

void order_blocks(Decoder *d);
void fuse_multiplications(Decoder *d);
void classify_accesses(Decoder *d);
void place_registers(Decoder *d);

#endif
