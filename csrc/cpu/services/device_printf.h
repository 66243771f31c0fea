/* printf for kernels. */
#ifndef CX_CPU_SERVICES_DEVICE_PRINTF_H
#define CX_CPU_SERVICES_DEVICE_PRINTF_H

#include "cpu/executor.h"
#include "cpu/services/print_buffer.h"

/* Returns what a GPU's does: the number of arguments, -1 for a null format or -2 on an error. */
int device_printf(PrintBuffer *buffer, ExecReader *reader, uint64_t format, uint64_t arguments);

#endif
