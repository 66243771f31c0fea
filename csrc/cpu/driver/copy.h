/* Copies and fills as commands, for streams and graphs alike. */
#ifndef CX_CPU_DRIVER_COPY_H
#define CX_CPU_DRIVER_COPY_H

#include "cpu/driver/queue.h"

/* Up to this many bytes, a query may move them on its caller's thread. */
enum { QUICK_BYTES = 64 << 10 };

/* Host memory is read and written when the command runs. */
CUresult copy_command_new(const CUDA_MEMCPY3D *request, Command **command);
CUresult fill_command_new(const Context *context, const CUDA_MEMSET_NODE_PARAMS *request,
                          Command **command);

#endif
