/* A kernel's or function's heading, and the making of its code from its body. */
#ifndef CUDA_EXT_CPU_LOAD_FUNCTION_H
#define CUDA_EXT_CPU_LOAD_FUNCTION_H

#include "cpu/decode/decoder.h"

void load_function(Decoder *d, const PtxStatement *statement);

#endif
