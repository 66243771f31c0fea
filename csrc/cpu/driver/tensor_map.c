/* No instruction here reads a tensor map. One can be made and stored all the same, so that the code
 * around it can be tested. As on a GPU, it starts with the array's address. */
#include "cpu/driver/api_call.h"

CUresult cpu_cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                    void *address, const cuuint64_t *lengths,
                                    const cuuint64_t *strides, const cuuint32_t *box,
                                    const cuuint32_t *steps, CUtensorMapInterleave interleave,
                                    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                    CUtensorMapFloatOOBfill fill)
{
    enum { MAX_RANK = 5 };
    DRIVER_CALL(NEEDS_CONTEXT);
    CUresult result = call_check(&call, map);
    if (result)
        return result;
    if (!lengths || !strides || !box || !steps)
        return call_fail_null();
    if (rank < 1 || rank > MAX_RANK)
        return call_fail(CUDA_ERROR_INVALID_VALUE, "a tensor map cannot have %u axes", rank);
    *map = (CUtensorMap){{(uintptr_t)address, type | rank << 4 | interleave << 8 | swizzle << 12 |
                                                  promotion << 16 | fill << 20}};
    for (cuuint32_t i = 0; i < rank; i++) {
        map->opaque[2 + 2 * i] = lengths[i] << 16 | box[i] << 4 | steps[i];
        map->opaque[3 + 2 * i] = i ? strides[i - 1] : 0;
    }
    return CUDA_SUCCESS;
}
