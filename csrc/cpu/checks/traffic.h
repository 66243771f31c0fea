/* What one access of a warp costs a GPU's memory system, as Nsight Compute counts it. */
#ifndef CUDA_EXT_CPU_CHECKS_TRAFFIC_H
#define CUDA_EXT_CPU_CHECKS_TRAFFIC_H

#include "cpu/program/instruction.h"

/* Each of `lanes` moves `size` bytes, a power of two, at an address that is aligned to it. The
 * addresses of other lanes are not set. */
unsigned count_sectors(const uint64_t addresses[WARP_SIZE], Lanes lanes, unsigned size);
/* The addresses are offsets in the block's shared memory. */
unsigned count_bank_conflicts(const uint64_t addresses[WARP_SIZE], Lanes lanes, unsigned size,
                              AccessKind kind);

#endif
