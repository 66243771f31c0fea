#include "checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image image;
    image_init(&image);
    if (image_parse_signature(&image, (const char *)data, size) == 0)
        check_types(&image);
    else
        assert(*image.arena.error);
    image_release(&image);
    return 0;
}
