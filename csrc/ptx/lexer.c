#include "ptx/lexer.h"

#include <stdarg.h>
#include <stdio.h>

/* Whether what follows a quote is what may follow a string. */
static bool can_follow_string(const char *start, const char *end)
{
    const char *at = start;
    while (at < end && (is_space(*at) || *at == ','))
        at++;
    return at == end || *at == ';' || (at > start && *at && strchr(".\"/#", *at));
}

/* To ptxas a string ends at the next quote, even after a backslash or on a later line. Yet
 * compilers write a quote in a path as \", so that is an escape where the rest could not be PTX. */
static const char *closing_quote(const char *start, const char *end)
{
    const char *first = memchr(start, '"', (size_t)(end - start));
    if (!first || first[-1] != '\\' || can_follow_string(first + 1, end))
        return first;
    const char *last = first;
    for (const char *at = start; at < end && *at != '\n'; at++) {
        if (*at == '"')
            return at;
        if (*at == '\\' && end - at > 1 && at[1] != '\n' && *++at == '"')
            last = at;
    }
    return last;
}

static const char *skip_within_line(const char *at, const char *end, bool digits_too)
{
    while (at < end && *at != '\n' && (is_space(*at) || (digits_too && is_digit(*at))))
        at++;
    return at;
}

/* The end of `# 5 "a.cu" 1` or `#line 5 "a.cu"`, which are all that ptxas takes. Otherwise NULL. */
static const char *skip_line_marker(const char *at, const char *end)
{
    at = skip_within_line(at + 1, end, false);
    if (span_starts_with((Span){at, (size_t)(end - at)}, "line"))
        at = skip_within_line(at + strlen("line"), end, false);
    if (at == end || !is_digit(*at))
        return NULL;
    at = skip_within_line(at, end, true);
    if (at == end || *at != '"' || !(at = closing_quote(at + 1, end)))
        return NULL;
    at = skip_within_line(at + 1, end, true);
    return at == end || *at == '\n' ? at : NULL;
}

/* NULL if there is none, or if it never ends. */
static const char *skip_comment(const char *at, const char *end)
{
    Span rest = {at, (size_t)(end - at)};
    if (span_starts_with(rest, "//")) {
        const char *newline = memchr(at, '\n', rest.length);
        return newline ? newline : end;
    }
    if (span_starts_with(rest, "/*"))
        for (at += 2; end - at >= 2; at++)
            if (at[0] == '*' && at[1] == '/')
                return at + 2;
    return NULL;
}

static const char *skip_blanks(const char *at, const char *end)
{
    for (;;) {
        while (at < end && is_space(*at))
            at++;
        if (at == end || (*at != '/' && *at != '#'))
            return at;
        const char *after = *at == '#' ? skip_line_marker(at, end) : skip_comment(at, end);
        if (!after)
            return at;
        at = after;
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

void ptx_scan(const char *at, const char *end, PtxToken *token)
{
    const char *start = at = skip_blanks(at, end);
    token->punctuator = 0;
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
    } else if (*at > ' ' && *at <= '~' && *at != '#' &&
               !(*at == '/' && end - at > 1 && at[1] == '*')) {
        token->kind = PTX_TOKEN_PUNCTUATOR;
        token->punctuator = *at++;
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
    lexer->problem = (PtxProblem){.found = lexer->token, .expected = what};
    lexer->token = (PtxToken){.kind = PTX_TOKEN_END, .text = {lexer->end, 0}};
}

void ptx_fail(PtxLexer *lexer, const char *format, ...)
{
    if (lexer->has_failed)
        return;
    ptx_expected(lexer, NULL);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(lexer->problem.reason, sizeof lexer->problem.reason, format, arguments);
    va_end(arguments);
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
    if (lexer->token.kind != PTX_TOKEN_NUMBER || !ptx_to_integer(lexer->token.text, &value))
        ptx_expected(lexer, "an integer");
    else if (value > limit)
        ptx_fail(lexer, "%llu is past the limit of %llu", (unsigned long long)value,
                 (unsigned long long)limit);
    ptx_advance(lexer);
    return lexer->has_failed ? 0 : value;
}
