#include "checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_description((struct image_bytes){data, size}, IMAGE_PTX, (struct image_target){0, true});
    return 0;
}
