/* Call frames and local memory, and the worker's store of memory that they come from. */
#ifndef CUDA_EXT_CPU_RUN_FRAME_H
#define CUDA_EXT_CPU_RUN_FRAME_H

#include "cpu/run/state.h"

void *take_piece(Worker *worker, size_t size); /* aligned to 64; NULL when out of memory */
void return_piece(Worker *worker, void *bytes);
void free_pieces(Worker *worker);
/* `call` is NULL for the kernel's own frame. Returns NULL after reporting a fault. */
Frame *push_frame(Warp *warp, const Function *function, const Instruction *call, Lanes lanes);
void leave_frame(Warp *warp, Frame *frame, Lanes lanes);
/* Checks a frame's needs against the limits, and makes room. Returns -1 after reporting a fault. */
int grow_stack(Warp *warp, const Instruction *in, Lanes lanes, uint64_t top, uint64_t stack_used);

#endif
