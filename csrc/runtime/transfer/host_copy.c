/* A range of packed bytes is cut into boxes, a box into planes and a plane into tiles that fit in
 * the cache. The innermost loop is compiled once for each common size of cell. */
#include "runtime/transfer/host_copy.h"

#include <string.h>

#define SPECIALISED static inline __attribute__((always_inline))

enum {
    CACHE_LINE = 64,
    SHORT_AXIS = 8,   /* too short to be the innermost loop */
    TILE_ACROSS = 8,  /* cells in as many cache lines, which may all compete for one set */
    TILE_ALONG = 256, /* cells that share cache lines */
    LONG_RUN = 2048,  /* bytes worth writing past the cache */
    SCRATCH_BYTES = 16 << 10,
};

typedef struct {
    char *target;
    const char *source;
    CopyAxis inner, outer;
} Plane;

/* Reverses each unit of `swap` bytes in a word. */
SPECIALISED uint64_t swap_word(uint64_t word, size_t swap)
{
    const uint64_t even_bytes = 0x00ff00ff00ff00ff;
    if (swap == 2)
        return (word & even_bytes) << 8 | (word >> 8 & even_bytes);
    word = __builtin_bswap64(word);
    return swap == 4 ? word << 32 | word >> 32 : word;
}

SPECIALISED void swap_run(char *target, const char *source, size_t nbytes, size_t swap)
{
    size_t done = 0;
    if (swap == 2 || swap == 4 || swap == 8) {
        uint64_t word = 0;
        for (; done + sizeof word <= nbytes; done += sizeof word) {
            memcpy(&word, source + done, sizeof word);
            word = swap_word(word, swap);
            memcpy(target + done, &word, sizeof word);
        }
        if (done < nbytes) {
            memcpy(&word, source + done, nbytes - done);
            word = swap_word(word, swap);
            memcpy(target + done, &word, nbytes - done);
        }
        return;
    }
    for (; done < nbytes; done += swap) {
        for (size_t i = 0; i < swap; i++)
            target[done + i] = source[done + swap - 1 - i];
    }
}

SPECIALISED void copy_run(char *target, const char *source, size_t nbytes, size_t swap)
{
    if (swap == 0)
        memcpy(target, source, nbytes);
    else if (swap == 2)
        swap_run(target, source, nbytes, 2);
    else if (swap == 4)
        swap_run(target, source, nbytes, 4);
    else if (swap == 8)
        swap_run(target, source, nbytes, 8);
    else
        swap_run(target, source, nbytes, swap);
}

SPECIALISED void copy_cells(Plane tile, size_t cell, size_t swap)
{
    for (ptrdiff_t row = 0; row < tile.outer.extent; row++) {
        char *target = tile.target + row * tile.outer.target;
        const char *source = tile.source + row * tile.outer.source;
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < tile.inner.extent; i++)
            copy_run(target + i * tile.inner.target, source + i * tile.inner.source, cell, swap);
    }
}

static void copy_tile(const Plane *tile, size_t cell, size_t swap)
{
    if (swap == 0 && cell == 1)
        copy_cells(*tile, 1, 0);
    else if (swap == 0 && cell == 2)
        copy_cells(*tile, 2, 0);
    else if (swap == 0 && cell == 3)
        copy_cells(*tile, 3, 0);
    else if (swap == 0 && cell == 4)
        copy_cells(*tile, 4, 0);
    else if (swap == 0 && cell == 8)
        copy_cells(*tile, 8, 0);
    else if (swap == 0 && cell == 12)
        copy_cells(*tile, 12, 0);
    else if (swap == 0 && cell == 16)
        copy_cells(*tile, 16, 0);
    else if (swap == 0)
        copy_cells(*tile, cell, 0);
    else if (swap == 2 && cell == 2)
        copy_cells(*tile, 2, 2);
    else if (swap == 4 && cell == 4)
        copy_cells(*tile, 4, 4);
    else if (swap == 8 && cell == 8)
        copy_cells(*tile, 8, 8);
    else
        copy_cells(*tile, cell, swap);
}

static ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b)
{
    return a < b ? a : b;
}

static void copy_tiles(const Plane *plane, ptrdiff_t width, ptrdiff_t height, size_t cell,
                       size_t swap)
{
    Plane tile = *plane;
    for (ptrdiff_t y = 0; y < plane->outer.extent; y += height) {
        tile.outer.extent = smaller(height, plane->outer.extent - y);
        for (ptrdiff_t x = 0; x < plane->inner.extent; x += width) {
            tile.inner.extent = smaller(width, plane->inner.extent - x);
            tile.target = plane->target + y * plane->outer.target + x * plane->inner.target;
            tile.source = plane->source + y * plane->outer.source + x * plane->inner.source;
            copy_tile(&tile, cell, swap);
        }
    }
}

static Plane turned(Plane plane)
{
    return (Plane){plane.target, plane.source, plane.outer, plane.inner};
}

static bool is_dense(const CopyAxis *axis)
{
    return stride_length(axis->target) <= CACHE_LINE && stride_length(axis->source) <= CACHE_LINE;
}

static void copy_plane(Plane plane, size_t cell, size_t swap)
{
    if (plane.outer.extent > 1 &&
        stride_length(plane.outer.target) < stride_length(plane.inner.target))
        plane = turned(plane);
    if (cell >= CACHE_LINE || plane.outer.extent == 1) {
        copy_tile(&plane, cell, swap);
    } else if (plane.inner.extent < SHORT_AXIS && plane.outer.extent > plane.inner.extent &&
               is_dense(&plane.outer)) {
        plane = turned(plane);
        copy_tiles(&plane, TILE_ALONG, SHORT_AXIS, cell, swap);
    } else if (stride_length(plane.outer.source) < stride_length(plane.inner.source)) {
        copy_tiles(&plane, is_dense(&plane.inner) ? TILE_ALONG : TILE_ACROSS, TILE_ALONG, cell,
                   swap);
    } else {
        copy_tile(&plane, cell, swap);
    }
}

static bool has_uncached_runs(const HostArray *array, CacheUse use)
{
    return use && array->swap == 0 && array->shape.cell >= LONG_RUN;
}

/* Copies the first `ndim` axes of the array, with `count` steps along the last of them. */
static void copy_box(const HostArray *array, int ndim, ptrdiff_t count, char *packed, char *host,
                     bool gathers)
{
    CopyAxis axes[LAYOUT_MAX_DIMS];
    ptrdiff_t index[LAYOUT_MAX_DIMS];
    for (int i = 0; i < ndim; i++) {
        CopyAxis axis = array->shape.axes[i];
        axis.extent = i == ndim - 1 ? count : axis.extent;
        axes[i] = gathers ? axis : (CopyAxis){axis.extent, axis.source, axis.target};
        index[i] = 0;
    }
    /* A plane spans the densest axis of each side. */
    int densest = copy_shape_source_axis(&array->shape);
    if (densest > 1 && densest < ndim && axes[densest].extent > 1) {
        CopyAxis second = axes[1];
        axes[1] = axes[densest];
        axes[densest] = second;
    }
    Plane plane = {.target = gathers ? packed : host,
                   .source = gathers ? host : packed,
                   .inner = axes[0],
                   .outer = ndim > 1 ? axes[1] : (CopyAxis){.extent = 1}};
    for (;;) {
        copy_plane(plane, array->shape.cell, array->swap);
        int i = 2;
        for (; i < ndim && index[i] == axes[i].extent - 1; i++) {
            plane.target -= index[i] * axes[i].target;
            plane.source -= index[i] * axes[i].source;
            index[i] = 0;
        }
        if (i >= ndim)
            return;
        index[i]++;
        plane.target += axes[i].target;
        plane.source += axes[i].source;
    }
}

/* Copies the largest box that starts at packed byte `begin`, and returns its size. */
static size_t copy_next_box(const HostArray *array, char *packed, size_t begin, size_t limit,
                            bool gathers, CacheUse use)
{
    const CopyShape *shape = &array->shape;
    char *host = (char *)shape->source;
    size_t rest = begin;
    int ndim = 0;
    ptrdiff_t count = 0;
    for (int i = shape->ndim - 1; i >= 0; i--) {
        const CopyAxis *axis = &shape->axes[i];
        ptrdiff_t index = (ptrdiff_t)rest / axis->target;
        rest -= (size_t)(index * axis->target);
        host += index * axis->source;
        if (rest == 0 && limit >= (size_t)axis->target && !has_uncached_runs(array, use)) {
            ndim = i + 1;
            count = smaller(axis->extent - index, (ptrdiff_t)limit / axis->target);
            break;
        }
    }
    if (ndim > 0) {
        copy_box(array, ndim, count, packed, host, gathers);
        return (size_t)(count * shape->axes[ndim - 1].target);
    }
    size_t nbytes = shape->cell - rest < limit ? shape->cell - rest : limit;
    host += rest;
    if (has_uncached_runs(array, use))
        uncached_copy(gathers ? packed : host, gathers ? host : packed, nbytes, use);
    else
        copy_run(gathers ? packed : host, gathers ? host : packed, nbytes, array->swap);
    return nbytes;
}

static void copy_part(const HostArray *array, char *part, size_t begin, size_t end, bool gathers,
                      CacheUse use)
{
    for (size_t at = begin; at < end;)
        at += copy_next_box(array, part + (at - begin), at, end - at, gathers, use);
}

void host_array_init(HostArray *array, const Layout *layout, size_t swap)
{
    ptrdiff_t strides[LAYOUT_MAX_DIMS];
    size_t nbytes = layout->itemsize;
    for (int i = layout->ndim - 1; i >= 0; i--) {
        strides[i] = (ptrdiff_t)nbytes;
        nbytes *= (size_t)layout->shape[i];
    }
    array->nbytes = nbytes;
    array->swap = swap > 1 ? swap : 0;
    Layout packed = {0, layout->itemsize, nbytes ? layout->ndim : 0, layout->shape, strides};
    copy_shape_init(&array->shape, &packed, layout);
}

bool host_array_is_plain(const HostArray *array)
{
    return array->shape.ndim == 0 && array->swap == 0;
}

size_t host_array_grain(const HostArray *array)
{
    if (array->shape.ndim == 0)
        return 1;
    const CopyAxis *axis = &array->shape.axes[copy_shape_source_axis(&array->shape)];
    ptrdiff_t stride = stride_length(axis->source);
    if (stride == 0 || stride >= CACHE_LINE)
        return 1;
    /* Two lines, since a part seldom starts where a line does. */
    return (size_t)(smaller(axis->extent, 2 * (ptrdiff_t)CACHE_LINE / stride) * axis->target);
}

/* Short cells cannot be written past the cache one by one. */
static void gather_through_scratch(char *part, const HostArray *source, size_t begin, size_t end,
                                   CacheUse use)
{
    _Alignas(CACHE_LINE) char scratch[SCRATCH_BYTES];
    size_t limit = sizeof scratch - (source->swap ? sizeof scratch % source->swap : 0);
    for (size_t at = begin, nbytes; at < end; at += nbytes) {
        nbytes = end - at < limit ? end - at : limit;
        copy_part(source, scratch, at, at + nbytes, true, CACHE_AS_USUAL);
        uncached_copy(part + (at - begin), scratch, nbytes, use);
    }
}

void host_gather_part(void *part, const HostArray *source, size_t begin, size_t end, CacheUse use)
{
    if (use && !has_uncached_runs(source, use) && host_array_grain(source) <= SCRATCH_BYTES)
        gather_through_scratch(part, source, begin, end, use);
    else
        copy_part(source, part, begin, end, true, use);
    if (use)
        uncached_copy_finish();
}

void host_scatter_part(const HostArray *target, const void *part, size_t begin, size_t end,
                       CacheUse use)
{
    copy_part(target, (char *)part, begin, end, false, use);
    if (use & CACHE_DEMOTE_SOURCE && !has_uncached_runs(target, use))
        cache_demote(part, end - begin);
    if (use)
        uncached_copy_finish();
}

/* The usual symbol write, where planning the copy would take longer than making it. */
static bool is_one_run(const Layout *layout, size_t swap)
{
    return !swap && layout->ndim == 1 && layout->shape[0] > 0 &&
           layout->strides[0] == (ptrdiff_t)layout->itemsize;
}

void host_gather(void *packed, const Layout *source, size_t swap)
{
    if (is_one_run(source, swap)) {
        memcpy(packed, (const void *)source->address, (size_t)source->shape[0] * source->itemsize);
        return;
    }
    HostArray array;
    host_array_init(&array, source, swap);
    host_gather_part(packed, &array, 0, array.nbytes, CACHE_AS_USUAL);
}

void host_scatter(const Layout *target, const void *packed, size_t swap)
{
    if (is_one_run(target, swap)) {
        memcpy((void *)target->address, packed, (size_t)target->shape[0] * target->itemsize);
        return;
    }
    HostArray array;
    host_array_init(&array, target, swap);
    host_scatter_part(&array, packed, 0, array.nbytes, CACHE_AS_USUAL);
}
