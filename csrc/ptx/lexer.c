#include "ptx/lexer.h"

#include <stdarg.h>
#include <stdio.h>

/* Stops at a comment that never ends. */
static const char *skip_blanks(const char *at, const char *end)
{
    for (;;) {
        while (at < end && is_space(*at))
            at++;
        if (at == end || (*at != '/' && *at != '#'))
            return at;
        Span rest = {at, (size_t)(end - at)};
        if (*at == '#' || span_starts_with(rest, "//")) {
            const char *newline = memchr(at, '\n', rest.length);
            at = newline ? newline : end;
            continue;
        }
        if (!span_starts_with(rest, "/*"))
            return at;
        const char *close = at + 2;
        while (end - close >= 2 && (close[0] != '*' || close[1] != '/'))
            close++;
        if (end - close < 2)
            return at;
        at = close + 2;
    }
}

static const char *skip_word(const char *at, const char *end)
{
    while (at < end && is_word_character(*at))
        at++;
    return at;
}

static const char *skip_number(const char *start, const char *end)
{
    const char *at = skip_word(start, end);
    if (at == end || (*start == '0' && at - start > 1 && strchr("xbfd", start[1] | ' ')))
        return at;
    if (*at == '.')
        at = skip_word(at + 1, end);
    if (at < end && (at[-1] | ' ') == 'e' && (*at == '+' || *at == '-'))
        at = skip_word(at + 1, end);
    return at;
}

/* Compilers escape a quote in a path. To ptxas a backslash is no escape, so a string may also end in
 * one, and may span lines. */
static const char *closing_quote(const char *at, const char *end)
{
    const char *escaped = NULL;
    for (; at < end && *at != '"' && !(escaped && *at == '\n'); at++)
        if (*at == '\\' && end - at > 1 && *++at == '"')
            escaped = at;
    return at < end && *at == '"' ? at : escaped;
}

void ptx_scan(const char *at, const char *end, PtxToken *token)
{
    const char *start = at = skip_blanks(at, end);
    token->mark = 0;
    if (at == end) {
        token->kind = PTX_TOKEN_END;
    } else if (is_digit(*at)) {
        token->kind = PTX_TOKEN_NUMBER;
        at = skip_number(at, end);
    } else if (is_word_character(*at) ||
               ((*at == '%' || *at == '.') && end - at > 1 && is_word_character(at[1]))) {
        token->kind = *at == '.' ? PTX_TOKEN_DIRECTIVE : PTX_TOKEN_NAME;
        at = skip_word(at + 1, end);
        while (*start == '.' && end - at > 2 && at[0] == ':' && at[1] == ':')
            at = skip_word(at + 2, end);
    } else if (*at == '"') {
        const char *close = closing_quote(at + 1, end);
        token->kind = close ? PTX_TOKEN_STRING : PTX_TOKEN_INVALID;
        at = close ? close + 1 : at;
    } else if (*at > ' ' && *at <= '~' && !(*at == '/' && end - at > 1 && at[1] == '*')) {
        token->kind = PTX_TOKEN_MARK;
        token->mark = *at++;
    } else {
        token->kind = PTX_TOKEN_INVALID;
    }
    token->text = (Span){start, (size_t)(at - start)};
}

void ptx_expected(PtxLexer *lexer, const char *what)
{
    if (lexer->has_failed)
        return;
    lexer->has_failed = true;
    lexer->problem.found = lexer->token;
    lexer->problem.expected = what;
    lexer->token = (PtxToken){.kind = PTX_TOKEN_END, .text = {lexer->end, 0}};
}

void ptx_fail(PtxLexer *lexer, const char *format, ...)
{
    if (lexer->has_failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(lexer->problem.reason, sizeof lexer->problem.reason, format, arguments);
    va_end(arguments);
    ptx_expected(lexer, NULL);
}

void ptx_resume(PtxLexer *lexer)
{
    lexer->has_failed = false;
    lexer->token = lexer->problem.found;
}

Span ptx_expect_name(PtxLexer *lexer)
{
    if (lexer->token.kind != PTX_TOKEN_NAME)
        ptx_expected(lexer, "a name");
    return ptx_advance(lexer);
}

uint64_t ptx_expect_integer(PtxLexer *lexer, uint64_t limit)
{
    uint64_t value = 0;
    if (lexer->token.kind != PTX_TOKEN_NUMBER || !span_to_integer(lexer->token.text, &value))
        ptx_expected(lexer, "an integer");
    else if (value > limit)
        ptx_fail(lexer, "%llu is past the limit of %llu", (unsigned long long)value,
                 (unsigned long long)limit);
    ptx_advance(lexer);
    return lexer->has_failed ? 0 : value;
}
