/* The special registers. */
#ifndef CUDA_EXT_CPU_DECODE_SPECIAL_H
#define CUDA_EXT_CPU_DECODE_SPECIAL_H

#include "cpu/decode/decoder.h"

/* Emits what reads the special register into a new slot; NO_SLOT if the name is not one. */
Slot read_special_register(Decoder *d, Span name, PlaneKind kind);

#endif
