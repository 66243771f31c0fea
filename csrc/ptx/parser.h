/* The one reader of PTX. It turns the text into the plain data of syntax.h, a statement at a time,
 * so its memory does not grow with the text.
 *
 * It knows the shape of a statement but no opcode, and it passes over what it does not understand
 * wherever the end can be found. That is for the caller to refuse or to ignore: a GPU runs much
 * that the CPU device cannot, and later toolkits will add more. */
#ifndef CX_PTX_PARSER_H
#define CX_PTX_PARSER_H

#include "ptx/operand.h"
#include "ptx/section.h"

/* All of it is private. */
typedef struct {
    Arena *arena;
    PtxLexer lexer;
    PtxStatement statement;
    PtxOperandList operands;
    PtxSection section;
    PtxProblem problem;
    size_t statement_count;
    size_t depth; /* of braces: 1 in a function's body */
    bool declaration_continues;
    const char *counted; /* the last place whose line was asked for */
    size_t line;
} PtxParser;

/* Whether the first token is .version. */
bool ptx_recognise(Span text);

/* The text needs no final NUL, and may end in several. The arena holds lists of parameters. */
void ptx_start(PtxParser *parser, Arena *arena, Span text);

/* Passes over whatever is left of the last statement. The result lasts until the next call. */
const PtxStatement *ptx_next_statement(PtxParser *parser);
/* Returns false with PTX_END_OF_OPERANDS, which may have a problem too. A problem lasts until the
 * next call. */
bool ptx_next_operand(PtxParser *parser, PtxOperand *operand);
/* Instead of that, and faster: only the names among the operands. */
bool ptx_next_name(PtxParser *parser, Span *name);
/* Once that has returned false: how many items the outermost braces held. */
static inline uint64_t ptx_item_count(const PtxParser *parser)
{
    return parser->operands.commas + 1;
}

/* Returns false at the end of a section's data. If that is malformed, the next statement says so.
 */
bool ptx_next_datum(PtxParser *parser, PtxDatum *datum);

/* The end of what has been read. */
static inline const char *ptx_position(const PtxParser *parser)
{
    return parser->lexer.consumed;
}

/* Takes time in proportion to the distance from the place that was last asked for. */
size_t ptx_line_at(PtxParser *parser, const char *place);

#endif
