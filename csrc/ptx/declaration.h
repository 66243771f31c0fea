/* Reads the declarations of variables and the headings of functions. */
#ifndef CX_PTX_DECLARATION_H
#define CX_PTX_DECLARATION_H

#include "ptx/lexer.h"

/* Of a directive or modifier, without its dot. */
PtxSpace ptx_space_named(Span name);

/* An extern function needs no semicolon, nor may a later version's directive. This ends them. */
bool ptx_is_at_top_level_statement(const PtxLexer *lexer);

bool ptx_is_at_variable(const PtxLexer *lexer);
/* The directives before the first name. */
void ptx_read_specifiers(PtxLexer *lexer, PtxDeclaration *declaration);
/* One name and its extents. `extents` has room for PTX_MAX_DIMENSIONS, or is NULL. */
void ptx_read_declarator(PtxLexer *lexer, PtxDeclaration *declaration, uint64_t *extents);

/* From after .entry, .func or .callprototype up to the body or the semicolon. Returns the name. */
Span ptx_read_heading(PtxLexer *lexer, Arena *arena, PtxFunction *function);

#endif
