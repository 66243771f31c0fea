/* The table of driver entry points: libcuda's or the CPU device's, opened at run time. */
#ifndef CX_DRIVER_DRIVER_H
#define CX_DRIVER_DRIVER_H

#include <stdbool.h>
#include <stddef.h>

#include "driver/entry_points.h"

/* cuda.h renames some calls with macros (cuMemAlloc to cuMemAlloc_v2). Members and their uses are
 * renamed alike, so `cu.cuMemAlloc(...)` works. */
typedef struct {
#define CX_MEMBER(name, version) PFN_##name##_v##version name;
    CX_ENTRY_POINTS(CX_MEMBER)
#undef CX_MEMBER
#define CX_MEMBER(name, version, type) type name;
    CX_OPTIONAL_ENTRY_POINTS(CX_MEMBER)
#undef CX_MEMBER
    /* These are NULL on a GPU. */
    PFN_cxCpuLastError last_error;
    PFN_cxCpuInterrupt interrupt;
    PFN_cxCpuWatch watch;
    PFN_cxCpuTagModule tag_module;
    PFN_cxCpuTakeText take_report, take_counts;
    PFN_cxCpuProgress progress;
} DriverTable;

extern DriverTable cu;

/* For an allocation that its caller can do without. Some systems pin no memory at all. */
static inline bool is_lack_of_memory(CUresult code)
{
    return code == CUDA_ERROR_OUT_OF_MEMORY || code == CUDA_ERROR_NOT_SUPPORTED;
}

typedef enum {
    DRIVER_READY,
    DRIVER_ABSENT, /* no such library, or it sees no GPU */
    DRIVER_BROKEN,
} DriverState;

typedef struct {
    DriverState state;
    CUresult code; /* what cuInit said, if it came to that */
    char reason[512];
} DriverOpening;

/* Opens `library`, fills `cu` and calls cuInit. `cu` changes only if the driver is ready. */
void driver_open(const char *library, DriverOpening *opening);

#endif
