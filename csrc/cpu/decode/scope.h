/* Names inside a function: nested scopes, registers, local memory and labels. */
#ifndef CUDA_EXT_CPU_DECODE_SCOPE_H
#define CUDA_EXT_CPU_DECODE_SCOPE_H

#include "cpu/decode/decoder.h"

void open_scope(Decoder *d);
void close_scope(Decoder *d);
void bind_name(Decoder *d, Span name, Binding binding);
const Binding *find_binding(Decoder *d, Span name);
Slot new_register(Decoder *d, PlaneKind kind);
Binding new_registers(Decoder *d, Type type, unsigned elements);
uint32_t reserve_local(Decoder *d, uint64_t size, uint32_t alignment);
void jump_to_label(Decoder *d, Span label); /* from the instruction emitted next */
void note_use(Decoder *d, Symbol *symbol);

#endif
