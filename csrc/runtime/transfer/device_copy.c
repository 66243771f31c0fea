#include "runtime/transfer/device_copy.h"

#include <string.h>

#include "base/embed.h"
#include "runtime/kernels/view_parameter.h"
#include "runtime/transfer/copy_shape.h"
#include "runtime/transfer/tiling.h"

_Static_assert(sizeof(ViewParameter) <= sizeof((DeviceCopyPlan *)0)->parameter, "it must fit");
_Static_assert(sizeof(TileParameter) <= sizeof((DeviceCopyPlan *)0)->parameter, "it must fit");

EMBED_TEXT(view_copy_ptx, "runtime/kernels/copy.ptx");
EMBED_TEXT(view_fill_ptx, "runtime/kernels/fill.ptx");
EMBED_TEXT(view_transpose_ptx, "runtime/kernels/transpose.ptx");

typedef enum { FAMILY_COPY, FAMILY_FILL, FAMILY_TRANSPOSE } Family;

enum {
    WORD_SIZES = 5,
    WIDEST_WORD = 16,
    MAX_GRID_WIDTH = 1 << 30,
};

#define KERNEL_NAMES(family)                                                                       \
    "cuda_ext_" family "_1", "cuda_ext_" family "_2", "cuda_ext_" family "_4",                     \
        "cuda_ext_" family "_8", "cuda_ext_" family "_16"

const char *device_copy_kernel_name(int kernel)
{
    static const char *const names[] = {KERNEL_NAMES("copy"), KERNEL_NAMES("fill"),
                                        KERNEL_NAMES("transpose")};
    return names[kernel];
}

const char *device_copy_ptx(int kernel)
{
    static const char *const modules[] = {view_copy_ptx, view_fill_ptx, view_transpose_ptx};
    return modules[kernel / WORD_SIZES];
}

/* The widest word that every access can be aligned to. */
static size_t widest_word(const CopyShape *shape)
{
    size_t bits = WIDEST_WORD | shape->cell | shape->target | shape->source;
    for (int i = 0; i < shape->ndim; i++)
        bits |= (size_t)shape->axes[i].target | (size_t)shape->axes[i].source;
    return bits & -bits;
}

static void prepend_axis(CopyShape *shape, CopyAxis axis)
{
    memmove(&shape->axes[1], &shape->axes[0], (size_t)shape->ndim * sizeof axis);
    shape->axes[0] = axis;
    shape->ndim++;
}

static void split_cells(CopyShape *shape, size_t word)
{
    if (shape->cell > word)
        prepend_axis(shape,
                     (CopyAxis){(ptrdiff_t)(shape->cell / word), (ptrdiff_t)word, (ptrdiff_t)word});
    shape->cell = word;
}

/* Division by multiplication (Granlund and Montgomery, 1994), exact for indices below 2^63. */
static void describe_axes(ViewIndex *index, ViewAxis *axes, const CopyShape *shape)
{
    index->target = shape->target;
    index->source = shape->source;
    index->ndim = (uint32_t)(shape->ndim < VIEW_MAX_AXES ? shape->ndim : VIEW_MAX_AXES);
    index->count = 1;
    uint64_t target_span = 0, source_span = 0;
    for (uint32_t i = 0; i < index->ndim; i++) {
        const CopyAxis *axis = &shape->axes[i];
        uint64_t extent = (uint64_t)axis->extent;
        unsigned shift = log2_up(extent);
        __uint128_t excess = (UINT64_C(1) << shift) - extent;
        index->shifts[i] = (uint8_t)shift;
        axes[i] =
            (ViewAxis){(uint64_t)((excess << 64) / extent) + 1,
                       (uint64_t)axis->target - target_span, (uint64_t)axis->source - source_span};
        target_span = extent * (uint64_t)axis->target;
        source_span = extent * (uint64_t)axis->source;
        index->count *= extent;
    }
}

static void shape_launch(DeviceCopyPlan *plan, Family family, size_t word, uint64_t blocks,
                         unsigned threads)
{
    plan->kernel = (int)family * WORD_SIZES + (int)log2_up(word);
    plan->grid[1] = (unsigned)divide_up(blocks, MAX_GRID_WIDTH);
    plan->grid[0] = (unsigned)divide_up(blocks, plan->grid[1]);
    plan->block[0] = threads;
    plan->grid[2] = plan->block[1] = plan->block[2] = 1;
}

/* The outermost axis from `first` on that is long enough to cut evenly; else the longest. */
static int choose_cut(const CopyShape *shape, int first, ptrdiff_t words)
{
    int longest = shape->ndim - 1;
    for (int i = shape->ndim - 1; i >= first; i--) {
        if (shape->axes[i].extent >= 4 * words || shape->axes[i].extent % words == 0)
            return i;
        if (shape->axes[i].extent > shape->axes[longest].extent)
            longest = i;
    }
    return longest;
}

/* Neighbouring threads take neighbouring words of the target. Each finds its place once, and moves
 * several words, evenly spaced along one axis from `first_cut` on. */
static void plan_words(DeviceCopyPlan *plan, ViewParameter *parameter, CopyShape *shape,
                       Family family, int first_cut)
{
    if (shape->ndim <= first_cut)
        shape->axes[shape->ndim++] = (CopyAxis){.extent = 1};
    ptrdiff_t words = (ptrdiff_t)VIEW_WORDS(shape->cell);
    int cut = choose_cut(shape, first_cut, words);
    CopyAxis *axis = &shape->axes[cut];
    uint64_t parts = divide_up((uint64_t)axis->extent, (uint64_t)words);
    /* Every word of a warp then lies as well within its cache line as the first. */
    const uint64_t line = 128;
    if (parts > 8 * line)
        parts = divide_up(parts, line) * line;
    parameter->index.cut_axis = (uint32_t)cut;
    parameter->index.cuts[0] = (ViewCut){(uint64_t)axis->extent, parts};
    parameter->target_leap = parts * (uint64_t)axis->target;
    parameter->source_leap = parts * (uint64_t)axis->source;
    axis->extent = (ptrdiff_t)parts;
    describe_axes(&parameter->index, parameter->axes, shape);
    shape_launch(plan, family, shape->cell, divide_up(parameter->index.count, VIEW_BLOCK_THREADS),
                 VIEW_BLOCK_THREADS);
    memcpy(plan->parameter, parameter, sizeof *parameter);
}

static void plan_tiles(DeviceCopyPlan *plan, const CopyShape *shape)
{
    TileParameter parameter = {0};
    CopyShape counts;
    cut_into_tiles(&parameter, &counts, shape);
    describe_axes(&parameter.index, parameter.axes, &counts);
    uint32_t readers = parameter.reading.threads, writers = parameter.writing.threads;
    shape_launch(plan, FAMILY_TRANSPOSE, shape->cell, parameter.index.count,
                 readers > writers ? readers : writers);
    memcpy(plan->parameter, &parameter, sizeof parameter);
}

void device_copy_plan(DeviceCopyPlan *plan, const Layout *target, const Layout *source)
{
    CopyShape shape;
    copy_shape_init(&shape, target, source);
    split_cells(&shape, widest_word(&shape));
    if (needs_tiles(&shape))
        plan_tiles(plan, &shape);
    else
        plan_words(plan, &(ViewParameter){0}, &shape, FAMILY_COPY, 0);
}

/* The length of the shortest pattern that makes up `item` when repeated. */
static size_t shortest_period(const unsigned char *item, size_t itemsize)
{
    size_t period = 1;
    while (itemsize % period != 0 || memcmp(item, item + period, itemsize - period) != 0)
        period++;
    return period;
}

void device_fill_plan(DeviceCopyPlan *plan, const Layout *target, const void *item)
{
    ViewParameter parameter = {0};
    size_t period = shortest_period(item, target->itemsize);
    for (size_t i = 0; i < sizeof parameter.item; i++)
        ((unsigned char *)parameter.item)[i] = ((const unsigned char *)item)[i % period];

    /* As a copy onto itself, the cells are the target's runs of bytes. */
    CopyShape shape;
    copy_shape_init(&shape, target, target);
    size_t word = widest_word(&shape);
    while (word % period != 0 && period % word != 0)
        word /= 2;
    size_t unit = word > period ? word : period;
    shape.source = 0;
    for (int i = 0; i < shape.ndim; i++)
        shape.axes[i].source = 0;
    if (shape.cell > unit)
        prepend_axis(&shape, (CopyAxis){(ptrdiff_t)(shape.cell / unit), (ptrdiff_t)unit, 0});
    shape.cell = unit;
    split_cells(&shape, word);
    /* A thread writes one word of the pattern only. */
    plan_words(plan, &parameter, &shape, FAMILY_FILL, unit > word ? 1 : 0);
}
