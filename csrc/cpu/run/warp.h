/* Runs one warp: chooses among its paths, and steps through instructions. */
#ifndef CUDA_EXT_CPU_RUN_WARP_H
#define CUDA_EXT_CPU_RUN_WARP_H

#include "cpu/run/state.h"

typedef enum { TURN_FAULT = -1, TURN_BLOCKED, TURN_RAN, TURN_SPUN } Turn;
Turn run_warp(Warp *warp);
Handler run_evaluator;
void add_path(Warp *warp, Path path);
/* Takes the lanes off their paths. */
void remove_lanes(Warp *warp, Lanes lanes);
/* Adds a path for lanes that go from `in` to `target` in the running frame. */
void jump(Warp *warp, const Instruction *in, const Instruction *target, Lanes lanes);

#endif
