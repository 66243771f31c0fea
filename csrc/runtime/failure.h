/* Turns driver codes into errors of the host. Functions that return -1 or NULL have raised one. */
#ifndef CX_RUNTIME_FAILURE_H
#define CX_RUNTIME_FAILURE_H

#include "runtime/host.h"

typedef struct Device Device;

__attribute__((format(printf, 2, 3), cold)) int fail(Failure failure, const char *format, ...);
__attribute__((format(printf, 3, 4), cold)) int fail_with_code(Failure failure, CUresult code,
                                                               const char *format, ...);
/* `device` may be NULL. `doing` is a call's name or a phrase: "<doing> failed". */
__attribute__((cold)) int fail_driver(Device *device, CUresult code, const char *doing);
/* For code that cannot raise. A kernel's fault is kept, and the next call on the device
 * raises it. */
void note_driver(Device *device, CUresult code);

bool is_kernel_fault(CUresult code);
/* The driver's words for its last failure on this thread. */
const char *driver_explanation(CUresult code);

/* host_allocate that raises. */
void *allocate(size_t nbytes);

static inline int check_driver(Device *device, CUresult code, const char *doing)
{
    return code == CUDA_SUCCESS ? 0 : fail_driver(device, code, doing);
}

/* Calls the driver; 0, or -1 with an error raised. */
#define DRIVER(device, name, ...) check_driver(device, cu.name(__VA_ARGS__), #name)

#endif
