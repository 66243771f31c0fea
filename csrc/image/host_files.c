/* Finds the fatbins that nvcc embeds in host objects, and the objects in static libraries. */

#include "image/elf_file.h"
#include "image/readers.h"
#include "os/binary_formats.h"

int image_read_object(struct image *image, struct image_bytes bytes)
{
    struct elf_file elf;
    if (image_elf_open(&elf, &image->arena, bytes) < 0)
        return -1;
    for (size_t i = 0; i < elf.section_count; i++) {
        Elf64_Shdr section = image_elf_section(&elf, i);
        const char *name = image_elf_string(&elf, elf.section_names, section.sh_name);
        if (!name)
            return -1;
        if (!span_is_among(span_of(name), ".nv_fatbin __nv_relfatbin"))
            continue;
        struct image_bytes contents = image_elf_contents(&elf, &section);
        size_t next = image->entries.count;
        if (arena_charge(&image->arena, contents.size) < 0 ||
            image_read_fatbins(image, contents) < 0)
            return -1;
        for (; next < image->entries.count; next++)
            image->entries.items[next].is_for_linker = strcmp(name, "__nv_relfatbin") == 0;
    }
    return 0;
}

int image_read_archive(struct image *image, struct image_bytes bytes)
{
    for (size_t at = SARMAG; at < bytes.size;) {
        struct ar_hdr header;
        if (!bytes_hold(bytes, at, sizeof header))
            return arena_fail(&image->arena, "the static library is truncated at byte %zu", at);
        memcpy(&header, bytes.data + at, sizeof header);
        size_t digits = 0;
        while (digits < sizeof header.ar_size && is_digit(header.ar_size[digits]))
            digits++;
        uint64_t size;
        if (memcmp(header.ar_fmag, ARFMAG, sizeof header.ar_fmag) != 0 ||
            !span_to_integer((Span){header.ar_size, digits}, &size))
            return arena_fail(&image->arena, "the static library is damaged at byte %zu", at);
        at += sizeof header;
        if (!bytes_hold(bytes, at, size))
            return arena_fail(&image->arena, "the static library is truncated at byte %zu", at);
        struct image_bytes member = bytes_slice(bytes, at, size);
        if (image_elf_kind(member) == IMAGE_OBJECT && image_read_object(image, member) < 0)
            return -1;
        at += size + size % 2;
    }
    return 0;
}
