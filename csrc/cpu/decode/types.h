/* The types of the executor for those that the text names. */
#ifndef CUDA_EXT_CPU_DECODE_TYPES_H
#define CUDA_EXT_CPU_DECODE_TYPES_H

#include "cpu/decode/decoder.h"

/* How a variable, register or parameter is held. */
typedef struct {
    Type type;
    uint32_t alignment;
    uint64_t size; /* 0 when the first extent is left out */
} Storage;

Type type_named(Span name);
Space space_of(PtxSpace space); /* SPACE_GENERIC if it is none that has addresses */
Storage storage_for(Decoder *d, const PtxDeclaration *declared);
/* The bits of a constant operand as that type. */
uint64_t constant_as(Decoder *d, const PtxOperand *constant, Type type);

#endif
