/* DWARF as bare bytes, which mutate far better than PTX's lists of numbers. The input is
 * .debug_abbrev, .debug_str, .debug_info and the PTX that they describe, with DIVIDER between. */
#include <stdlib.h>
#include <string.h>

#include "checks.h"
#include "image/readers.h"
#include "image/types.h"

static const char DIVIDER[] = "\xff====\xff";

/* A copy of its own, so that the sanitizer sees a read past its end. */
static struct image_bytes take_part(struct image_bytes *rest)
{
    const uint8_t *divider = memmem(rest->data, rest->size, DIVIDER, strlen(DIVIDER));
    size_t size = divider ? (size_t)(divider - rest->data) : rest->size;
    uint8_t *copy = malloc(size);
    assert(copy);
    memcpy(copy, rest->data, size);
    size_t used = divider ? size + strlen(DIVIDER) : size;
    *rest = (struct image_bytes){rest->data + used, rest->size - used};
    return (struct image_bytes){copy, size};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image_bytes rest = {data, size};
    struct dwarf_sections dwarf, unused;
    dwarf.bytes[DWARF_ABBREV] = take_part(&rest);
    dwarf.bytes[DWARF_STR] = take_part(&rest);
    dwarf.bytes[DWARF_INFO] = take_part(&rest);

    struct image image;
    image_init(&image);
    if (image_read_ptx(&image, rest, &unused) == 0) {
        if (image_read_dwarf(&image, &dwarf) < 0)
            assert(*image.arena.error);
        if (image_finish_types(&image) == 0)
            check_types(&image);
    }
    image_release(&image);
    for (int i = 0; i < DWARF_SECTION_COUNT; i++)
        free((void *)dwarf.bytes[i].data);
    return 0;
}
