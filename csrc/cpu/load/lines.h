/* The source files and lines that .file and .loc give. */
#ifndef CUDA_EXT_CPU_LOAD_LINES_H
#define CUDA_EXT_CPU_LOAD_LINES_H

#include "cpu/decode/decoder.h"

void load_file_name(Decoder *d, const PtxStatement *statement);
void load_location(Decoder *d, const PtxStatement *statement);

#endif
