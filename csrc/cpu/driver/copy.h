/* Copies as commands, for streams and graphs alike. */
#ifndef CX_CPU_DRIVER_COPY_H
#define CX_CPU_DRIVER_COPY_H

#include "cpu/driver/command.h"

/* Host memory is read and written when the command runs. */
CUresult copy_command_new(const CUDA_MEMCPY3D *request, Command **command);

#endif
