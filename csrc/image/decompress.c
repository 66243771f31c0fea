/* Unpacks a fatbin's entries with the system's libzstd and liblz4, which are opened on need. */
#include <limits.h>

#include "image/bytes.h"
#include "os/library.h"
#include "os/lock.h"

enum { MAX_DECOMPRESSED_BYTES = 1 << 30, LZ4_BEST_RATIO = 255 };
#define ZSTD_SIZE_UNKNOWN ULLONG_MAX

static size_t (*zstd_decompress)(void *, size_t, const void *, size_t);
static unsigned long long (*zstd_content_size)(const void *, size_t);
static int (*lz4_decompress)(const char *, char *, int, int);

static void open_zstd(void)
{
    Library *library = library_open("libzstd.so.1");
    if (!library)
        return;
    *(void **)&zstd_decompress = library_symbol(library, "ZSTD_decompress");
    *(void **)&zstd_content_size = library_symbol(library, "ZSTD_getFrameContentSize");
}

static void open_lz4(void)
{
    Library *library = library_open("liblz4.so.1");
    if (library)
        *(void **)&lz4_decompress = library_symbol(library, "LZ4_decompress_safe");
}

bool image_can_extract(const struct image_entry *entry)
{
    static Once zstd_once = ONCE_INIT, lz4_once = ONCE_INIT;
    if (entry->compression == IMAGE_ZSTD) {
        run_once(&zstd_once, open_zstd);
        return zstd_decompress && zstd_content_size;
    }
    if (entry->compression == IMAGE_LZ4) {
        run_once(&lz4_once, open_lz4);
        return lz4_decompress != NULL;
    }
    return true;
}

static bool size_is_plausible(const struct image_entry *entry)
{
    if (entry->compression == IMAGE_LZ4)
        return entry->stored.size <= INT_MAX &&
               entry->stream_size / LZ4_BEST_RATIO <= entry->stored.size;
    unsigned long long size = zstd_content_size(entry->stored.data, entry->stored.size);
    return size == entry->stream_size || size == ZSTD_SIZE_UNKNOWN;
}

static bool decompress_into(const struct image_entry *entry, uint8_t *data)
{
    if (entry->compression == IMAGE_LZ4)
        return lz4_decompress((const char *)entry->stored.data, (char *)data,
                              (int)entry->stored.size,
                              (int)entry->stream_size) == (int)entry->stream_size;
    return zstd_decompress(data, entry->stream_size, entry->stored.data, entry->stored.size) ==
           entry->stream_size;
}

static int decompress(struct image *image, const struct image_entry *entry,
                      struct image_bytes *result)
{
    if (!image_can_extract(entry))
        return arena_fail(&image->arena, "the fatbin is compressed, and %s is not installed",
                          entry->compression == IMAGE_LZ4 ? "liblz4" : "libzstd");
    if (entry->kind != IMAGE_PTX && entry->kind != IMAGE_CUBIN)
        return arena_fail(&image->arena, "only PTX and cubins can be taken out of a compressed "
                                         "fatbin: give the whole fatbin to the linker");
    if (entry->stream_size > MAX_DECOMPRESSED_BYTES)
        return arena_fail(&image->arena, "an entry of the fatbin expands to more than 1 GiB");
    if (size_is_plausible(entry)) {
        arena_budget_for(&image->arena, entry->stream_size);
        uint8_t *data = arena_allocate(&image->arena, entry->stream_size + 1, 1);
        if (!data)
            return -1;
        *result = (struct image_bytes){data + entry->offset, entry->size};
        if (decompress_into(entry, data)) {
            data[entry->offset + entry->size] = 0;
            return 0;
        }
    }
    return arena_fail(&image->arena, "the fatbin is damaged: an entry does not decompress");
}

int image_extract(struct image *image, const struct image_entry *entry, struct image_bytes *result)
{
    *result = entry->stored;
    if (entry->compression != IMAGE_UNCOMPRESSED && decompress(image, entry, result) < 0)
        return -1;
    if (entry->kind == IMAGE_PTX)
        result->size = strnlen((const char *)result->data, result->size);
    return 0;
}
