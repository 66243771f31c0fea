/* Cubins, host objects and static libraries. */
#include "checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image_bytes bytes = {data, size};
    fuzz_description(bytes, IMAGE_CUBIN, (struct image_target){0, true});
    fuzz_entries(bytes);
    return 0;
}
