/* Compilers load a variable before they know that the source reads it: out of a loop, or on both
 * sides of a condition. That is no hazard unless the value is used. So the checks hear of such a
 * load again when its value reaches an instruction with an effect. */
#ifndef CUDA_EXT_CPU_RUN_SPECULATION_H
#define CUDA_EXT_CPU_RUN_SPECULATION_H

#include "cpu/run/state.h"

enum { MAX_SPECULATED_LOADS = 32 };

/* An observer's own. `finding` is 0 for none. */
typedef struct {
    uint64_t finding, offset;
} Evidence;

/* Some lanes of a load. */
typedef struct {
    const Instruction *load;
    const Instruction *place; /* whose line to give: a hoisted load has none, so its first user's */
    Lanes lanes;
    Evidence *evidence; /* once the warp has synchronised, else NULL */
} NeededLoad;

void speculation_begin(Warp *warp, const Instruction *load, Lanes lanes);
/* Before each instruction, while `warp->speculates`. Returns how many loads it needs. */
unsigned speculation_follow(Warp *warp, const Instruction *in, Lanes lanes,
                            NeededLoad needed[MAX_SPECULATED_LOADS]);
/* As the warp synchronises: `examine` fills in the evidence against each load that has none yet.
 * Only the lanes that it finds some for are followed further. */
void speculation_synchronise(Warp *warp, void (*examine)(Warp *warp, NeededLoad load));
void speculation_end_block(Worker *worker, Block *block);

#endif
