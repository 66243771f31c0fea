/* Pieces of text that need no final NUL, and tests on them that do not depend on the locale. */
#ifndef CX_BASE_TEXT_H
#define CX_BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *start;
    size_t length;
} Span;

/* For "%.*s" in a message. */
#define SPAN_ARGUMENTS(span) (int)((span).length < 200 ? (span).length : 200), (span).start

static inline Span span_of(const char *text)
{
    return (Span){text, strlen(text)};
}

static inline const char *span_end(Span span)
{
    return span.start + span.length;
}

static inline bool span_starts_with(Span span, const char *prefix)
{
    return span.length >= strlen(prefix) && memcmp(span.start, prefix, strlen(prefix)) == 0;
}

static inline bool span_is(Span span, const char *word)
{
    if (__builtin_constant_p(strlen(word))) /* becomes a few comparisons of whole words */
        return span.length == strlen(word) && memcmp(span.start, word, strlen(word)) == 0;
    size_t i = 0;
    while (i < span.length && word[i] && span.start[i] == word[i])
        i++;
    return i == span.length && !word[i];
}

/* The text's position in a list of words that spaces separate, or -1. */
static inline int span_position(Span span, const char *words)
{
    for (int position = 0; *words; position++) {
        const char *end = words;
        while (*end && *end != ' ')
            end++;
        if ((size_t)(end - words) == span.length && memcmp(words, span.start, span.length) == 0)
            return position;
        words = end + (*end == ' ');
    }
    return -1;
}

static inline bool span_is_among(Span span, const char *words)
{
    return span_position(span, words) >= 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_word_character(char c)
{
    return (unsigned char)((c | ' ') - 'a') < 26 || is_digit(c) || c == '_' || c == '$';
}

static inline bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Whether the text is one or more digits of a number that fits. */
static inline bool span_to_digits(Span text, unsigned base, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < text.length; i++) {
        char c = text.start[i];
        unsigned digit = is_digit(c) ? (unsigned)(c - '0') : (unsigned char)((c | ' ') - 'a') + 10U;
        if (digit >= base || __builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return false;
    }
    return text.length != 0;
}

/* The same for an integer literal of C, with its prefix and no suffix. */
static inline bool span_to_integer(Span text, uint64_t *value)
{
    if (text.length < 2 || text.start[0] != '0')
        return span_to_digits(text, 10, value);
    unsigned base = (text.start[1] | ' ') == 'x' ? 16 : (text.start[1] | ' ') == 'b' ? 2 : 8;
    size_t prefix = base == 8 ? 1 : 2;
    return span_to_digits((Span){text.start + prefix, text.length - prefix}, base, value);
}

#endif
