/* Small tests on bytes and text that every reader needs. */
#ifndef CUDA_EXT_IMAGE_BYTES_H
#define CUDA_EXT_IMAGE_BYTES_H

#include <string.h>

#include "image/image.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline bool bytes_hold(struct image_bytes bytes, uint64_t offset, uint64_t size)
{
    return offset <= bytes.size && size <= bytes.size - offset;
}

/* The caller has checked the range with bytes_hold. */
static inline struct image_bytes bytes_slice(struct image_bytes bytes, size_t offset, size_t size)
{
    return (struct image_bytes){bytes.data + offset, size};
}

static inline bool bytes_start_with(struct image_bytes bytes, const char *magic)
{
    return bytes.size >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
}

static inline uint64_t little_endian(const uint8_t *data, size_t size)
{
    uint64_t value = 0;
    while (size--)
        value = value << 8 | data[size];
    return value;
}

static inline void store_little_endian(uint8_t *data, size_t size, uint64_t value)
{
    for (size_t i = 0; i < size; i++, value >>= 8)
        data[i] = (uint8_t)value;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool text_is(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && memcmp(text, word, length) == 0;
}

/* Whether the text is one of the words of a list that spaces separate. */
static inline bool text_is_among(const char *text, size_t length, const char *words)
{
    while (*words) {
        size_t word_length = strcspn(words, " ");
        if (word_length == length && memcmp(text, words, length) == 0)
            return true;
        words += word_length + (words[word_length] == ' ');
    }
    return false;
}

/* Unlike <ctype.h>, these do not depend on the locale. */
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

/* Reads an integer literal of C or PTX, which fills the text. */
static inline bool text_to_integer(const char *text, size_t length, uint64_t *value)
{
    while (length && ((text[length - 1] | ' ') == 'u' || (text[length - 1] | ' ') == 'l'))
        length--;
    unsigned base = 10;
    size_t at = 0;
    if (length > 1 && text[0] == '0') {
        base = (text[1] | ' ') == 'x' ? 16 : (text[1] | ' ') == 'b' ? 2 : 8;
        at = base == 8 ? 1 : 2;
    }
    *value = 0;
    for (size_t i = at; i < length; i++) {
        unsigned letter = (unsigned char)((text[i] | ' ') - 'a');
        unsigned digit = is_digit(text[i]) ? (unsigned)(text[i] - '0') : letter + 10;
        if (digit >= base || __builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return false;
    }
    return at < length;
}

#endif
