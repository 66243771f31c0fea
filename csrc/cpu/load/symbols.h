/* A name with external linkage is one Symbol from its first mention on, in whichever source. */
#ifndef CUDA_EXT_CPU_LOAD_SYMBOLS_H
#define CUDA_EXT_CPU_LOAD_SYMBOLS_H

#include "cpu/decode/decoder.h"

Symbol *declare_symbol(Decoder *d, Span name, bool is_function, PtxLinkage linkage);
/* Whether this definition is the one that counts. */
bool claim_definition(Decoder *d, Symbol *symbol, PtxLinkage linkage);

#endif
