"""A transpose through Hopper's tensor memory accelerator (TMA), beside a plain copy.

Each block loads one tile, turns it in shared memory and stores it. The tensor maps clip the tiles
at the edges, so the kernel checks no bounds.
"""

# needs: sm_90
import numpy as np

import cuda_ext as cx

TILE = 32  # floats, which fill a swizzle of 128 bytes

SOURCE = r"""
#include <cuda.h>
#include <cuda/ptx>

namespace ptx = cuda::ptx;

// The swizzle moves each 16 bytes of a row, so that a column lies in several banks.
__device__ int swizzled(int row, int column) { return row * TILE + (column ^ (row % 8 * 4)); }

__global__ void transpose(const __grid_constant__ CUtensorMap from,
                          const __grid_constant__ CUtensorMap to)
{
    __shared__ alignas(1024) float tile[TILE * TILE], turned[TILE * TILE];
    __shared__ uint64_t arrived;
    int row = blockIdx.x * TILE, column = blockIdx.y * TILE;

    if (threadIdx.x == 0) {
        ptx::mbarrier_init(&arrived, 1);
        ptx::fence_proxy_async(ptx::space_shared);
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                       &arrived, uint32_t(sizeof tile));
        // Coordinates start with the last axis.
        ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &from,
                                  {column, row}, &arrived);
    }
    __syncthreads();
    while (!ptx::mbarrier_try_wait_parity(&arrived, 0)) {}

    int x = threadIdx.x % TILE;
    for (int y = threadIdx.x / TILE * 4; y < TILE; y += blockDim.x / TILE * 4)
        *(float4 *)&turned[swizzled(x, y)] = {tile[swizzled(y, x)], tile[swizzled(y + 1, x)],
                                              tile[swizzled(y + 2, x)], tile[swizzled(y + 3, x)]};
    ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();

    if (threadIdx.x == 0) {
        ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &to, {row, column}, turned);
        ptx::cp_async_bulk_commit_group();
        ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
    }
}
"""


def main() -> None:
    matrix = np.random.default_rng(0).random((8200, 16384), np.float32)
    source = cx.to_device(matrix)
    result, copy = cx.empty(matrix.T.shape, matrix.dtype), cx.empty_like(source)
    maps = [cx.TensorMap(each, box=(TILE, TILE), swizzle=128) for each in (source, result)]
    grid = [-(-length // TILE) for length in matrix.shape]
    transpose = cx.compile(SOURCE, defines={"TILE": TILE}).kernels["transpose"][grid, 64]

    transpose(*maps)
    np.testing.assert_array_equal(result.to_numpy(), matrix.T)

    turning = cx.timeit(lambda: transpose(*maps)).median_ms
    copying = cx.timeit(lambda: copy.copy_from(source)).median_ms
    for name, milliseconds in (("transpose", turning), ("copy", copying)):
        print(f"{name:>9}: {2 * matrix.nbytes / milliseconds / 1e6:.0f} GB/s read and written")
    print(f"The transpose runs at {copying / turning:.0%} of the copy's rate.")


if __name__ == "__main__":
    main()
