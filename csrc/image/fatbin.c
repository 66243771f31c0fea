/* Lists the entries of fatbins, and picks one as the driver does. */
#include <inttypes.h>

#include "image/elf_file.h"
#include "image/readers.h"

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t payload_size;
};

struct entry_header {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t padded_size;
    uint32_t compressed_size, options_offset;
    uint16_t minor_version, major_version;
    uint32_t arch, name_offset, name_size;
    uint64_t flags, obfuscation_key, decompressed_size;
};
_Static_assert(sizeof(struct entry_header) == 64, "the header is read as it lies in the file");

enum { ENTRY_PTX = 1, ENTRY_CUBIN = 2, ENTRY_LTOIR = 8, ENTRY_CONCATENATED = 0x100 };
enum {
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAG_ARCH_SPECIFIC = 0x100000,
    FLAG_FAMILY_SPECIFIC = 0x200000,
};

bool image_is_fatbin(struct image_bytes bytes)
{
    return bytes_start_with(bytes, "\x50\xed\x55\xba");
}

static int damaged(struct image *image, const char *why)
{
    arena_fail(&image->arena, "the fatbin is damaged: %s", why);
    return -1;
}

/* Whichever entry the driver takes, it must find the end of it inside the fatbin. */
static int check_uncompressed(struct image *image, const struct image_entry *entry)
{
    struct elf_file elf;
    if (entry->kind == IMAGE_CUBIN)
        return image_elf_open(&elf, &image->arena, entry->stored);
    if (entry->kind == IMAGE_PTX && !memchr(entry->stored.data, 0, entry->stored.size))
        return damaged(image, "its PTX has no end");
    return 0;
}

static int add_entry(struct image *image, const struct entry_header *header,
                     struct image_entry entry)
{
    entry.arch.number = header->arch;
    entry.kind = header->kind == ENTRY_PTX     ? IMAGE_PTX
                 : header->kind == ENTRY_CUBIN ? IMAGE_CUBIN
                 : header->kind == ENTRY_LTOIR ? IMAGE_LTOIR
                                               : IMAGE_UNKNOWN;
    if (header->flags & (FLAG_ARCH_SPECIFIC | FLAG_FAMILY_SPECIFIC))
        entry.arch.suffix = header->flags & FLAG_ARCH_SPECIFIC ? 'a' : 'f';
    struct image_entry *slot = LIST_APPEND(&image->arena, image->entries);
    if (!slot)
        return -1;
    *slot = entry;
    return entry.compression == IMAGE_UNCOMPRESSED ? check_uncompressed(image, slot) : 0;
}

/* An entry's header may be followed by a name, and by the place and size of its options. Returns
 * where the last of them ends, with its NUL and padding; 0 if one lies outside `whole`. */
static size_t header_extent(const struct entry_header *header, struct image_bytes whole)
{
    if (header->name_size && !bytes_hold(whole, header->name_offset, header->name_size))
        return 0;
    size_t end = header->name_size ? (size_t)header->name_offset + header->name_size : 0;
    if (header->options_offset) {
        if (!bytes_hold(whole, header->options_offset, 8))
            return 0;
        size_t offset = little_endian(whole.data + header->options_offset, 4);
        size_t size = little_endian(whole.data + header->options_offset + 4, 4);
        if (!bytes_hold(whole, offset, size))
            return 0;
        end = offset + size > end ? offset + size : end;
    }
    return end < sizeof *header ? sizeof *header : (end | 7) + 1;
}

/* `nvcc --concat` compresses several entries as one. A count and a size follow the outer header,
 * and then the entries' own headers, in which `header_size` is an offset into the stream. */
static int add_concatenated(struct image *image, struct image_bytes outer, struct image_entry entry)
{
    size_t at = sizeof(struct entry_header);
    if (entry.compression == IMAGE_UNCOMPRESSED || !bytes_hold(outer, at, 8))
        return damaged(image, "its concatenated entries are not laid out as nvcc does");
    uint64_t count = little_endian(outer.data + at, 4);
    entry.is_concatenated = true;
    for (at += 8; count; count--) {
        struct entry_header header;
        if (!bytes_hold(outer, at, sizeof header))
            return damaged(image, "the header of a concatenated entry is cut short");
        memcpy(&header, outer.data + at, sizeof header);
        size_t extent = header_extent(&header, bytes_slice(outer, at, outer.size - at));
        entry.offset = header.header_size;
        entry.size = header.padded_size;
        if (!extent || entry.size > entry.stream_size ||
            entry.offset > entry.stream_size - entry.size)
            return damaged(image, "a concatenated entry runs past its end");
        if (add_entry(image, &header, entry) < 0)
            return -1;
        at += extent;
    }
    return 0;
}

static int read_payload(struct image *image, const struct entry_header *header,
                        struct image_bytes rest, struct image_entry *entry)
{
    if (header->header_size < sizeof *header ||
        !bytes_hold(rest, header->header_size, header->padded_size))
        return damaged(image, "an entry runs past its end");
    entry->stored = bytes_slice(rest, header->header_size, header->padded_size);
    entry->size = entry->stored.size;
    if (!(header->flags & (FLAG_LZ4 | FLAG_ZSTD)))
        return 0;
    if (header->compressed_size > entry->stored.size)
        return damaged(image, "compressed data runs past the end of its entry");
    entry->compression = header->flags & FLAG_ZSTD ? IMAGE_ZSTD : IMAGE_LZ4;
    entry->stored.size = header->compressed_size;
    entry->size = entry->stream_size = header->decompressed_size;
    return 0;
}

static int read_entries(struct image *image, struct image_bytes fatbin, size_t at)
{
    size_t count = image->entries.count;
    size_t unit = count ? image->entries.items[count - 1].unit + 1 : 0;
    while (at < fatbin.size) {
        struct image_bytes rest = bytes_slice(fatbin, at, fatbin.size - at);
        struct image_entry entry = {.unit = unit, .fatbin = fatbin};
        struct entry_header header;
        if (rest.size < sizeof header)
            return damaged(image, "an entry's header is cut short");
        memcpy(&header, rest.data, sizeof header);
        if (read_payload(image, &header, rest, &entry) < 0)
            return -1;
        struct image_bytes whole = bytes_slice(rest, 0, header.header_size);
        bool concatenated = header.kind == ENTRY_CONCATENATED;
        if (!concatenated && !header_extent(&header, whole))
            return damaged(image, "an entry's name or options lie outside its header");
        if ((concatenated ? add_concatenated(image, whole, entry)
                          : add_entry(image, &header, entry)) < 0)
            return -1;
        at += header.header_size + header.padded_size;
    }
    return 0;
}

int image_read_fatbins(struct image *image, struct image_bytes bytes)
{
    struct image_bytes rest = bytes;
    while (image_is_fatbin(rest)) {
        struct fatbin_header header;
        if (rest.size < sizeof header)
            return arena_fail(&image->arena, "the fatbin is truncated: it has only %zu bytes",
                              rest.size);
        memcpy(&header, rest.data, sizeof header);
        if (header.version != 1 || header.header_size < sizeof header)
            return damaged(image, "its header is not that of version 1");
        if (!bytes_hold(rest, header.header_size, header.payload_size))
            return arena_fail(&image->arena,
                              "the fatbin is truncated: it has %zu bytes, but its header promises "
                              "%u and then %" PRIu64 " more",
                              rest.size, header.header_size, header.payload_size);
        size_t size = header.header_size + header.payload_size;
        if (read_entries(image, bytes_slice(rest, 0, size), header.header_size) < 0)
            return -1;
        while (size < rest.size && !rest.data[size])
            size++;
        rest = bytes_slice(rest, size, rest.size - size);
    }
    return 0;
}

/* Tegra chips are numbered among the others, and are of no family. */
static bool is_tegra(unsigned arch)
{
    return arch == 53 || arch == 62 || arch == 72 || arch == 87 || arch == 88 || arch == 101;
}

bool image_is_native(struct image_arch built, unsigned device)
{
    if (built.suffix == 'a' || is_tegra(built.number))
        return built.number == device;
    return built.number <= device && built.number / 10 == device / 10;
}

static bool runs_on(const struct image_entry *entry, struct image_target target)
{
    if (entry->kind != IMAGE_PTX && !(entry->kind == IMAGE_CUBIN && target.runs_machine_code))
        return false;
    return !target.arch || image_is_native(entry->arch, target.arch) ||
           (entry->kind == IMAGE_PTX && !entry->arch.suffix && entry->arch.number <= target.arch);
}

static uint64_t preference(const struct image_entry *entry)
{
    unsigned specificity = entry->arch.suffix == 'a' ? 2 : entry->arch.suffix == 'f';
    return (uint64_t)(entry->kind == IMAGE_CUBIN) << 40 | (uint64_t)entry->arch.number << 2 |
           specificity;
}

const struct image_entry *image_choose(const struct image *image, struct image_target target,
                                       size_t unit)
{
    const struct image_entry *best = NULL;
    for (size_t i = 0; i < image->entries.count; i++) {
        const struct image_entry *entry = &image->entries.items[i];
        if (entry->unit == unit && runs_on(entry, target) &&
            (!best || preference(entry) > preference(best)))
            best = entry;
    }
    return best;
}
