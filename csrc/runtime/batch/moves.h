/* Small writes, copies and fills as commands. In a graph, kernels follow each other faster than
 * copies do, and a write can carry its bytes as its argument. */
#ifndef CX_RUNTIME_BATCH_MOVES_H
#define CX_RUNTIME_BATCH_MOVES_H

#include "runtime/batch/command.h"
#include "runtime/kernels/move_parameter.h"

typedef struct {
    CUfunction short_write, long_write, move;
} MoveKernels;

/* The context is current. It waits for the kernels that are running, and sets no error. */
CUresult moves_load(MoveKernels *kernels);

/* Fills in `configuration`, and the word of `move`, which is not empty. Returns the size of the
 * kernel's argument, or 0 if the move is too large to gain anything. */
size_t moves_plan(Configuration *configuration, const MoveKernels *kernels, Move *move,
                  bool is_write);

#endif
