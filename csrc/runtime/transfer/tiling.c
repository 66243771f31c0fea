/* A tile is a box over any number of axes. It spans the densest axes of each side, so that it is
 * made of long runs of neighbouring words on both, however short the axes are. */
#include "runtime/transfer/tiling.h"

enum {
    WARP = 32,
    SECTOR = 32,           /* the bytes that a GPU reads or writes at the least */
    LINE = 128,            /* the bytes of a cache line, and of all the banks of shared memory */
    SMALLEST_COPY = 1024,  /* words; a smaller one would leave most of a tile empty */
    CACHED_COPY = 8 << 20, /* bytes; up to here, a quick start counts for more than long runs */
    FEW_TILES = 16,        /* far fewer than a GPU moves at once */
};

typedef struct {
    uintptr_t address;
    ptrdiff_t strides[TILE_MAX_AXES];
    int order[TILE_MAX_AXES];        /* the axes, densest first */
    uint32_t pack;                   /* the words that a thread moves at once */
    uint32_t threads[TILE_MAX_AXES]; /* side by side along each axis; steps cover the rest */
} Side;

typedef struct {
    const CopyShape *shape;
    Side target, source;
    uint32_t sizes[TILE_MAX_AXES];
    uint32_t pitches[TILE_MAX_AXES]; /* the strides in shared memory */
} Tile;

static size_t count_words(const CopyShape *shape)
{
    size_t words = 1;
    for (int i = 0; i < shape->ndim; i++)
        words *= (size_t)shape->axes[i].extent;
    return words;
}

static bool stays_in_cache(const CopyShape *shape)
{
    return count_words(shape) * shape->cell <= CACHED_COPY;
}

bool needs_tiles(const CopyShape *shape)
{
    if (shape->ndim > TILE_MAX_AXES || count_words(shape) < SMALLEST_COPY)
        return false;
    /* The cache makes up for disorder among whole sectors, and within a few lines. */
    bool cached = stays_in_cache(shape);
    ptrdiff_t dense = cached ? SECTOR : LINE, harmless = cached ? 2 * LINE : 0, longest = 0;
    for (int i = 0; i < shape->ndim; i++) {
        ptrdiff_t length = stride_length(shape->axes[i].source);
        if (length != 0 && length < dense && length < longest)
            return true;
        if (length > longest && length * shape->axes[i].extent > harmless)
            longest = length;
    }
    return false;
}

/* A stride of 0 wraps round, which puts repeats last. */
static size_t rank_of(const Side *side, int axis)
{
    return (size_t)stride_length(side->strides[axis]) - 1;
}

static void order_sides(Tile *tile)
{
    const CopyShape *shape = tile->shape;
    Side *target = &tile->target, *source = &tile->source;
    target->address = shape->target;
    source->address = shape->source;
    for (int i = 0; i < shape->ndim; i++) {
        target->strides[i] = shape->axes[i].target;
        source->strides[i] = shape->axes[i].source;
        target->order[i] = i;
        int place = i;
        for (; place > 0 && rank_of(source, source->order[place - 1]) > rank_of(source, i); place--)
            source->order[place] = source->order[place - 1];
        source->order[place] = i;
    }
}

typedef struct {
    uint32_t length;
    int end; /* the side's first axis that the tile does not span; -1 if it spans all */
} Run;

static Run find_run(const Tile *tile, const Side *side)
{
    uint32_t length = 1;
    for (int i = 0; i < tile->shape->ndim; i++) {
        int axis = side->order[i];
        length *= tile->sizes[axis];
        if (tile->sizes[axis] < tile->shape->axes[axis].extent)
            return (Run){length, axis};
    }
    return (Run){length, -1};
}

/* The axis on which the shorter run ends. A sector that is written in part is slow, so runs that
 * begin within one are made much longer. */
static int axis_to_grow(const Tile *tile)
{
    Run written = find_run(tile, &tile->target), read = find_run(tile, &tile->source);
    size_t bits = tile->target.address;
    for (int i = written.end + 1; i < tile->shape->ndim; i++)
        bits |= (size_t)tile->target.strides[i];
    bool shorter =
        bits % SECTOR == 0 ? written.length < read.length : written.length <= 8 * read.length;
    return shorter ? written.end : read.end;
}

/* Doubles one size after another, up to `limit` words in all. Returns how many there are. */
static uint32_t grow(Tile *tile, uint32_t limit)
{
    for (int i = 0; i < TILE_MAX_AXES; i++)
        tile->sizes[i] = 1;
    uint32_t words = 1;
    for (int axis; (axis = axis_to_grow(tile)) >= 0;) {
        ptrdiff_t extent = tile->shape->axes[axis].extent,
                  doubled = 2 * (ptrdiff_t)tile->sizes[axis];
        uint32_t size = (uint32_t)(doubled < extent ? doubled : extent);
        uint32_t grown = words / tile->sizes[axis] * size;
        if (grown > limit)
            break;
        tile->sizes[axis] = size;
        words = grown;
    }
    return words;
}

/* Where an axis has only a few tiles, smaller ones overlap less. */
static void even_out(Tile *tile)
{
    for (int i = 0; i < tile->shape->ndim; i++) {
        uint64_t extent = (uint64_t)tile->shape->axes[i].extent, size = tile->sizes[i];
        uint64_t grain = divide_up(size, 8);
        if (size < extent)
            tile->sizes[i] = (uint32_t)(divide_up(extent, divide_up(extent, size) * grain) * grain);
    }
}

static uint32_t choose_pack(const Tile *tile, const Side *side)
{
    size_t word = tile->shape->cell;
    int densest = side->order[0];
    size_t bits = side->address | word * tile->sizes[densest] |
                  word * (size_t)tile->shape->axes[densest].extent;
    for (int i = 1; i < tile->shape->ndim; i++)
        bits |= (size_t)side->strides[side->order[i]];
    bool packs =
        word < TILE_PACK && side->strides[densest] == (ptrdiff_t)word && bits % TILE_PACK == 0;
    return packs ? (uint32_t)TILE_PACK >> log2_up(word) : 1;
}

/* Lines the threads up along the side's densest axes. Returns whether their steps are enough. */
static bool place_threads(const Tile *tile, Side *side, uint32_t room)
{
    side->pack = choose_pack(tile, side);
    uint32_t steps = side->pack;
    for (int i = 0; i < tile->shape->ndim; i++) {
        int axis = side->order[i];
        uint32_t size = tile->sizes[axis] / (i == 0 ? side->pack : 1);
        /* A power of two keeps each step as well aligned as the first. */
        uint32_t passes =
            size <= room ? 1 : (uint32_t)divide_up(size, 1U << (log2_up(room + 1) - 1));
        side->threads[axis] = (uint32_t)divide_up(size, passes);
        room = passes == 1 ? room / size : 1;
        steps *= passes;
    }
    return steps <= TILE_STEPS(tile->shape->cell);
}

/* Gives pitches to the axes of a row, and 0 to the others. Returns the bytes of a row. */
static uint32_t lay_out_row(Tile *tile, const Side *along, const Side *across)
{
    int ndim = tile->shape->ndim, common = 0;
    while (common < ndim - 1 && along->order[common] == across->order[common])
        common++;
    uint32_t word = (uint32_t)tile->shape->cell, row = word;
    bool in_row = true;
    for (int i = 0; i < ndim; i++) {
        int axis = along->order[i];
        in_row = in_row && row < WARP * word && axis != across->order[common];
        tile->pitches[axis] = in_row ? row : 0;
        row *= in_row ? tile->sizes[axis] : 1;
    }
    return row;
}

/* Rows that are an odd number of units long begin in different units of the banks. There is a unit
 * for each row that a warp crosses, as far as the memory allows. */
static uint32_t pad_row(const Tile *tile, const Side *across, uint32_t row)
{
    uint32_t rows = 1, crossed = 1, lanes = WARP * across->pack;
    for (int i = 0; i < tile->shape->ndim; i++) {
        uint32_t size = tile->sizes[across->order[i]];
        if (tile->pitches[across->order[i]] == 0) {
            rows *= size;
            crossed *= size < lanes ? size : lanes;
        }
        lanes = (uint32_t)divide_up(lanes, size);
    }
    uint32_t word = (uint32_t)tile->shape->cell, unit = (uint32_t)LINE >> log2_up(crossed);
    for (unit = unit > word ? unit : word; unit >= word; unit /= 2) {
        uint32_t padded = ((uint32_t)divide_up(row, unit) | 1) * unit;
        if (padded * rows <= TILE_BYTES(word))
            return padded;
    }
    return row;
}

/* Rows follow the side whose densest axis is longer, and are stacked in the order of the other. */
static void lay_out_shared_memory(Tile *tile)
{
    bool by_target = tile->sizes[tile->source.order[0]] < tile->sizes[tile->target.order[0]];
    const Side *along = by_target ? &tile->target : &tile->source;
    const Side *across = by_target ? &tile->source : &tile->target;
    uint32_t pitch = pad_row(tile, across, lay_out_row(tile, along, across));
    for (int i = 0; i < tile->shape->ndim; i++) {
        int axis = across->order[i];
        if (tile->pitches[axis] == 0) {
            tile->pitches[axis] = pitch;
            pitch *= tile->sizes[axis];
        }
    }
}

/* Repeats the steps so far at each multiple of `leap` along an axis. The last stays within `end`.
 */
static void add_steps(TileWalk *walk, uint32_t leap, uint32_t end, uint64_t stride, uint32_t pitch)
{
    uint32_t count = walk->steps;
    for (uint32_t next = leap; next < end; next += leap) {
        uint32_t at = next + leap <= end ? next : end - leap;
        for (uint32_t k = 0; k < count; k++, walk->steps++) {
            walk->addresses[walk->steps] = walk->addresses[k] + at * stride;
            walk->slots[walk->steps] = walk->slots[k] + at * pitch;
        }
    }
}

static void describe_walk(TileWalk *walk, const Tile *tile, const Side *side)
{
    size_t word = tile->shape->cell;
    walk->packed = side->pack > 1;
    walk->threads = walk->steps = 1;
    add_steps(walk, 1, side->pack, word, tile->pitches[side->order[0]]);
    TileAxis span = {0};
    for (int i = 0; i < tile->shape->ndim; i++) {
        int axis = side->order[i];
        uint32_t pack = i == 0 ? side->pack : 1, threads = side->threads[axis];
        uint64_t stride = (uint64_t)side->strides[axis] * pack;
        uint32_t pitch = tile->pitches[axis] * pack;
        add_steps(walk, threads, tile->sizes[axis] / pack, stride, pitch);
        if (threads > 1) {
            walk->axes[walk->ndim++] =
                (TileAxis){stride - span.address, pitch - span.slot,
                           (uint32_t)divide_up(1U << TILE_RECIPROCAL_BITS, threads)};
            span = (TileAxis){.address = threads * stride, .slot = threads * pitch};
            walk->threads *= threads;
        }
    }
    /* The kernel finishes its last round, with steps that it has taken before. */
    for (uint32_t k = walk->steps; k % TILE_ROUND(word) != 0; k++) {
        walk->addresses[k] = walk->addresses[k - walk->steps];
        walk->slots[k] = walk->slots[k - walk->steps];
    }
}

static uint64_t tiles_along(const Tile *tile, int axis)
{
    return divide_up((uint64_t)tile->shape->axes[axis].extent, tile->sizes[axis]);
}

/* The axes where the runs end come first: only they can have an overhang, and tiles that share a
 * sector then run at about the same time. That matters more to the target. */
static void count_tiles(TileParameter *parameter, const Tile *tile, CopyShape *counts)
{
    int written = find_run(tile, &tile->target).end, read = find_run(tile, &tile->source).end;
    bool source_first = read >= 0 && tiles_along(tile, read) <= FEW_TILES &&
                        tiles_along(tile, read) < tiles_along(tile, written);
    int ends[2] = {source_first ? read : written, source_first ? written : read};
    if (ends[1] == ends[0])
        ends[1] = -1;
    counts->target = tile->shape->target;
    counts->source = tile->shape->source;
    counts->ndim = 0;
    for (int i = 0; i < 2 && ends[i] >= 0; i++) {
        CopyAxis axis = tile->shape->axes[ends[i]];
        uint32_t size = tile->sizes[ends[i]];
        uint64_t parts = tiles_along(tile, ends[i]);
        uint64_t overhang = parts * size - (uint64_t)axis.extent;
        parameter->index.cuts[i] = (ViewCut){(uint64_t)axis.extent, parts};
        parameter->writing.overhangs[i] = overhang * (uint64_t)axis.target;
        parameter->reading.overhangs[i] = overhang * (uint64_t)axis.source;
        counts->axes[counts->ndim++] =
            (CopyAxis){(ptrdiff_t)parts, axis.target * size, axis.source * size};
    }
    for (int i = 0; i < tile->shape->ndim; i++) {
        if (tile->sizes[i] == 1 && i != ends[0] && i != ends[1])
            counts->axes[counts->ndim++] = tile->shape->axes[i];
    }
}

void cut_into_tiles(TileParameter *parameter, CopyShape *counts, const CopyShape *shape)
{
    Tile tile = {.shape = shape};
    order_sides(&tile);
    uint32_t threads = stays_in_cache(shape) ? TILE_THREADS / 2 : TILE_THREADS;
    uint32_t limit = threads * (uint32_t)TILE_STEPS(shape->cell);
    do {
        limit = grow(&tile, limit) - 1;
        even_out(&tile);
    } while (!place_threads(&tile, &tile.source, threads) ||
             !place_threads(&tile, &tile.target, threads));
    lay_out_shared_memory(&tile);
    describe_walk(&parameter->reading, &tile, &tile.source);
    describe_walk(&parameter->writing, &tile, &tile.target);
    count_tiles(parameter, &tile, counts);
}
