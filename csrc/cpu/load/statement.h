/* The statements of a function's body. */
#ifndef CUDA_EXT_CPU_LOAD_STATEMENT_H
#define CUDA_EXT_CPU_LOAD_STATEMENT_H

#include "cpu/decode/decoder.h"

void index_opcodes(Decoder *d);
/* Goes up to the brace that ends the body, and leaves its scope open. */
void load_statements(Decoder *d);

#endif
