/* Mangled names: the bounds on the demangler, and the parsing of what that returns. */
#include <string.h>

#include "checks.h"
#include "image/names.h"
#include "image/readers.h"

enum { LONGEST_EXPECTED_NAME = 16 << 20 };

/* A demangler that is stopped loses its buffer. */
const char *__lsan_default_suppressions(void) // NOLINT(bugprone-reserved-identifier,cert-*)
{
    return "leak:libstdc++";
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image image;
    struct image_name parts;
    image_init(&image);
    const char *entry = arena_copy(&image.arena, (const char *)data, size);
    assert(entry);
    if (image_split_name(&image, entry, &parts) == 0) {
        assert(strlen(parts.whole) <= LONGEST_EXPECTED_NAME);
        if (parts.params)
            image_read_params(&image, parts.params, strlen(parts.params), true, &image.signature);
    }
    image_release(&image);
    return 0;
}
