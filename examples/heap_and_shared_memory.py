"""A histogram in 56 KiB of shared memory, and rows on a device heap larger than the default."""

import numpy as np

import cuda_ext as cx

module = cx.compile(r"""
#include <stdlib.h>

__global__ void histogram(const unsigned short *values, int n, unsigned *counts, int bins) {
    extern __shared__ unsigned own[];
    for (int i = threadIdx.x; i < bins; i += blockDim.x) own[i] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&own[values[i]], 1);
    __syncthreads();
    for (int i = threadIdx.x; i < bins; i += blockDim.x) atomicAdd(&counts[i], own[i]);
}

// The heap outlives a launch, so one kernel can allocate what another frees.
__global__ void allocate(void **rows, size_t bytes) { rows[threadIdx.x] = malloc(bytes); }
__global__ void release(void **rows) { free(rows[threadIdx.x]); }
""")

# Past 48 KiB a kernel must opt in to its shared memory. The launch does that.
bins = 14 * 1024
values = np.random.default_rng(0).integers(bins, size=100_000, dtype=np.uint16)
counts = np.zeros(bins, np.uint32)
histogram = module.get_function("histogram")
histogram(values, values.size, counts, bins, grid=4, block=256, shared=counts.nbytes)
assert np.array_equal(counts, np.bincount(values, minlength=bins))
print(f"counted {counts.sum()} values in {counts.nbytes // 1024} KiB of shared memory a block")

# The size of the heap is fixed by the first launch of a kernel that calls malloc.
device = cx.current_device()
device.heap_size = 64 << 20
rows = cx.zeros(16, np.uintp)
module.get_function("allocate")(rows, 1 << 20, block=len(rows))
assert rows.to_numpy().all()  # malloc returns null when the heap is full
module.get_function("release")(rows, block=len(rows))
print(f"allocated {len(rows)} MiB of a heap of {device.heap_size >> 20} MiB")
