/* Words a fault: which kernel, block, thread and line. */
#ifndef CUDA_EXT_CPU_RUN_FAULT_H
#define CUDA_EXT_CPU_RUN_FAULT_H

#include "cpu/run/state.h"

/* The first fault stops the grid and is the one reported. */
bool stop_grid(Grid *grid); /* whether the caller is first, and so must write the error */
__attribute__((format(printf, 5, 6))) Step fault(Warp *warp, const Instruction *in, unsigned lane,
                                                 ExecStatus status, const char *format, ...);
void report_deadlock(Block *block);
void thread_index(const Warp *warp, unsigned lane, uint32_t index[3]);

#endif
