/* A kernel's attributes and occupancy. */
#ifndef CX_CPU_DRIVER_KERNEL_ATTRIBUTES_H
#define CX_CPU_DRIVER_KERNEL_ATTRIBUTES_H

#include "cpu/driver/loaded_module.h"

int function_blocks_per_multiprocessor(const Function *function, uint32_t threads,
                                       size_t dynamic_shared);

#endif
