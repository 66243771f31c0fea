/* Reads the operands of a statement one by one. Any tokens will do: those that fit no form that we
 * know become operands with a problem, and the names among them are still found. */
#ifndef CX_PTX_OPERAND_H
#define CX_PTX_OPERAND_H

#include "ptx/lexer.h"

typedef enum {
    PTX_LIST_CLOSED,
    PTX_LIST_PLAIN,
    PTX_LIST_CALL,        /* parentheses hold lists rather than expressions */
    PTX_LIST_INITIALISER, /* a comma outside all braces ends it too */
    PTX_LIST_UNKNOWN,     /* outside a body, a declaration ends it too */
} PtxListKind;

typedef struct {
    PtxListKind kind;
    bool is_in_body;
    bool needs_separator;
    uint32_t depth;  /* of braces */
    uint64_t commas; /* passed over just inside the outermost braces */
} PtxOperandList;

/* At the end both close the list, and leave the lexer at what ended it. */
void ptx_read_operand(PtxLexer *lexer, PtxOperandList *list, PtxOperand *operand);
/* Passes over all up to the next name. Returns false at the end. */
bool ptx_read_next_name(PtxLexer *lexer, PtxOperandList *list, Span *name);

#endif
