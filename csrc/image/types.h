/* Builds the type table. A function that returns a type returns 0 on failure, and passes on a 0
 * that it is given. */
#ifndef CUDA_EXT_IMAGE_TYPES_H
#define CUDA_EXT_IMAGE_TYPES_H

#include "image/image.h"

/* Device code follows the machine that compiled it, but its DWARF always says signed. */
#ifdef __aarch64__
#define PLAIN_CHAR_KIND IMAGE_TYPE_UINT
#else
#define PLAIN_CHAR_KIND IMAGE_TYPE_INT
#endif

/* The pointer goes stale when a type is added. */
static inline struct image_type *image_type(const struct image *image, image_type_id id)
{
    return &image->types.items[id];
}

image_type_id image_add_type(struct image *image, enum image_type_kind kind, const char *name,
                             uint64_t size);

/* A typedef, const, pointer, reference, slice or array of a finished type. */
image_type_id image_derive_type(struct image *image, enum image_type_kind kind,
                                image_type_id target, uint64_t count);

/* Works out sizes in a table whose types were added in any order, and refuses cycles. */
int image_settle_types(struct image *image);

/* What is left without typedefs and const. */
image_type_id image_plain_type(const struct image *image, image_type_id id);
bool image_type_is_const(const struct image *image, image_type_id id);

/* Drops the types that nothing reaches, and spells out the names of the derived ones. */
int image_finish_types(struct image *image);

/* A type of C or CUDA by its name, or else an incomplete type. Typedef names are known only
 * `with_typedefs`: in a mangled name, `half` or `uint` can only be the user's own type. */
image_type_id image_named_type(struct image *image, const char *name, bool with_typedefs);

#endif
