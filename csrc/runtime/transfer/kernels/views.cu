// Copies and fills of strided views, in words of 1 to 16 bytes. After a change, run ./rebuild.sh.
#include "parameter.h"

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

DEVICE Place locate(const ViewParameter &p, uint64_t index)
{
    Place place = {p.target, p.source, {0, 0}};
#pragma nounroll
    for (uint32_t i = 0; i < p.ndim; i++) {
        place.target += index * p.axes[i].target;
        place.source += index * p.axes[i].source;
        uint64_t quotient = (__nvvm_mulhi_ull(index, p.axes[i].reciprocal) + index) >> p.shifts[i];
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
    if (index >= p.count)
        return;
    Place place = locate(p, index);
    uint32_t count = count_words<WORDS>(p.cuts[0], place.cut[0]);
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
    if (index >= p.count)
        return;
    Place place = locate(p, index);
    Word word = item_word<Word>(p.item[0], p.item[1], (uint32_t)place.source);
    uint32_t count = count_words<VIEW_WORDS(sizeof(Word))>(p.cuts[0], place.cut[0]);
#pragma unroll 4
    for (uint32_t k = 0; k < count; k++, place.target += p.target_leap)
        store(place.target, word);
}

// One thread's way over a tile.
struct Walker {
    uint64_t address, leap;
    uint32_t slot, slot_leap;
    uint32_t at, step, end; // along the axis that it walks; `end` is 0 if it lies outside
};

DEVICE Walker start_walk(const ViewWalk &walk, uint64_t corner, uint32_t end_a, uint32_t end_b)
{
    uint32_t a = thread_index() & ((1u << walk.lanes_log2) - 1);
    uint32_t b = thread_index() >> walk.lanes_log2;
    bool along_a = walk.step_a != 0;
    return {corner + a * walk.stride_a + b * walk.stride_b,
            walk.step_a * walk.stride_a + walk.step_b * walk.stride_b,
            a * walk.pitch_a + b * walk.pitch_b,
            walk.step_a * walk.pitch_a + walk.step_b * walk.pitch_b,
            along_a ? a : b,
            walk.step_a + walk.step_b,
            a < end_a && b < end_b ? (along_a ? end_a : end_b) : 0};
}

DEVICE uint32_t tile_end(const ViewCut &cut, uint64_t tile, uint32_t size)
{
    uint64_t left = cut.extent - tile * size;
    return left < size ? (uint32_t)left : size;
}

// Through shared memory, so that both the reads and the writes of a warp lie side by side.
template <typename Word> DEVICE void transpose(const ViewParameter &p)
{
    constexpr int WORDS = VIEW_WORDS(sizeof(Word));
    constexpr int PADDING = sizeof(Word) <= 4 ? VIEW_TILE_PADDING / sizeof(Word) : 64;
    __attribute__((shared)) Word tile[WORDS * VIEW_BLOCK_THREADS + PADDING];
    if (block_index() >= p.count)
        return;
    Place place = locate(p, block_index());
    uint32_t width = tile_end(p.cuts[0], place.cut[0], p.writing.size_a);
    uint32_t height = tile_end(p.cuts[1], place.cut[1], p.reading.size_a);

    Walker in = start_walk(p.reading, place.source, height, width);
    Word words[WORDS] = {};
#pragma unroll
    for (uint32_t k = 0; k < WORDS; k++, in.at += in.step, in.address += in.leap) {
        if (in.at < in.end)
            words[k] = load<Word>(in.address);
    }
#pragma unroll
    for (uint32_t k = 0; k < WORDS; k++, in.slot += in.slot_leap)
        tile[in.slot] = words[k];
    __syncthreads();

    Walker out = start_walk(p.writing, place.target, width, height);
#pragma unroll
    for (uint32_t k = 0; k < WORDS; k++, out.slot += out.slot_leap)
        words[k] = tile[out.slot];
#pragma unroll
    for (uint32_t k = 0; k < WORDS; k++, out.at += out.step, out.address += out.leap) {
        if (out.at < out.end)
            store(out.address, words[k]);
    }
}

#define KERNEL(family, size, Word)                                                                 \
    extern "C" __attribute__((global)) void cuda_ext_##family##_##size(const ViewParameter p)      \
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
