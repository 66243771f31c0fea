/* Splits PTX into tokens, and reports errors at the current one. */
#include "cpu/ptx/parser.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool parse_failed(const Parser *p)
{
    return p->error->status != EXEC_OK;
}

static void report(Parser *p, ExecStatus status, const char *format, va_list arguments)
{
    if (!parse_failed(p)) {
        char reason[700];
        vsnprintf(reason, sizeof reason, format, arguments);
        exec_fail(p->error, status, "%.200s, line %u: %s", p->source_name, p->cursor.previous_line,
                  reason);
    }
    p->cursor.next = p->cursor.end;
    p->cursor.token = (Token){.kind = TOKEN_END, .text = span_of("")};
}

void parse_error(Parser *p, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(p, EXEC_INVALID_PTX, format, arguments);
    va_end(arguments);
}

void parse_failure(Parser *p, ExecStatus status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(p, status, format, arguments);
    va_end(arguments);
}

void parse_expected(Parser *p, const char *what)
{
    Token found = p->cursor.token;
    p->cursor.previous_line = found.line;
    if (found.kind == TOKEN_END)
        parse_error(p, "expected %s, but the PTX ends", what);
    else if (found.kind == TOKEN_STRING)
        parse_error(p, "expected %s, but found a string", what);
    else
        parse_error(p, "expected %s, but found '%s%.*s'", what,
                    found.kind == TOKEN_DIRECTIVE ? "." : "", SPAN_ARGUMENTS(found.text));
}

static char peek(const Cursor *cursor, size_t ahead)
{
    return (size_t)(cursor->end - cursor->next) > ahead ? cursor->next[ahead] : (char)0;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_word(char c)
{
    return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$';
}

static void skip_word(Cursor *cursor)
{
    while (is_word(peek(cursor, 0)))
        cursor->next++;
}

/* Returns -1 if a comment never ends. */
static int skip_blanks(Cursor *cursor)
{
    for (;;) {
        char c = peek(cursor, 0);
        if (c == ' ' || (c >= '\t' && c <= '\r')) {
            cursor->line += c == '\n';
            cursor->next++;
        } else if (c == '/' && peek(cursor, 1) == '/') {
            const char *newline = memchr(cursor->next, '\n', (size_t)(cursor->end - cursor->next));
            cursor->next = newline ? newline : cursor->end;
        } else if (c == '/' && peek(cursor, 1) == '*') {
            for (cursor->next += 2; peek(cursor, 0) != '*' || peek(cursor, 1) != '/';) {
                if (cursor->next == cursor->end)
                    return -1;
                cursor->line += *cursor->next++ == '\n';
            }
            cursor->next += 2;
        } else {
            return 0;
        }
    }
}

static int read_digits(Span text, size_t start, unsigned base, uint64_t *value)
{
    *value = 0;
    for (size_t i = start; i < text.length; i++) {
        char c = text.start[i];
        unsigned digit = is_digit(c) ? (unsigned)(c - '0') : (unsigned)((c | 32) - 'a') + 10;
        if (digit >= base || (!is_digit(c) && digit < 10) ||
            __builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return -1;
    }
    return start < text.length ? 0 : -1;
}

static int read_decimal_float(Span text, uint64_t *bits)
{
    char copy[128], *end;
    if (text.length >= sizeof copy)
        return -1;
    memcpy(copy, text.start, text.length);
    copy[text.length] = 0;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return -1;
    double value = strtod_l(copy, &end, plain);
    freelocale(plain);
    memcpy(bits, &value, sizeof value);
    return *end ? -1 : 0;
}

static int read_number(Cursor *cursor, Token *token)
{
    int prefix = peek(cursor, 0) == '0' ? peek(cursor, 1) | 32 : 0;
    bool prefixed = prefix == 'x' || prefix == 'b' || prefix == 'f' || prefix == 'd';
    skip_word(cursor);
    if (!prefixed && peek(cursor, 0) == '.') {
        cursor->next++;
        skip_word(cursor);
    }
    if (!prefixed && (cursor->next[-1] | 32) == 'e' &&
        (peek(cursor, 0) == '+' || peek(cursor, 0) == '-')) {
        cursor->next++;
        skip_word(cursor);
    }
    Span text = {token->text.start, (size_t)(cursor->next - token->text.start)};
    if (prefix == 'f' || prefix == 'd') {
        token->kind = prefix == 'f' ? TOKEN_FLOAT32 : TOKEN_FLOAT64;
        return text.length == (prefix == 'f' ? 10U : 18U) ? read_digits(text, 2, 16, &token->bits)
                                                          : -1;
    }
    if (!prefixed &&
        (memchr(text.start, '.', text.length) || memchr(text.start, 'e', text.length) ||
         memchr(text.start, 'E', text.length))) {
        token->kind = TOKEN_FLOAT64;
        return read_decimal_float(text, &token->bits);
    }
    token->kind = TOKEN_INTEGER;
    text.length -= text.start[text.length - 1] == 'U';
    if (prefixed)
        return read_digits(text, 2, prefix == 'x' ? 16 : 2, &token->bits);
    return read_digits(text, 0, text.start[0] == '0' ? 8 : 10, &token->bits);
}

static int read_string(Cursor *cursor, Token *token)
{
    token->kind = TOKEN_STRING;
    token->text.start = ++cursor->next;
    while (peek(cursor, 0) != '"') {
        if (!peek(cursor, 0) || peek(cursor, 0) == '\n')
            return -1;
        cursor->next += peek(cursor, 0) == '\\' && peek(cursor, 1) ? 2 : 1;
    }
    cursor->next++;
    return 0;
}

/* Returns what is wrong, or NULL. */
static const char *read_token(Cursor *cursor, Token *token)
{
    if (skip_blanks(cursor) < 0)
        return "a comment never ends";
    *token = (Token){.kind = TOKEN_END, .text = {cursor->next, 0}, .line = cursor->line};
    char c = peek(cursor, 0);
    if (cursor->next == cursor->end)
        return NULL;
    if (is_digit(c)) {
        if (read_number(cursor, token) < 0)
            return "a number is malformed or too large";
    } else if (is_word(c) || (c == '%' && is_word(peek(cursor, 1)))) {
        token->kind = TOKEN_NAME;
        cursor->next++;
        skip_word(cursor);
    } else if (c == '.' && is_word(peek(cursor, 1))) {
        token->kind = TOKEN_DIRECTIVE;
        token->text.start = ++cursor->next;
        for (skip_word(cursor); peek(cursor, 0) == ':' && peek(cursor, 1) == ':'; skip_word(cursor))
            cursor->next += 2;
    } else if (c == '"') {
        if (read_string(cursor, token) < 0)
            return "a string never ends";
    } else if (c > ' ' && c < 127) {
        token->kind = TOKEN_MARK;
        cursor->next++;
    } else {
        return "a character is not printable ASCII";
    }
    token->text.length = (size_t)(cursor->next - token->text.start) - (token->kind == TOKEN_STRING);
    return NULL;
}

Token next_token(Parser *p)
{
    Token current = p->cursor.token;
    p->cursor.previous_line = current.line;
    const char *problem = read_token(&p->cursor, &p->cursor.token);
    if (problem) {
        p->cursor.previous_line = p->cursor.line;
        parse_error(p, "%s", problem);
    }
    return current;
}

bool at_token(const Parser *p, TokenKind kind)
{
    return p->cursor.token.kind == kind;
}

bool at_mark(const Parser *p, char mark)
{
    return at_token(p, TOKEN_MARK) && p->cursor.token.text.start[0] == mark;
}

static bool accept_if(Parser *p, bool condition)
{
    if (condition)
        next_token(p);
    return condition;
}

bool accept_mark(Parser *p, char mark)
{
    return accept_if(p, at_mark(p, mark));
}

void expect_mark(Parser *p, char mark)
{
    if (!accept_mark(p, mark))
        parse_expected(p, (char[]){'\'', mark, '\'', 0});
}

bool accept_directive(Parser *p, const char *name)
{
    return accept_if(p, at_token(p, TOKEN_DIRECTIVE) && span_is(p->cursor.token.text, name));
}

bool accept_word(Parser *p, const char *name)
{
    return accept_if(p, at_token(p, TOKEN_NAME) && span_is(p->cursor.token.text, name));
}

Span expect_name(Parser *p)
{
    if (!at_token(p, TOKEN_NAME))
        parse_expected(p, "a name");
    return next_token(p).text;
}

uint64_t expect_integer(Parser *p, uint64_t limit)
{
    if (!at_token(p, TOKEN_INTEGER))
        parse_expected(p, "an integer");
    uint64_t value = next_token(p).bits;
    if (value <= limit)
        return value;
    parse_error(p, "%llu is past the limit of %llu", (unsigned long long)value,
                (unsigned long long)limit);
    return 0;
}

void skip_past(Parser *p, char mark)
{
    while (!at_mark(p, mark) && !at_token(p, TOKEN_END))
        next_token(p);
    expect_mark(p, mark);
}
