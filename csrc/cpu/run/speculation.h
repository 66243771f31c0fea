/* Compilers load a variable before they know that the source reads it: out of a loop, or on both
 * sides of a condition. That is no hazard unless the value is used. So the checks hear of such a
 * load only when its value reaches an instruction with an effect, before the warp next
 * synchronises. */
#ifndef CUDA_EXT_CPU_RUN_SPECULATION_H
#define CUDA_EXT_CPU_RUN_SPECULATION_H

#include "cpu/run/state.h"

enum { MAX_SPECULATED_LOADS = 32 };

/* Lanes that have turned out to need a load. */
typedef struct {
    const Instruction *load;
    const Instruction *place; /* whose line to give: a hoisted load has none, so its first user's */
    Lanes lanes;
} NeededLoad;

void speculation_begin(Warp *warp, const Instruction *load, Lanes lanes);
/* Before each instruction, while `warp->speculates`. Returns how many loads it needs. */
unsigned speculation_follow(Warp *warp, const Instruction *in, Lanes lanes,
                            NeededLoad needed[MAX_SPECULATED_LOADS]);
void speculation_end_block(Worker *worker, Block *block);

#endif
