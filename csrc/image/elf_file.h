/* A 64-bit little-endian ELF file whose tables, sections and segments all lie inside it. */
#ifndef CUDA_EXT_IMAGE_ELF_FILE_H
#define CUDA_EXT_IMAGE_ELF_FILE_H

#include "image/bytes.h"
#include "os/binary_formats.h"

struct elf_file {
    Arena *arena;
    struct image_bytes bytes;
    const char *noun; /* what messages call it */
    Elf64_Ehdr header;
    size_t section_count;
    struct image_bytes section_names;
};

/* IMAGE_CUBIN, IMAGE_OBJECT or IMAGE_UNKNOWN. */
enum image_kind image_elf_kind(struct image_bytes bytes);
int image_elf_open(struct elf_file *elf, Arena *arena, struct image_bytes bytes);

/* `index` is below `section_count`. */
Elf64_Shdr image_elf_section(const struct elf_file *elf, size_t index);

/* Empty for a section that takes no room in the file. */
struct image_bytes image_elf_contents(const struct elf_file *elf, const Elf64_Shdr *section);

/* A string from a string table; it points into the file. */
const char *image_elf_string(const struct elf_file *elf, struct image_bytes table, uint64_t offset);

#endif
