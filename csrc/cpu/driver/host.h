/* What the executor asks of the driver, and the meaning of its answers. */
#ifndef CX_CPU_DRIVER_HOST_H
#define CX_CPU_DRIVER_HOST_H

#include "cpu/driver/context.h"
#include "cpu/executor.h"

ExecHost host_for(Context *context);
/* Call before each grid: it makes threads forget the textures that they have looked up. */
void host_begin_grid(void);
/* Sets the reason, and returns the driver's code for the error. */
CUresult host_translate(const ExecError *error);

#endif
