/* From the names in an image to those in the source. What returns text returns NULL on failure. */
#ifndef CUDA_EXT_IMAGE_NAMES_H
#define CUDA_EXT_IMAGE_NAMES_H

#include "image/image.h"

/* The parts of a demangled name. */
struct image_name {
    const char *whole;
    const char *name;   /* without result and parameters */
    const char *params; /* with their parentheses; NULL if it is not a function's name */
};

int image_split_name(struct image *image, const char *entry, struct image_name *parts);

/* The source's spelling of a name that DWARF gives, which may be mangled. */
const char *image_type_name(struct image *image, const char *name);

/* Whether the text begins with a namespace that the source does not name. */
bool image_is_hidden_namespace(const char *text);

bool image_is_compiler_made(const struct image_variable *variable);

#endif
