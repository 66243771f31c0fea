#include "image/ptx_lexer.h"

static const char *end_of_line(const char *at, const char *end)
{
    const char *newline = memchr(at, '\n', (size_t)(end - at));
    return newline ? newline : end;
}

/* Stops at a comment that never ends. */
static const char *skip_blanks(const char *at, const char *end)
{
    for (;;) {
        while (at < end && is_space(*at))
            at++;
        if (end - at < 2 || (at[0] != '/' && at[0] != '#'))
            return at;
        if (at[0] == '#' || at[1] == '/') {
            at = end_of_line(at, end);
            continue;
        }
        if (at[1] != '*')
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

/* Compilers escape a quote in a path, but ptxas also lets a string end in a backslash. */
static const char *closing_quote(const char *at, const char *end)
{
    const char *escaped = NULL;
    for (; at < end && *at != '"' && !(escaped && *at == '\n'); at++)
        if (*at == '\\' && end - at > 1 && *++at == '"')
            escaped = at;
    return at < end && *at == '"' ? at : escaped;
}

void image_lexer_seek(struct lexer *lexer, const char *at)
{
    const char *end = lexer->end;
    at = skip_blanks(at, end);
    lexer->text = at;
    if (at == end) {
        lexer->kind = TOKEN_END;
    } else if (is_digit(*at)) {
        lexer->kind = TOKEN_NUMBER;
        while (at < end && (is_word_character(*at) || *at == '.'))
            at++;
    } else if (is_word_character(*at) || *at == '%' || *at == '.') {
        lexer->kind = *at == '.' ? TOKEN_DIRECTIVE : TOKEN_NAME;
        at = skip_word(at + 1, end);
        while (lexer->kind == TOKEN_DIRECTIVE && end - at > 2 && at[0] == ':' && at[1] == ':')
            at = skip_word(at + 2, end);
    } else if (*at == '"') {
        const char *close = closing_quote(at + 1, end);
        lexer->kind = close ? TOKEN_STRING : TOKEN_INVALID;
        at = close ? close + 1 : at;
    } else if (*at > ' ' && *at <= '~' && !(*at == '/' && end - at > 1 && at[1] == '*')) {
        lexer->kind = TOKEN_MARK;
        at++;
    } else {
        lexer->kind = TOKEN_INVALID;
    }
    lexer->length = (size_t)(at - lexer->text);
}

void image_lexer_start(struct lexer *lexer, struct image_arena *arena, struct image_bytes bytes)
{
    const char *start = bytes.size ? (const char *)bytes.data : "";
    *lexer = (struct lexer){.arena = arena, .start = start, .end = start + bytes.size};
    image_lexer_seek(lexer, start);
}

void image_lexer_next(struct lexer *lexer)
{
    image_lexer_seek(lexer, lexer->text + lexer->length);
}

void image_lexer_skip_line(struct lexer *lexer)
{
    image_lexer_seek(lexer, end_of_line(lexer->text, lexer->end));
}

int image_lexer_expected(const struct lexer *lexer, const char *what)
{
    size_t line = 1;
    for (const char *at = lexer->start; at < lexer->text; at++)
        line += *at == '\n';
    if (lexer->kind == TOKEN_END)
        return image_fail(lexer->arena, "the PTX is truncated: expected %s at line %zu", what,
                          line);
    if (lexer->kind != TOKEN_INVALID)
        return image_fail(lexer->arena, "line %zu of the PTX: expected %s, found '%.*s'", line,
                          what, lexer->length < 60 ? (int)lexer->length : 60, lexer->text);
    if (*lexer->text == '"' || *lexer->text == '/')
        return image_fail(lexer->arena, "the PTX is truncated: the %s at line %zu never ends",
                          *lexer->text == '"' ? "string" : "comment", line);
    return image_fail(lexer->arena, "line %zu of the PTX: expected %s, found the byte 0x%02x", line,
                      what, (unsigned char)*lexer->text);
}

int image_lexer_integer(struct lexer *lexer, uint64_t *value)
{
    *value = 0;
    if (lexer->kind != TOKEN_NUMBER || !text_to_integer(lexer->text, lexer->length, value))
        return image_lexer_expected(lexer, "an integer");
    image_lexer_next(lexer);
    return 0;
}
