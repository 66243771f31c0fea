#include "image/elf_file.h"

#include <inttypes.h>

/* In a relocatable cubin, these stand for SHT_NOBITS. */
enum {
    SHT_CUDA_GLOBAL = SHT_LOPROC + 0x07,
    SHT_CUDA_LOCAL = SHT_LOPROC + 0x09,
    SHT_CUDA_SHARED = SHT_LOPROC + 0x0a,
    SHT_CUDA_RESERVED_SHARED = SHT_LOPROC + 0x15,
};

enum image_kind image_elf_kind(struct image_bytes bytes)
{
    size_t machine = offsetof(Elf64_Ehdr, e_machine);
    if (!bytes_start_with(bytes, ELFMAG))
        return IMAGE_UNKNOWN;
    /* A stump is called a cubin, so that it is reported as a truncated one. */
    if (!bytes_hold(bytes, machine, 2) || little_endian(bytes.data + machine, 2) == EM_CUDA)
        return IMAGE_CUBIN;
    return IMAGE_OBJECT;
}

static int check_range(const struct elf_file *elf, const char *what, uint64_t offset, uint64_t size)
{
    if (bytes_hold(elf->bytes, offset, size))
        return 0;
    return arena_fail(elf->arena,
                      "the %s is truncated or damaged: it has %zu bytes, but %s takes %" PRIu64
                      " from offset %" PRIu64,
                      elf->noun, elf->bytes.size, what, size, offset);
}

static int damaged(const struct elf_file *elf, const char *why)
{
    return arena_fail(elf->arena, "the %s is damaged: %s", elf->noun, why);
}

Elf64_Shdr image_elf_section(const struct elf_file *elf, size_t index)
{
    Elf64_Shdr section;
    memcpy(&section, elf->bytes.data + elf->header.e_shoff + index * sizeof section,
           sizeof section);
    return section;
}

static bool takes_room(const struct elf_file *elf, const Elf64_Shdr *section)
{
    uint32_t type = section->sh_type;
    if (elf->header.e_machine == EM_CUDA &&
        (type == SHT_CUDA_GLOBAL || type == SHT_CUDA_LOCAL || type == SHT_CUDA_SHARED ||
         type == SHT_CUDA_RESERVED_SHARED))
        return false;
    return type != SHT_NULL && type != SHT_NOBITS;
}

struct image_bytes image_elf_contents(const struct elf_file *elf, const Elf64_Shdr *section)
{
    return takes_room(elf, section) ? bytes_slice(elf->bytes, section->sh_offset, section->sh_size)
                                    : bytes_slice(elf->bytes, 0, 0);
}

const char *image_elf_string(const struct elf_file *elf, struct image_bytes table, uint64_t offset)
{
    const uint8_t *end =
        offset < table.size ? memchr(table.data + offset, 0, table.size - offset) : NULL;
    if (!end) {
        damaged(elf, "a name lies outside its string table");
        return NULL;
    }
    if (arena_charge(elf->arena, (size_t)(end - table.data) - offset) < 0)
        return NULL;
    return (const char *)table.data + offset;
}

static int check_sections(struct elf_file *elf)
{
    const Elf64_Ehdr *header = &elf->header;
    if (header->e_shentsize != sizeof(Elf64_Shdr) || !header->e_shoff)
        return damaged(elf, "it has no section table");
    if (check_range(elf, "its section table", header->e_shoff, sizeof(Elf64_Shdr)) < 0)
        return -1;
    /* Numbers too large for the header are kept in the first section. */
    Elf64_Shdr first = image_elf_section(elf, 0);
    uint64_t count = header->e_shnum ? header->e_shnum : first.sh_size;
    size_t names = header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx;
    if (count > UINT32_MAX || names >= count)
        return damaged(elf, "its section names are missing");
    if (check_range(elf, "its section table", header->e_shoff, count * sizeof(Elf64_Shdr)) < 0 ||
        arena_charge(elf->arena, count * sizeof(Elf64_Shdr)) < 0)
        return -1;
    elf->section_count = count;
    for (size_t i = 0; i < count; i++) {
        Elf64_Shdr section = image_elf_section(elf, i);
        if (takes_room(elf, &section) &&
            check_range(elf, "a section", section.sh_offset, section.sh_size) < 0)
            return -1;
        if (section.sh_link >= count)
            return damaged(elf, "a section is linked to one that does not exist");
    }
    Elf64_Shdr name_section = image_elf_section(elf, names);
    elf->section_names = image_elf_contents(elf, &name_section);
    return 0;
}

static int check_segments(const struct elf_file *elf)
{
    const Elf64_Ehdr *header = &elf->header;
    if (!header->e_phnum)
        return 0;
    if (header->e_phentsize != sizeof(Elf64_Phdr))
        return damaged(elf, "its program headers have the wrong size");
    if (check_range(elf, "its program header table", header->e_phoff,
                    header->e_phnum * sizeof(Elf64_Phdr)) < 0)
        return -1;
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, elf->bytes.data + header->e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_filesz &&
            check_range(elf, "a segment", segment.p_offset, segment.p_filesz) < 0)
            return -1;
    }
    return 0;
}

int image_elf_open(struct elf_file *elf, Arena *arena, struct image_bytes bytes)
{
    *elf = (struct elf_file){
        .arena = arena,
        .bytes = bytes,
        .noun = image_elf_kind(bytes) == IMAGE_OBJECT ? "object file" : "cubin",
    };
    if (check_range(elf, "its header", 0, sizeof elf->header) < 0)
        return -1;
    memcpy(&elf->header, bytes.data, sizeof elf->header);
    if (!bytes_start_with(bytes, ELFMAG) || elf->header.e_ident[EI_CLASS] != ELFCLASS64 ||
        elf->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return arena_fail(arena, "the %s is not 64-bit little-endian ELF", elf->noun);
    return check_sections(elf) < 0 ? -1 : check_segments(elf);
}
