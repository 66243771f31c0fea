/* Global, constant and shared variables, with their initialisers. */
#ifndef CUDA_EXT_CPU_LOAD_VARIABLE_H
#define CUDA_EXT_CPU_LOAD_VARIABLE_H

#include "cpu/decode/decoder.h"

void load_variable(Decoder *d, const PtxStatement *statement);

#endif
