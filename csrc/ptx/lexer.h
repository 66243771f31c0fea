/* Splits PTX into tokens. Comments and the preprocessor's line markers count as blanks.
 *
 * The first problem sticks: until `ptx_resume`, the text seems to have ended. */
#ifndef CX_PTX_LEXER_H
#define CX_PTX_LEXER_H

#include "ptx/syntax.h"

/* It never moves past an invalid token. */
typedef struct {
    PtxToken token;
    const char *consumed; /* the end of the token before */
    const char *end;
    bool has_failed;
    PtxProblem problem;
} PtxLexer;

/* The first token at or after `at`. */
void ptx_scan(const char *at, const char *end, PtxToken *token);

/* Both blame the current token. */
void ptx_expected(PtxLexer *lexer, const char *what);
void ptx_fail(PtxLexer *lexer, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Goes on from the token that was blamed. */
void ptx_resume(PtxLexer *lexer);

Span ptx_expect_name(PtxLexer *lexer);
uint64_t ptx_expect_integer(PtxLexer *lexer, uint64_t limit);

static inline void ptx_seek(PtxLexer *lexer, const char *at)
{
    lexer->consumed = at;
    ptx_scan(at, lexer->end, &lexer->token);
}

/* Returns the text of the token that it leaves. */
static inline Span ptx_advance(PtxLexer *lexer)
{
    Span text = lexer->token.text;
    ptx_seek(lexer, span_end(text));
    return text;
}

static inline bool ptx_has_stopped(const PtxLexer *lexer)
{
    return lexer->token.kind <= PTX_TOKEN_INVALID;
}

static inline bool ptx_at(const PtxLexer *lexer, const char *word)
{
    return span_is(lexer->token.text, word);
}

static inline bool ptx_accept(PtxLexer *lexer, const char *word)
{
    bool found = ptx_at(lexer, word);
    if (found)
        ptx_advance(lexer);
    return found;
}

static inline bool ptx_accept_char(PtxLexer *lexer, char punctuator)
{
    bool found = lexer->token.punctuator == punctuator;
    if (found)
        ptx_advance(lexer);
    return found;
}

/* `quoted` is a punctuator as a message shows it, such as "';'". */
static inline void ptx_expect_char(PtxLexer *lexer, const char *quoted)
{
    if (!ptx_accept_char(lexer, quoted[1]))
        ptx_expected(lexer, quoted);
}

/* U is PTX's only suffix. */
static inline bool ptx_to_integer(Span text, uint64_t *value)
{
    text.length -= text.length && span_end(text)[-1] == 'U';
    return span_to_integer(text, value);
}

static inline Span ptx_without_dot(Span directive)
{
    return (Span){directive.start + 1, directive.length - 1};
}

#endif
