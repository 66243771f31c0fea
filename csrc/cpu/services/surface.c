#include "cpu/services/surface.h"

#include <string.h>

#include "cpu/services/service_error.h"

int surface_access(const TexelGrid *grid, const ExecSurfaceAccess *access, void *data,
                   ExecError *error)
{
    const int32_t *index = access->index;
    int64_t size = access->size;
    bool is_first_slice = access->dimensions == 2 && grid->dimensions == 3;
    /* A GPU would read zeros. */
    if (access->dimensions != grid->dimensions && !is_first_slice)
        return service_fail(error, EXEC_ILLEGAL_INSTRUCTION,
                            "a %d-D surface was accessed as a %d-D one", grid->dimensions,
                            access->dimensions);
    if (index[0] % size)
        return service_fail(error, EXEC_MISALIGNED_ADDRESS,
                            "a surface access of %u bytes at x = %d; x counts bytes", access->size,
                            index[0]);
    int64_t row_bytes = (int64_t)(grid->extent[0] * texel_bytes(grid));
    int64_t last[3] = {row_bytes / size * size - size, grid->extent[1] - 1, grid->extent[2] - 1};
    int64_t at[3];
    bool inside = true;
    for (int axis = 0; axis < 3; axis++) {
        at[axis] = index[axis] < 0 ? 0 : index[axis];
        if (at[axis] > last[axis])
            at[axis] = last[axis];
        inside &= at[axis] == index[axis] && last[axis] >= 0;
    }
    if (!inside && access->boundary == EXEC_SURFACE_TRAP)
        return service_fail(error, EXEC_ILLEGAL_ADDRESS,
                            "(%d, %d, %d) is outside a surface of %lld bytes by %u by %u", index[0],
                            index[1], index[2], (long long)row_bytes, grid->extent[1],
                            grid->extent[2]);
    if (!inside && (access->boundary == EXEC_SURFACE_ZERO || last[0] < 0)) {
        if (!access->store)
            memset(data, 0, access->size);
        return 0;
    }
    unsigned char *bytes = texel_row(grid, (size_t)at[1], (size_t)at[2]) + at[0];
    if (access->store)
        memcpy(bytes, data, access->size);
    else
        memcpy(data, bytes, access->size);
    return 0;
}
