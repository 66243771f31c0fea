#include "image/c_tokens.h"

#include "image/bytes.h"

/* NULL if a comment never ends. */
static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end) {
        size_t left = (size_t)(end - at);
        if (is_space(*at) || *at == '\\') {
            at++;
        } else if (left >= 2 && memcmp(at, "\xc2\xa0", 2) == 0) { /* web pages' no-break space */
            at += 2;
        } else if (left >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0) { /* a byte order mark */
            at += 3;
        } else if (left >= 2 && memcmp(at, "//", 2) == 0) {
            while (at < end && *at != '\n' && *at != '\r')
                at++;
        } else if (left >= 2 && memcmp(at, "/*", 2) == 0) {
            at += 2;
            while (end - at >= 2 && memcmp(at, "*/", 2) != 0)
                at++;
            if (end - at < 2)
                return NULL;
            at += 2;
        } else {
            break;
        }
    }
    return at;
}

static bool is_name_character(char c)
{
    return is_word_character(c) || (unsigned char)c >= 0x80;
}

static const char *end_of_token(const char *at, const char *end)
{
    char first = *at;
    if (is_name_character(first)) {
        do
            at++;
        while (at < end && (is_name_character(*at) || (is_digit(first) && *at == '\'')) &&
               !(end - at >= 2 && memcmp(at, "\xc2\xa0", 2) == 0));
        return at;
    }
    if (first == '"' || first == '\'') {
        for (at++; at < end && *at != first;)
            at += *at == '\\' && end - at > 1 ? 2 : 1;
        return at < end ? at + 1 : end;
    }
    return at + (first == ':' && end - at > 1 && at[1] == ':' ? 2 : 1);
}

static bool ends_prototype(const struct c_token *token)
{
    return *token->text == ')' || span_is((Span){token->text, token->length}, "noexcept");
}

int image_split_c_tokens(Arena *arena, const char *text, size_t length, c_tokens *tokens)
{
    static const char OPENING[] = "([{", CLOSING[] = ")]}";
    size_t open[IMAGE_MAX_NESTING], depth = 0;
    const char *at = text, *end = text + length;
    if (memchr(text, 0, length))
        return arena_fail(arena, "it holds a NUL character");
    while ((at = skip_blanks(at, end)) != end) {
        if (!at)
            return arena_fail(arena, "a comment never ends");
        size_t index = tokens->count;
        if (*at == '{' && !depth && index && ends_prototype(&tokens->items[index - 1]))
            break;
        struct c_token *token = LIST_APPEND(arena, *tokens);
        if (!token)
            return -1;
        *token = (struct c_token){at, (size_t)(end_of_token(at, end) - at), index,
                                  is_name_character(*at)};
        const char *closing = strchr(CLOSING, *at);
        if (strchr(OPENING, *at)) {
            if (depth == IMAGE_MAX_NESTING)
                return arena_fail(arena, "brackets are nested more than %d deep",
                                  IMAGE_MAX_NESTING);
            open[depth++] = index;
        } else if (closing) {
            if (!depth || *tokens->items[open[depth - 1]].text != OPENING[closing - CLOSING])
                return arena_fail(arena, "a '%c' closes nothing", *at);
            token->partner = open[--depth];
            tokens->items[token->partner].partner = index;
        }
        at += token->length;
    }
    if (depth)
        return arena_fail(arena, "a '%c' is never closed", *tokens->items[open[depth - 1]].text);
    struct c_token *last = LIST_APPEND(arena, *tokens);
    if (!last)
        return -1;
    *last = (struct c_token){"", 0, tokens->count - 1, false};
    return 0;
}
