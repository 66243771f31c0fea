#ifndef CUDA_EXT_CPU_COMPARE_H
#define CUDA_EXT_CPU_COMPARE_H

#include "cpu/ptx/decode.h"

/* Takes eq, lt, geu or the like, and returns its set of IS_* outcomes. */
uint8_t take_comparison(Parser *p);

#endif
