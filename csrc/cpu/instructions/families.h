/* The families of instructions. Each has a file that both decodes and executes them. */
#ifndef CUDA_EXT_CPU_INSTRUCTIONS_FAMILIES_H
#define CUDA_EXT_CPU_INSTRUCTIONS_FAMILIES_H

#include "cpu/decode/decoder.h"

/* Each ends with an empty entry. Where float_opcodes shares a name, the type decides. */
extern const Opcode integer_opcodes[], bit_opcodes[], video_opcodes[], float_opcodes[],
    compare_opcodes[], convert_opcodes[], move_opcodes[], access_opcodes[], atomic_opcodes[],
    async_opcodes[], control_opcodes[], call_opcodes[], barrier_opcodes[], collective_opcodes[],
    texture_opcodes[], matrix_opcodes[];

/* What they offer to each other and to load/. */
void make_addition(Draft *draft, Type type);
void make_move(Draft *draft, Type type);
void make_branch(Draft *draft);
/* Moves a register to or from an offset in the frame's local memory. */
Draft frame_transfer(Slot value, Type type, uint32_t offset, bool store);
Draft return_draft(void);
/* Takes eq, lt, geu or the like, and returns its set of IS_* outcomes. */
uint8_t take_comparison(Decoder *d);
/* bar.warp.sync, whose opcode belongs to the barriers. */
DecodeFunction decode_warp_barrier;
/* Swaps a finished instruction's evaluator for vector code, where there is some. */
void choose_fastest_handler(Instruction *in);

/* Ends the threads, and then settles what they may have been holding up. */
void end_lanes(Warp *warp, Lanes lanes);
void settle_barriers(Warp *warp);
void settle_exchanges(Warp *warp);

#endif
