/* Gives operands their slots. Whatever is not a register or a constant, such as a special register
 * or the address of a local variable, is first computed into a new register. */
#ifndef CUDA_EXT_CPU_DECODE_OPERANDS_H
#define CUDA_EXT_CPU_DECODE_OPERANDS_H

#include "cpu/decode/decoder.h"

Slot constant_slot(Decoder *d, PlaneKind kind, uint64_t value);
/* A register must have the type's size, unless `wider` lets it be larger. */
Slot take_output(Decoder *d, Type type, bool wider);
Slot take_input(Decoder *d, Type type, bool wider);
void decode_output(Decoder *d, Draft *draft, Type type);
void decode_input(Decoder *d, Draft *draft, Type type);
void decode_inputs(Decoder *d, Draft *draft, Type type, unsigned count);
/* A vector, in braces or a vector register; braces are optional around one element. */
void decode_vector(Decoder *d, Draft *draft, Type type, unsigned count, bool output);
/* "[base+offset]": adds the base as an input. Returns its binding, if it has one. */
const Binding *decode_address(Decoder *d, Draft *draft);
/* What the next operand names, if anything. */
const Binding *peek_binding(Decoder *d);
/* How many elements the next operand has: 1 unless it is a vector. */
unsigned count_elements(Decoder *d);

#endif
