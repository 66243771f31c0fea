// Small writes, copies and fills as kernels. After a change, run ./rebuild.sh.
#include "move_parameter.h"

#define DEVICE static inline __attribute__((device, always_inline))
#define KERNEL extern "C" __attribute__((global)) void

typedef uint32_t Quad __attribute__((ext_vector_type(4)));

template <int BYTES> struct Write {
    Move move;
    uint64_t words[BYTES / WRITE_WORD];
};

template <typename Word> DEVICE __attribute__((address_space(1))) Word &at(uint64_t address)
{
    return *(__attribute__((address_space(1))) Word *)address;
}

DEVICE uint32_t thread_index()
{
    return __nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() +
           __nvvm_read_ptx_sreg_tid_x();
}

template <int BYTES> DEVICE void write(const Write<BYTES> &p)
{
    uint32_t offset = thread_index() * WRITE_WORD;
    if (offset >= p.move.nbytes)
        return;
    uint64_t word = p.words[thread_index()], target = p.move.target + offset;
    uint32_t left = p.move.nbytes - offset;
    if (target % WRITE_WORD == 0 && left >= WRITE_WORD) {
        at<uint64_t>(target) = word;
        return;
    }
#pragma nounroll
    for (uint32_t i = 0; i < WRITE_WORD && i < left; i++, word >>= 8)
        at<uint8_t>(target + i) = (uint8_t)word;
}

KERNEL cuda_ext_batch_short_write(const Write<SHORT_WRITE_BYTES> p)
{
    write(p);
}

KERNEL cuda_ext_batch_long_write(const Write<LONG_WRITE_BYTES> p)
{
    write(p);
}

template <typename Word> DEVICE void move(const Move &p, uint32_t offset, Word filling)
{
    at<Word>(p.target + offset) = p.source ? at<Word>(p.source + offset) : filling;
}

KERNEL cuda_ext_batch_move(const Move p)
{
    uint32_t offset = thread_index() * p.word;
    if (offset >= p.nbytes)
        return;
    if (p.word == sizeof(Quad))
        move(p, offset, (Quad)p.pattern);
    else if (p.word == sizeof(uint32_t))
        move(p, offset, p.pattern);
    else
        move(p, offset, (uint8_t)(p.pattern >> offset % 4 * 8));
}
