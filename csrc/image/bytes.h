/* Small tests on bytes that every reader needs. */
#ifndef CUDA_EXT_IMAGE_BYTES_H
#define CUDA_EXT_IMAGE_BYTES_H

#include <string.h>

#include "image/image.h"

static inline bool bytes_hold(struct image_bytes bytes, uint64_t offset, uint64_t size)
{
    return offset <= bytes.size && size <= bytes.size - offset;
}

/* The caller has checked the range with bytes_hold. */
static inline struct image_bytes bytes_slice(struct image_bytes bytes, size_t offset, size_t size)
{
    return (struct image_bytes){bytes.data + offset, size};
}

static inline bool bytes_start_with(struct image_bytes bytes, const char *magic)
{
    return bytes.size >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
}

static inline uint64_t little_endian(const uint8_t *data, size_t size)
{
    uint64_t value = 0;
    while (size--)
        value = value << 8 | data[size];
    return value;
}

static inline void store_little_endian(uint8_t *data, size_t size, uint64_t value)
{
    for (size_t i = 0; i < size; i++, value >>= 8)
        data[i] = (uint8_t)value;
}

static inline Span bytes_as_text(struct image_bytes bytes)
{
    return (Span){(const char *)bytes.data, bytes.size};
}

#endif
