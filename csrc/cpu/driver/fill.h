/* Fills as commands, for streams and graphs alike. */
#ifndef CX_CPU_DRIVER_FILL_H
#define CX_CPU_DRIVER_FILL_H

#include "cpu/driver/command.h"
#include "cpu/driver/context.h"

CUresult fill_command_new(const Context *context, const CUDA_MEMSET_NODE_PARAMS *request,
                          Command **command);

#endif
