/* Hands out the modifiers of the instruction being decoded. */
#ifndef CUDA_EXT_CPU_DECODE_MODIFIERS_H
#define CUDA_EXT_CPU_DECODE_MODIFIERS_H

#include "cpu/decode/decoder.h"

bool take(Decoder *d, const char *modifier);
/* Takes one of the space-separated names and returns its position among them, or -1. */
int take_one_of(Decoder *d, const char *names);
int require_one_of(Decoder *d, const char *names); /* refuses, with 0, rather than -1 */
Type take_type(Decoder *d, uint32_t allowed);      /* the first that is left */
uint32_t take_flags(Decoder *d, uint32_t allowed);
Space take_space(Decoder *d);
unsigned take_vector(Decoder *d);
/* A vector's length and type, where .b128 stands for .v2.b64. */
Type take_elements(Decoder *d, uint32_t allowed, unsigned *count);
bool take_rounding(Decoder *d, Instruction *in);
/* Returns ORDER_* bits. `implied` stands for the semantics where none is named. */
uint8_t take_ordering(Decoder *d, uint8_t implied);
void take_cache_hints(Decoder *d);

#endif
