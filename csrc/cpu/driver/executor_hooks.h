/* What the executor asks of the driver, and the meaning of its answers. */
#ifndef CX_CPU_DRIVER_EXECUTOR_HOOKS_H
#define CX_CPU_DRIVER_EXECUTOR_HOOKS_H

#include "cpu/driver/context.h"
#include "cpu/executor.h"

typedef enum {
    GRID_UNCHECKED,
    GRID_CHECKED,
    GRID_MOVING_STATES, /* a move, run again on whether each byte is written */
} GridKind;

ExecHost executor_hooks_for(Context *context);
/* Call before each grid: it makes threads forget the textures that they have looked up. */
void executor_hooks_begin_grid(GridKind kind);
/* Sets the reason, and returns the driver's code for the error. */
CUresult call_fail_in_executor(const ExecError *error);

#endif
