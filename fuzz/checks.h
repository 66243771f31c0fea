/* What every harness asserts about a reading that succeeded. */
#ifndef CUDA_EXT_FUZZ_CHECKS_H
#define CUDA_EXT_FUZZ_CHECKS_H

#include <assert.h>

#include "image/image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Every name can be read, and every type is in the table and has the size that it is used with. */
void check_types(const struct image *image);
void check_description(const struct image *image);

/* Describes the input if it is of this kind. */
void fuzz_description(struct image_bytes bytes, enum image_kind kind, struct image_target target);

/* Lists the input's entries and extracts the first few. */
void fuzz_entries(struct image_bytes bytes);

#endif
