/* Reads a cubin: its symbol table, the parameter records in `.nv.info.*`, and its DWARF. */
#include "image/elf_file.h"
#include "image/readers.h"

enum {
    STT_CUDA_OBJECT = 13, /* a variable in a relocatable cubin */
    STO_CUDA_MANAGED = 0x04,
    STO_CUDA_ENTRY = 0x10,
    R_CUDA_32 = 1,
    FIRST_ABI_WITH_NEW_FLAGS = 8,
    OLD_FLAG_ARCH_SPECIFIC = 0x800,
    NEW_FLAG_ARCH_SPECIFIC = 0x8,
};

/* Records in `.nv.info*` and `.nv.compat`: a format, a tag, and a value or the size of one. */
enum {
    RECORD_HEADER_BYTES = 4,
    FORMAT_SIZED = 4,
    INFO_PARAM = 0x17,
    INFO_LARGE_PARAM = 0x45, /* for kernels with over 4 KiB of parameters */
    PARAM_RECORD_BYTES = 12,
    COMPAT_ARCH_SPECIFIC = 9,
};

struct record {
    unsigned tag;
    struct image_bytes value;
};

struct reader {
    struct image *image;
    struct elf_file elf;
    const char **section_names;
    struct image_bytes symbols, symbol_names, large_indices;
    size_t symbol_table;
    Table kernel_numbers; /* to one more than the index */
};

static int damaged(const struct reader *reader, const char *why)
{
    return arena_fail(&reader->image->arena, "the cubin is damaged: %s", why);
}

static size_t symbol_count(const struct reader *reader)
{
    return reader->symbols.size / sizeof(Elf64_Sym);
}

static Elf64_Sym symbol_at(const struct reader *reader, size_t index)
{
    Elf64_Sym symbol;
    memcpy(&symbol, reader->symbols.data + index * sizeof symbol, sizeof symbol);
    return symbol;
}

static int index_sections(struct reader *reader)
{
    const struct elf_file *elf = &reader->elf;
    reader->section_names =
        (const char **)arena_allocate(elf->arena, elf->section_count, sizeof(const char *));
    if (!reader->section_names)
        return -1;
    for (size_t i = 0; i < elf->section_count; i++) {
        Elf64_Shdr section = image_elf_section(elf, i);
        reader->section_names[i] = image_elf_string(elf, elf->section_names, section.sh_name);
        if (!reader->section_names[i])
            return -1;
        if (section.sh_type == SHT_SYMTAB && !reader->symbol_table) {
            Elf64_Shdr names = image_elf_section(elf, section.sh_link);
            reader->symbol_table = i;
            reader->symbols = image_elf_contents(elf, &section);
            reader->symbol_names = image_elf_contents(elf, &names);
        } else if (section.sh_type == SHT_SYMTAB_SHNDX && !reader->large_indices.size) {
            reader->large_indices = image_elf_contents(elf, &section);
        }
    }
    return reader->symbol_table ? 0 : damaged(reader, "it has no symbol table");
}

static int add_kernel(struct reader *reader, const char *name, const Elf64_Sym *symbol)
{
    struct image *image = reader->image;
    struct image_kernel *kernel = LIST_APPEND(&image->arena, image->kernels);
    if (!kernel)
        return -1;
    kernel->entry = name;
    kernel->is_static = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    return table_set(&image->arena, &reader->kernel_numbers, 0, span_of(name),
                     image->kernels.count);
}

static int add_function(struct image *image, const char *name, const Elf64_Sym *symbol)
{
    unsigned binding = ELF64_ST_BIND(symbol->st_info);
    struct image_function *function = LIST_APPEND(&image->arena, image->functions);
    if (!function)
        return -1;
    function->entry = name;
    function->is_defined = symbol->st_shndx != SHN_UNDEF;
    function->linkage = binding == STB_LOCAL  ? IMAGE_LINK_LOCAL
                        : binding == STB_WEAK ? IMAGE_LINK_WEAK
                                              : IMAGE_LINK_GLOBAL;
    return 0;
}

static int add_variable(struct reader *reader, const char *name, size_t index)
{
    Elf64_Sym symbol = symbol_at(reader, index);
    uint64_t section_index = symbol.st_shndx;
    if (section_index == SHN_XINDEX && bytes_hold(reader->large_indices, 4 * index, 4))
        section_index = little_endian(reader->large_indices.data + 4 * index, 4);
    else if (section_index >= SHN_LORESERVE)
        return 0;
    if (section_index >= reader->elf.section_count)
        return damaged(reader, "a variable is in a section that does not exist");
    /* Bank 3 holds the user's constants; the others belong to the compiler. */
    bool is_constant = strcmp(reader->section_names[section_index], ".nv.constant3") == 0;
    if (!is_constant && !starts_with(reader->section_names[section_index], ".nv.global"))
        return 0;
    Elf64_Shdr section = image_elf_section(&reader->elf, section_index);
    if (symbol.st_size > section.sh_size || symbol.st_size > IMAGE_MAX_OBJECT_BYTES)
        return damaged(reader, "a variable is larger than its section");

    struct image_variable *variable = LIST_APPEND(reader->elf.arena, reader->image->variables);
    if (!variable)
        return -1;
    *variable = (struct image_variable){
        .entry = name, .ptx_type = "", .size = symbol.st_size, .is_referenced = true};
    variable->space = is_constant                          ? IMAGE_CONSTANT
                      : symbol.st_other & STO_CUDA_MANAGED ? IMAGE_MANAGED
                                                           : IMAGE_GLOBAL;
    return 0;
}

static int read_symbol(struct reader *reader, size_t index)
{
    Elf64_Sym symbol = symbol_at(reader, index);
    unsigned type = ELF64_ST_TYPE(symbol.st_info);
    const char *name = image_elf_string(&reader->elf, reader->symbol_names, symbol.st_name);
    if (!name)
        return -1;
    if (!*name || (type != STT_FUNC && type != STT_OBJECT && type != STT_CUDA_OBJECT))
        return 0;
    name = arena_copy(reader->elf.arena, name, strlen(name));
    if (!name)
        return -1;
    bool is_kernel = type == STT_FUNC && (symbol.st_other & STO_CUDA_ENTRY);
    if (type == STT_FUNC && !is_kernel && *name != '$' &&
        add_function(reader->image, name, &symbol) < 0)
        return -1;
    if (symbol.st_shndx == SHN_UNDEF) {
        /* Dynamic shared memory is undefined too, and is never linked. */
        bool is_shared = type != STT_FUNC && (symbol.st_other & 0xe0) == 0x40;
        return ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL && !is_shared
                   ? image_note_import(reader->image, name)
                   : 0;
    }
    if (type == STT_FUNC)
        return is_kernel ? add_kernel(reader, name, &symbol) : 0;
    return add_variable(reader, name, index);
}

static int next_record(const struct reader *reader, struct image_bytes *rest, struct record *record)
{
    if (rest->size < RECORD_HEADER_BYTES)
        return damaged(reader, "an attribute is cut short");
    bool is_sized = rest->data[0] == FORMAT_SIZED;
    size_t size = is_sized ? little_endian(rest->data + 2, 2) : 0;
    if (!bytes_hold(*rest, RECORD_HEADER_BYTES, size))
        return damaged(reader, "an attribute is cut short");
    record->tag = rest->data[1];
    record->value =
        is_sized ? bytes_slice(*rest, RECORD_HEADER_BYTES, size) : bytes_slice(*rest, 2, 2);
    size += RECORD_HEADER_BYTES;
    *rest = bytes_slice(*rest, size, rest->size - size);
    return 0;
}

static int read_param(struct reader *reader, const struct record *record, image_params *params)
{
    if (record->value.size < PARAM_RECORD_BYTES)
        return damaged(reader, "a parameter's record is cut short");
    size_t ordinal = little_endian(record->value.data + 4, 2);
    uint64_t bits = little_endian(record->value.data + 8, 4);
    if (ordinal >= IMAGE_MAX_PARAMS)
        return damaged(reader, "a kernel has too many parameters");
    if (ordinal >= params->count &&
        !LIST_EXTEND(reader->elf.arena, *params, ordinal + 1 - params->count))
        return -1;
    bool is_large = record->tag == INFO_LARGE_PARAM;
    uint64_t pointee_space = (bits >> (is_large ? 24 : 8)) & 0xf;
    params->items[ordinal] = (struct image_param){
        .name = "",
        .ptx_type = "",
        .size = is_large ? bits & 0xffff : bits >> 18,
        .offset = little_endian(record->value.data + 6, 2),
        .is_address = pointee_space != 0,
    };
    return 0;
}

static int read_kernel_info(struct reader *reader, const char *name, struct image_bytes records)
{
    size_t number = table_get(&reader->kernel_numbers, 0, span_of(name));
    if (!number)
        return 0;
    image_params *params = &reader->image->kernels.items[number - 1].params;
    while (records.size) {
        struct record record = {0};
        if (next_record(reader, &records, &record) < 0)
            return -1;
        if ((record.tag == INFO_PARAM || record.tag == INFO_LARGE_PARAM) &&
            read_param(reader, &record, params) < 0)
            return -1;
    }
    if (arena_charge(reader->elf.arena, params->count) < 0)
        return -1;
    for (size_t i = 0; i < params->count; i++)
        if (!params->items[i].name)
            return damaged(reader, "a kernel's parameter is missing");
    return 0;
}

static int read_compatibility(struct reader *reader, struct image_bytes records)
{
    while (records.size) {
        struct record record = {0};
        if (next_record(reader, &records, &record) < 0)
            return -1;
        if (record.tag == COMPAT_ARCH_SPECIFIC && record.value.size && record.value.data[0])
            reader->image->arch.suffix = 'a';
    }
    return 0;
}

/* Checks a table of relocations. Those of 32 bits are applied to `target` if there is one: they
 * are the offsets from one DWARF section into another. */
static int relocate(const struct reader *reader, const Elf64_Shdr *section, uint8_t *target,
                    size_t target_size)
{
    struct image_bytes table = image_elf_contents(&reader->elf, section);
    bool has_addends = section->sh_type == SHT_RELA;
    size_t step = has_addends ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    for (size_t at = 0; bytes_hold(table, at, step); at += step) {
        Elf64_Rela relocation = {0};
        memcpy(&relocation, table.data + at, step);
        if (ELF64_R_SYM(relocation.r_info) >= symbol_count(reader))
            return damaged(reader, "a relocation names a symbol that does not exist");
        if (!target || ELF64_R_TYPE(relocation.r_info) != R_CUDA_32)
            continue;
        if (!bytes_hold((struct image_bytes){target, target_size}, relocation.r_offset, 4))
            return damaged(reader, "a relocation lies outside its section");
        uint8_t *place = target + relocation.r_offset;
        uint64_t addend = has_addends ? (uint64_t)relocation.r_addend : little_endian(place, 4);
        store_little_endian(place, 4,
                            symbol_at(reader, ELF64_R_SYM(relocation.r_info)).st_value + addend);
    }
    return 0;
}

static int read_relocations(const struct reader *reader, size_t info_index,
                            struct image_bytes *info)
{
    uint8_t *copy = NULL;
    if (info->size) {
        copy = (uint8_t *)arena_copy(reader->elf.arena, (const char *)info->data, info->size);
        if (!copy)
            return -1;
        info->data = copy;
    }
    for (size_t i = 0; i < reader->elf.section_count; i++) {
        Elf64_Shdr section = image_elf_section(&reader->elf, i);
        if ((section.sh_type != SHT_REL && section.sh_type != SHT_RELA) ||
            section.sh_link != reader->symbol_table)
            continue;
        if (section.sh_info >= reader->elf.section_count)
            return damaged(reader, "relocations are for a section that does not exist");
        if (relocate(reader, &section, section.sh_info == info_index ? copy : NULL, info->size) < 0)
            return -1;
    }
    return 0;
}

static int read_sections(struct reader *reader, struct dwarf_sections *dwarf)
{
    size_t info_index = 0;
    for (size_t i = 0; i < reader->elf.section_count; i++) {
        Elf64_Shdr section = image_elf_section(&reader->elf, i);
        struct image_bytes contents = image_elf_contents(&reader->elf, &section);
        const char *name = reader->section_names[i];
        enum dwarf_section part = image_dwarf_section(span_of(name));
        if (arena_charge(reader->elf.arena, contents.size) < 0) /* sections may overlap */
            return -1;
        if (part != DWARF_SECTION_COUNT)
            dwarf->bytes[part] = contents;
        if (part == DWARF_INFO)
            info_index = i;
        if (starts_with(name, ".nv.info.") &&
            read_kernel_info(reader, name + strlen(".nv.info."), contents) < 0)
            return -1;
        if (strcmp(name, ".nv.compat") == 0 && read_compatibility(reader, contents) < 0)
            return -1;
    }
    return read_relocations(reader, info_index, &dwarf->bytes[DWARF_INFO]);
}

int image_read_cubin(struct image *image, struct image_bytes bytes, struct dwarf_sections *dwarf)
{
    struct reader reader = {.image = image};
    if (image_elf_open(&reader.elf, &image->arena, bytes) < 0 || index_sections(&reader) < 0)
        return -1;
    const Elf64_Ehdr *header = &reader.elf.header;
    bool has_new_flags = header->e_ident[EI_ABIVERSION] >= FIRST_ABI_WITH_NEW_FLAGS;
    image->arch.number = (header->e_flags >> (has_new_flags ? 8 : 0)) & 0xff;
    if (header->e_flags & (has_new_flags ? NEW_FLAG_ARCH_SPECIFIC : OLD_FLAG_ARCH_SPECIFIC))
        image->arch.suffix = 'a';
    image->is_relocatable = header->e_type == ET_REL;
    for (size_t i = 1; i < symbol_count(&reader); i++)
        if (read_symbol(&reader, i) < 0)
            return -1;
    return read_sections(&reader, dwarf);
}
