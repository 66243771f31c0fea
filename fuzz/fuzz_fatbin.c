#include "checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image_bytes bytes = {data, size};
    fuzz_description(bytes, IMAGE_FATBIN, (struct image_target){90, true});
    fuzz_description(bytes, IMAGE_FATBIN, (struct image_target){0, false});
    fuzz_entries(bytes);
    return 0;
}
