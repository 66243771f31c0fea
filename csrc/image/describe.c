/* Picks the reader for an image, then adds names and types from the best source it has. */
#include <stdio.h>

#include "image/elf_file.h"
#include "image/names.h"
#include "image/readers.h"
#include "image/types.h"
#include "os/binary_formats.h"

void image_init(struct image *image)
{
    *image = (struct image){.dwarf_error = ""};
    arena_budget_for(&image->arena, 0);
}

void image_release(struct image *image)
{
    arena_release(&image->arena);
}

enum image_kind image_recognise(struct image_bytes bytes)
{
    if (image_is_fatbin(bytes))
        return IMAGE_FATBIN;
    if (bytes_start_with(bytes, ARMAG))
        return IMAGE_ARCHIVE;
    /* NVVM's container, bare LLVM bitcode, and bitcode in its wrapper. */
    if (bytes_start_with(bytes, "\xed\x43\x4e\x7f") || bytes_start_with(bytes, "BC\xc0\xde") ||
        bytes_start_with(bytes, "\xde\xc0\x17\x0b"))
        return IMAGE_LTOIR;
    return image_is_ptx(bytes) ? IMAGE_PTX : image_elf_kind(bytes);
}

/* nvcc's DWARF leaves the namespaces off a struct's name, but a mangled name has them. */
static void qualify(struct image *image, image_type_id described, image_type_id mangled)
{
    struct image_type *type = image_type(image, image_plain_type(image, described));
    const struct image_type *other = image_type(image, image_plain_type(image, mangled));
    if (type->target && type->kind == other->kind) {
        qualify(image, type->target, other->target);
        return;
    }
    if (type->kind != IMAGE_TYPE_STRUCT && type->kind != IMAGE_TYPE_UNION &&
        type->kind != IMAGE_TYPE_INCOMPLETE)
        return;
    /* The last parts must agree: `Traits<T>::type` is no better a name for what it stands for. */
    size_t length = strcspn(type->name, "<"), depth = 0;
    const char *last = other->name;
    for (const char *at = other->name; *at; at++) {
        depth += *at == '<';
        depth -= *at == '>';
        if (*at == ':' && !depth)
            last = at + 1;
    }
    if (length && strcspn(last, "<") == length && memcmp(last, type->name, length) == 0)
        type->name = other->name;
}

static bool sizes_agree(const image_params *declared, const image_params *real)
{
    for (size_t i = 0; i < real->count; i++)
        if (declared->items[i].size && declared->items[i].size != real->items[i].size)
            return false;
    return true;
}

static int name_kernel(struct image *image, struct image_kernel *kernel)
{
    struct image_name parts;
    image_params declared = {0};
    if (image_split_name(image, kernel->entry, &parts) < 0)
        return -1;
    kernel->name = parts.name;
    kernel->demangled = parts.whole;
    if (!parts.params)
        return 0;
    if (image_read_params(image, parts.params, strlen(parts.params), true, &declared) < 0)
        return image->arena.out_of_memory ? -1 : 0;
    if (declared.count != kernel->params.count || !sizes_agree(&declared, &kernel->params))
        return 0;
    for (size_t i = 0; i < declared.count; i++) {
        if (kernel->origin == IMAGE_FROM_DWARF)
            qualify(image, kernel->params.items[i].type, declared.items[i].type);
        else
            kernel->params.items[i].type = declared.items[i].type;
    }
    if (kernel->origin != IMAGE_FROM_DWARF)
        kernel->origin = IMAGE_FROM_MANGLED_NAME;
    return 0;
}

static int add_names(struct image *image)
{
    for (size_t i = 0; i < image->kernels.count; i++)
        if (name_kernel(image, &image->kernels.items[i]) < 0)
            return -1;
    for (size_t i = 0; i < image->variables.count; i++) {
        struct image_variable *variable = &image->variables.items[i];
        variable->name = image_source_name(image, variable->entry);
        if (!variable->name)
            return -1;
        variable->is_internal = image_is_compiler_made(variable);
    }
    for (size_t i = 0; i < image->functions.count; i++) {
        struct image_function *function = &image->functions.items[i];
        function->name = image_source_name(image, function->entry);
        if (!function->name)
            return -1;
    }
    return 0;
}

static int read_code(struct image *image, struct image_bytes bytes)
{
    Arena *arena = &image->arena;
    struct dwarf_sections dwarf = {0};
    if ((image->kind == IMAGE_PTX ? image_read_ptx : image_read_cubin)(image, bytes, &dwarf) < 0)
        return -1;
    image->is_readable = true;
    image->has_dwarf = dwarf.bytes[DWARF_INFO].size != 0;
    /* The code runs without its debug information, so bad DWARF only costs the types. */
    if (image->has_dwarf && image_read_dwarf(image, &dwarf) < 0) {
        image->dwarf_error = arena_format(arena, "cannot read the DWARF: %s", arena->error);
        if (arena->out_of_memory || !image->dwarf_error)
            return -1;
    }
    return add_names(image) < 0 ? -1 : image_finish_types(image);
}

static int nothing_runs(struct image *image, struct image_target target)
{
    char held[200] = "nothing";
    size_t length = 0;
    for (size_t i = 0; i < image->entries.count && length < sizeof held; i++) {
        const struct image_entry *entry = &image->entries.items[i];
        const char *prefix = entry->kind == IMAGE_CUBIN ? "sm"
                             : entry->kind == IMAGE_PTX ? "compute"
                                                        : "lto";
        length += (size_t)snprintf(held + length, sizeof held - length, "%s%s_%u%.1s",
                                   i ? ", " : "", prefix, entry->arch.number, &entry->arch.suffix);
    }
    if (!target.arch)
        return arena_fail(&image->arena, "the fatbin has no %s: it holds %s",
                          target.runs_machine_code ? "cubin or PTX" : "PTX", held);
    return arena_fail(&image->arena,
                      "the fatbin has no %s for sm_%u: it holds %s; rebuild it with -arch=sm_%u",
                      target.runs_machine_code ? "code" : "PTX", target.arch, held, target.arch);
}

static int describe_fatbin(struct image *image, struct image_bytes bytes,
                           struct image_target target)
{
    if (image_read_fatbins(image, bytes) < 0)
        return -1;
    image->chosen = image_choose(image, target, 0);
    if (!image->chosen)
        return nothing_runs(image, target);
    image->kind = image->chosen->kind;
    if (image_can_extract(image->chosen) &&
        (image_extract(image, image->chosen, &bytes) < 0 || read_code(image, bytes) < 0))
        return -1;
    image->arch = image->chosen->arch;
    return 0;
}

static int admit(struct image *image, struct image_bytes bytes)
{
    if (bytes.size > IMAGE_MAX_BYTES)
        return arena_fail(&image->arena, "the image has %zu bytes, and the limit is 2 GiB",
                          bytes.size);
    arena_budget_for(&image->arena, bytes.size);
    image->kind = image_recognise(bytes);
    return 0;
}

int image_describe(struct image *image, struct image_bytes bytes, struct image_target target)
{
    if (admit(image, bytes) < 0)
        return -1;
    switch (image->kind) {
    case IMAGE_PTX:
    case IMAGE_CUBIN:
        return read_code(image, bytes);
    case IMAGE_FATBIN:
        return describe_fatbin(image, bytes, target);
    case IMAGE_UNKNOWN:
        return arena_fail(&image->arena, "expected PTX, a cubin or a fatbin, but %s",
                          bytes.size ? "it starts like none of them" : "it is empty");
    default:
        return arena_fail(&image->arena,
                          "expected PTX, a cubin or a fatbin, but this is %s: link it first",
                          image->kind == IMAGE_OBJECT    ? "a host object file"
                          : image->kind == IMAGE_ARCHIVE ? "a static library"
                                                         : "LTO-IR");
    }
}

int image_outline(struct image *image, struct image_bytes bytes)
{
    return admit(image, bytes) < 0 ? -1 : image_outline_ptx(image, bytes);
}

int image_list_entries(struct image *image, struct image_bytes bytes)
{
    if (admit(image, bytes) < 0)
        return -1;
    switch (image->kind) {
    case IMAGE_FATBIN:
        return image_read_fatbins(image, bytes);
    case IMAGE_OBJECT:
        return image_read_object(image, bytes);
    case IMAGE_ARCHIVE:
        return image_read_archive(image, bytes);
    default:
        return arena_fail(&image->arena, "expected a fatbin, an object file or a static library");
    }
}
