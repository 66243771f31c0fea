/* Steps through the parsed operands of a statement.
 *
 * Whoever uses a part of an operand (a sign, a selector, an index or an offset) clears it. A part
 * that is left over is an error. */
#ifndef CUDA_EXT_CPU_DECODE_CURSOR_H
#define CUDA_EXT_CPU_DECODE_CURSOR_H

#include "cpu/decode/decoder.h"

/* Fetches those of the current statement. Nothing else here may be used if that fails. */
void begin_operands(Decoder *d);
void end_operands(Decoder *d);
void skip_operands(Decoder *d);

PtxOperand *peek_operand(Decoder *d);
bool more_operands(Decoder *d);
size_t commas_ahead(Decoder *d);
/* A name or a constant. Anything else is an error, which says what was `expected`. */
PtxOperand *take_operand(Decoder *d, const char *expected);
Span take_name(Decoder *d);
uint64_t take_integer(Decoder *d);

/* Of the operand that was taken last, without its dot. Empty if there is none. */
Span peek_selector(const Decoder *d);
Span take_selector(Decoder *d);

/* Blames whatever follows the part of the last operand that was used. */
void fail_after_operand(Decoder *d, const char *expected);

bool accept_group(Decoder *d, char bracket);
void open_group(Decoder *d, char bracket);
bool is_at_end_of_group(Decoder *d);
void close_group(Decoder *d, char bracket);
bool accept_second_output(Decoder *d); /* the bar in "p|q" */

#endif
