/* The top level of a PTX source. */
#ifndef CUDA_EXT_CPU_LOAD_SOURCE_H
#define CUDA_EXT_CPU_LOAD_SOURCE_H

#include "cpu/decode/decoder.h"

void load_source(Decoder *d, const ExecSource *source);

#endif
