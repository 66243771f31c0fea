// Copies and fills of strided views, in words of 1 to 16 bytes. After a change, run ./rebuild.sh.
#include "view_parameter.h"

#define DEVICE static inline __attribute__((device, always_inline))

typedef uint32_t Quad __attribute__((ext_vector_type(4)));

struct Place {
    uint64_t target, source;
    uint64_t cut[2]; // the index along each cut axis
};

template <typename Word> DEVICE Word load(uint64_t address)
{
    return *(const __attribute__((address_space(1))) Word *)address;
}

template <typename Word> DEVICE void store(uint64_t address, Word word)
{
    *(__attribute__((address_space(1))) Word *)address = word;
}

DEVICE uint32_t thread_index()
{
    return __nvvm_read_ptx_sreg_tid_x();
}

DEVICE uint64_t block_index()
{
    return (uint64_t)__nvvm_read_ptx_sreg_ctaid_y() * __nvvm_read_ptx_sreg_nctaid_x() +
           __nvvm_read_ptx_sreg_ctaid_x();
}

DEVICE Place locate(const ViewIndex &p, const ViewAxis *axes, uint64_t index)
{
    Place place = {p.target, p.source, {0, 0}};
#pragma nounroll
    for (uint32_t i = 0; i < p.ndim; i++) {
        place.target += index * axes[i].target;
        place.source += index * axes[i].source;
        uint64_t quotient = (__nvvm_mulhi_ull(index, axes[i].reciprocal) + index) >> p.shifts[i];
        if (i == p.cut_axis)
            place.cut[0] = index - quotient * p.cuts[0].parts;
        if (i == 1)
            place.cut[1] = index - quotient * p.cuts[1].parts;
        index = quotient;
    }
    return place;
}

// How many words this thread has before the end of the cut axis: `parts` apart, from `first` on.
template <int WORDS> DEVICE uint32_t count_words(const ViewCut &cut, uint64_t first)
{
    if (first + (WORDS - 1) * cut.parts < cut.extent)
        return WORDS;
    uint32_t count = 0;
#pragma nounroll
    for (; first < cut.extent; first += cut.parts)
        count++;
    return count;
}

template <typename Word> DEVICE void copy(const ViewParameter &p)
{
    constexpr int WORDS = VIEW_WORDS(sizeof(Word));
    uint64_t index = block_index() * VIEW_BLOCK_THREADS + thread_index();
    if (index >= p.index.count)
        return;
    Place place = locate(p.index, p.axes, index);
    uint32_t count = count_words<WORDS>(p.index.cuts[0], place.cut[0]);
    Word words[WORDS] = {};
#pragma unroll
    for (uint32_t k = 0; k < WORDS; k++, place.source += p.source_leap) {
        if (k < count)
            words[k] = load<Word>(place.source);
    }
#pragma unroll
    for (uint32_t k = 0; k < WORDS; k++, place.target += p.target_leap) {
        if (k < count)
            store(place.target, words[k]);
    }
}

template <typename Word> DEVICE Word item_word(uint64_t low, uint64_t high, uint32_t offset)
{
    if constexpr (sizeof(Word) == 16)
        return Quad{(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32)};
    else
        return (Word)((offset < 8 ? low : high) >> (offset % 8 * 8));
}

template <typename Word> DEVICE void fill(const ViewParameter &p)
{
    uint64_t index = block_index() * VIEW_BLOCK_THREADS + thread_index();
    if (index >= p.index.count)
        return;
    Place place = locate(p.index, p.axes, index);
    Word word = item_word<Word>(p.item[0], p.item[1], (uint32_t)place.source);
    uint32_t count = count_words<VIEW_WORDS(sizeof(Word))>(p.index.cuts[0], place.cut[0]);
#pragma unroll 4
    for (uint32_t k = 0; k < count; k++, place.target += p.target_leap)
        store(place.target, word);
}

// Where a thread's walk over the tile begins.
struct Start {
    uint64_t address;
    uint32_t slot;
};

DEVICE Start start_walk(const TileWalk &walk, uint64_t corner, const bool (&last)[2])
{
    uint64_t overhang = (last[0] ? walk.overhangs[0] : 0) + (last[1] ? walk.overhangs[1] : 0);
    Start start = {corner - overhang, 0};
    uint32_t index = thread_index();
#pragma nounroll
    for (uint32_t i = 0; i < walk.ndim; i++) {
        start.address += index * walk.axes[i].address;
        start.slot += index * walk.axes[i].slot;
        index = index * walk.axes[i].reciprocal >> TILE_RECIPROCAL_BITS;
    }
    return start;
}

// Moves a thread's words between the tile and global memory, where it takes a Pack at a time.
template <typename Word, typename Pack> struct Walker {
    static constexpr uint32_t STEPS = TILE_STEPS(sizeof(Word)), ROUND = TILE_ROUND(sizeof(Word));
    static constexpr uint32_t WORDS = sizeof(Pack) / sizeof(Word), BITS = 8 * sizeof(Word);

    DEVICE bool ends_at(const TileWalk &walk, uint32_t k)
    {
        return k > 0 && k % ROUND == 0 && k >= walk.steps;
    }

    DEVICE void read(const TileWalk &walk, Start start, char *tile)
    {
        Pack packs[STEPS / WORDS];
#pragma unroll
        for (uint32_t k = 0; k < STEPS; k += WORDS) {
            if (ends_at(walk, k))
                break;
            packs[k / WORDS] = load<Pack>(start.address + walk.addresses[k]);
        }
#pragma unroll
        for (uint32_t k = 0; k < STEPS; k++) {
            if (ends_at(walk, k))
                break;
            *(Word *)(tile + (start.slot + walk.slots[k])) = packs[k / WORDS] >> k % WORDS * BITS;
        }
    }

    DEVICE void write(const TileWalk &walk, Start start, const char *tile)
    {
#pragma unroll
        for (uint32_t k = 0; k < STEPS; k += WORDS) {
            if (ends_at(walk, k))
                break;
            Pack pack = 0;
#pragma unroll
            for (uint32_t i = 0; i < WORDS; i++) {
                Pack word = *(const Word *)(tile + (start.slot + walk.slots[k + i]));
                pack |= word << i * BITS;
            }
            store(start.address + walk.addresses[k], pack);
        }
    }
};

// Through shared memory, so that both the reads and the writes of a warp lie side by side. Tiles
// and steps overlap where they would pass an edge, so no access needs a test.
template <typename Word> DEVICE void transpose(const TileParameter &p)
{
    __attribute__((shared, aligned(16))) char tile[TILE_BYTES(sizeof(Word))];
    if (block_index() >= p.index.count)
        return;
    Place place = locate(p.index, p.axes, block_index());
    bool last[2] = {place.cut[0] + 1 == p.index.cuts[0].parts,
                    place.cut[1] + 1 == p.index.cuts[1].parts};
    using Single = Walker<Word, Word>;
    using Packed = Walker<Word, decltype(Word() | 0u)>; // 32 bits, or a wider word itself
    constexpr bool narrow = sizeof(Word) < TILE_PACK;

    if (thread_index() < p.reading.threads) {
        Start start = start_walk(p.reading, place.source, last);
        if (narrow && p.reading.packed)
            Packed::read(p.reading, start, tile);
        else
            Single::read(p.reading, start, tile);
    }
    __syncthreads();
    if (thread_index() < p.writing.threads) {
        Start start = start_walk(p.writing, place.target, last);
        if (narrow && p.writing.packed)
            Packed::write(p.writing, start, tile);
        else
            Single::write(p.writing, start, tile);
    }
}

typedef ViewParameter copy_parameter, fill_parameter;
typedef TileParameter transpose_parameter;

#define KERNEL(family, size, Word)                                                                 \
    extern "C" __attribute__((global)) void cuda_ext_##family##_##size(const family##_parameter p) \
    {                                                                                              \
        family<Word>(p);                                                                           \
    }
#define KERNELS(family)                                                                            \
    KERNEL(family, 1, uint8_t)                                                                     \
    KERNEL(family, 2, uint16_t)                                                                    \
    KERNEL(family, 4, uint32_t)                                                                    \
    KERNEL(family, 8, uint64_t)                                                                    \
    KERNEL(family, 16, Quad)
#define EXPANDED_KERNELS(family) KERNELS(family)

EXPANDED_KERNELS(FAMILY)
