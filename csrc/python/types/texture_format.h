/* From the arguments of Texture() and Surface() to a TextureFormat. */
#ifndef CX_PYTHON_TYPES_TEXTURE_FORMAT_H
#define CX_PYTHON_TYPES_TEXTURE_FORMAT_H

#include "python/types/buffer.h"

/* By TextureKind, and ending in NULL. */
extern const char *const TEXTURE_KIND_NAMES[];

/* The objects are NULL where they were left out. */
typedef struct {
    PyObject *kind, *filter, *address;
    int as_float, normalized;
} TextureKeywords;

/* Fills in what the keywords say. */
int texture_format_parse(TextureFormat *format, const TextureKeywords *given);
/* Fills in the rest, and checks that the two agree. */
int texture_format_describe(TextureFormat *format, BufferObject *texels, Py_ssize_t channels);

#endif
