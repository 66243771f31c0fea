/* Plans launches of the built-in kernels that copy between strided views on a device. */
#ifndef CX_RUNTIME_TRANSFER_DEVICE_COPY_H
#define CX_RUNTIME_TRANSFER_DEVICE_COPY_H

#include "runtime/runtime.h"

enum { DEVICE_COPY_MAX_KERNELS = 64 };

typedef struct {
    int kernel; /* below DEVICE_COPY_MAX_KERNELS */
    unsigned grid[3], block[3];
    _Alignas(16) unsigned char parameter[1920]; /* the kernel's only parameter */
} DeviceCopyPlan;

/* The PTX module that holds `kernel`, and its entry's name. Kernels may share a module. */
const char *device_copy_ptx(int kernel);
const char *device_copy_kernel_name(int kernel);

/* The layouts have one shape and itemsize, are not empty and do not overlap. Source strides may be
 * 0. */
void device_copy_plan(DeviceCopyPlan *plan, const Layout *target, const Layout *source);
/* `item` is host memory, of at most MAX_FILL_ITEMSIZE bytes. */
void device_fill_plan(DeviceCopyPlan *plan, const Layout *target, const void *item);

#endif
