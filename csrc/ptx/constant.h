/* Constant expressions: C's arithmetic on integers, and signed floating-point literals. */
#ifndef CX_PTX_CONSTANT_H
#define CX_PTX_CONSTANT_H

#include "ptx/lexer.h"

typedef struct {
    PtxOperandKind kind;
    uint64_t bits;
} PtxConstant;

/* A decimal fraction is rounded in the thread's current mode. */
PtxConstant ptx_read_constant(PtxLexer *lexer);
uint64_t ptx_read_integer(PtxLexer *lexer);

/* Whether the token is a name, other than that of a constant. */
static inline bool ptx_is_symbol(const PtxToken *token)
{
    return token->kind == PTX_TOKEN_NAME && !span_is(token->text, "WARP_SZ");
}

#endif
