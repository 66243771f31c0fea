/* Splits PTX into tokens. The text needs no final NUL. */
#ifndef CUDA_EXT_IMAGE_PTX_LEXER_H
#define CUDA_EXT_IMAGE_PTX_LEXER_H

#include "image/bytes.h"

enum token_kind {
    TOKEN_END,
    TOKEN_DIRECTIVE,
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_MARK,
    TOKEN_INVALID, /* a stray byte, or a string or comment that never ends */
};

/* Holds the current token. It never moves past TOKEN_END or TOKEN_INVALID. */
struct lexer {
    struct image_arena *arena;
    const char *start, *end;
    enum token_kind kind;
    const char *text;
    size_t length;
};

void image_lexer_start(struct lexer *lexer, struct image_arena *arena, struct image_bytes bytes);
void image_lexer_seek(struct lexer *lexer, const char *at);
void image_lexer_next(struct lexer *lexer);
void image_lexer_skip_line(struct lexer *lexer);

/* Fails with the line, and with what is there instead. */
int image_lexer_expected(const struct lexer *lexer, const char *what);
int image_lexer_integer(struct lexer *lexer, uint64_t *value);

static inline bool lexer_stopped(const struct lexer *lexer)
{
    return lexer->kind == TOKEN_END || lexer->kind == TOKEN_INVALID;
}

static inline bool lexer_at(const struct lexer *lexer, const char *word)
{
    return text_is(lexer->text, lexer->length, word);
}

static inline bool lexer_accept(struct lexer *lexer, const char *word)
{
    if (!lexer_at(lexer, word))
        return false;
    image_lexer_next(lexer);
    return true;
}

#endif
