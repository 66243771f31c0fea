/* Surface reads and writes. */
#ifndef CX_CPU_SERVICES_SURFACE_H
#define CX_CPU_SERVICES_SURFACE_H

#include "cpu/executor.h"
#include "cpu/services/texel_grid.h"

int surface_access(const TexelGrid *grid, const ExecSurfaceAccess *access, void *data,
                   ExecError *error);

#endif
