/* Splits C source into tokens, with its brackets matched. */
#ifndef CUDA_EXT_IMAGE_C_TOKENS_H
#define CUDA_EXT_IMAGE_C_TOKENS_H

#include "base/list.h"

struct c_token {
    const char *text;
    size_t length;
    size_t partner; /* the index of the matching ( [ { or closing bracket; else its own */
    bool is_word;   /* a name, keyword or number */
};

typedef LIST(struct c_token) c_tokens;

/* A body after a parameter list is dropped, whole or not. An empty token ends the list. */
int image_split_c_tokens(Arena *arena, const char *text, size_t length, c_tokens *tokens);

#endif
