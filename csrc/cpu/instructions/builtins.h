/* The functions that the device provides: vprintf, malloc, free and __assertfail. */
#ifndef CUDA_EXT_CPU_BUILTINS_H
#define CUDA_EXT_CPU_BUILTINS_H

#include "cpu/run/state.h"

/* Makes the call `in` for each lane. Returns -1 after reporting a fault. */
int call_builtin(Warp *warp, const Instruction *in, Lanes lanes, Builtin builtin);

#endif
