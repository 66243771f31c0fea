"""The CPU device's speed and footprint, beside Numba's CUDA simulator.

python -m benchmarks.cpu_device
"""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import cuda_ext as cx
from benchmarks.markdown import table

LEAST_SPEED_UP = 1000
MOST_EXTRA_BYTES = 64 << 20
SOURCE = r"""
__global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void reduce(const float *x, float *total) {
    __shared__ float partial[256];
    int t = threadIdx.x;
    partial[t] = x[blockIdx.x * 256 + t];
    for (int d = 128; d >= 32; d /= 2) {
        __syncthreads();
        if (t < d) partial[t] += partial[t + d];
    }
    if (t >= 32) return;
    float sum = partial[t];
    for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
    if (t == 0) atomicAdd(total, sum);
}

__global__ void multiply(const float *a, const float *b, float *c, int n) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int k = 0; k < n; k += 16) {
        left[y][x] = a[row * n + k + x];
        right[y][x] = b[(k + y) * n + column];
        __syncthreads();
        for (int j = 0; j < 16; j++) sum += left[y][j] * right[j][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}"""
ROUNDS = 7


def seconds(launch: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        cx.synchronize()
        start = time.perf_counter()
        launch()
        cx.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def resident_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


def footprint(module: cx.Module) -> int:
    """The process's peak during its first grid, beyond what it held with the buffers ready."""
    n = 1 << 20
    x, y = (cx.to_device(np.ones(n, "f4")) for _ in range(2))
    cx.synchronize()
    before = resident_bytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    module.get_function("saxpy")(n, 2, x, y, threads=n, block=256)
    cx.synchronize()
    return resident_bytes("VmHWM") - before


def saxpy(module: cx.Module) -> float:
    n = 1 << 22
    x, y = cx.to_device(np.ones(n, "f4")), cx.zeros(n, "f4")
    taken = seconds(lambda: module.get_function("saxpy")(n, 2, x, y, threads=n, block=256))
    np.testing.assert_array_equal(y.to_numpy(), 2 * ROUNDS)
    return n / taken


def reduction(module: cx.Module) -> float:
    n = 1 << 21
    x, total = cx.to_device(np.ones(n, "f4")), cx.zeros(1, "f4")
    taken = seconds(lambda: module.get_function("reduce")(x, total, threads=n, block=256))
    np.testing.assert_array_equal(total.to_numpy(), n * ROUNDS)
    return n / taken


def matrix_product(module: cx.Module) -> float:
    n = 256
    host = np.random.default_rng(0).integers(-4, 5, (2, n, n)).astype("f4")
    (a, b), c = map(cx.to_device, host), cx.empty((n, n), "f4")
    multiply = module.get_function("multiply")
    taken = seconds(lambda: multiply(a, b, c, n, threads=(n, n), block=(16, 16)))
    np.testing.assert_array_equal(c.to_numpy(), host[0] @ host[1])
    return 2 * n**3 / taken


SIMULATED = """
from numba import cuda

@cuda.jit
def saxpy(n, a, x, y):
    i = cuda.grid(1)
    if i < n:
        y[i] = a * x[i] + y[i]
"""


def simulated_saxpy() -> float:
    """The simulator needs `cuda` as a global, imported after its variable is set."""
    namespace: dict[str, Any] = {}
    exec(SIMULATED, namespace)
    n = 2048
    x, y = np.ones(n, "f4"), np.zeros(n, "f4")
    taken = seconds(lambda: namespace["saxpy"][n // 256, 256](n, 2, x, y))
    np.testing.assert_array_equal(y, 2 * ROUNDS)
    return n / taken


def main() -> int:
    os.environ.update(CUDA_EXT_DRIVER="cpu", NUMBA_ENABLE_CUDASIM="1")
    module = cx.compile(SOURCE)
    extra, rate = footprint(module), saxpy(module)
    met = extra < MOST_EXTRA_BYTES
    rows = [
        ["saxpy", f"{rate / 1e6:.0f} million threads/s"],
        ["sum of 256 values a block", f"{reduction(module) / 1e6:.0f} million threads/s"],
        ["matrix product, tiles of 16", f"{matrix_product(module) / 1e9:.2f} GFLOP/s"],
        ["memory for a million threads", f"{extra / 2**20:.1f} MiB"],
    ]
    try:
        simulated = simulated_saxpy()
    except ImportError as error:
        print(f"Numba's simulator is left out: {error}", file=sys.stderr)
    else:
        ratio = f"{rate / simulated:,.0f} times slower"
        rows.append(["saxpy in Numba's simulator", f"{simulated:,.0f} threads/s: {ratio}"])
        met &= rate >= LEAST_SPEED_UP * simulated
    print(table([f"Work, on {len(os.sched_getaffinity(0))} cores", "Measured"], rows))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
