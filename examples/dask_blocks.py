"""One kernel over the blocks of a Dask array, on a local cluster.

The kernel is compiled once, here, and reaches the workers in a pickle.
"""

# needs: dask.array, distributed

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import cuda_ext as cx

SOURCE = r"""
__global__ void collatz_steps(const long long *start, int *steps, size_t n) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int count = 0;
    for (long long x = start[i]; x > 1; count++) x = x % 2 ? 3 * x + 1 : x / 2;
    steps[i] = count;
}"""


def count_steps(block, kernel):
    """Runs on a worker. The launch uploads the NumPy arrays, and copies `steps` back."""
    steps = np.empty(block.shape, np.int32)
    kernel(block, steps, block.size, threads=block.size)
    return steps


if __name__ == "__main__":
    kernel = cx.compile(SOURCE).get_function("collatz_steps")
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster):
        numbers = da.arange(10_000, chunks=2_500, dtype=np.int64)
        # With `meta`, Dask does not call the function here to learn what it returns.
        steps = numbers.map_blocks(count_steps, kernel=kernel, meta=np.empty(0, np.int32))
        start, length = da.compute(steps.argmax(), steps.max())
    print(f"below 10,000, the longest Collatz sequence starts at {start} and takes {length} steps")
    assert (start, length) == (6171, 261)
