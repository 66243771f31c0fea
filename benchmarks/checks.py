"""What cx.check() costs, in time and in memory, at two sizes.

python -m benchmarks.checks [WORKLOAD...]
"""

from __future__ import annotations

import multiprocessing
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import cuda_ext as cx
from benchmarks import cpu_device
from benchmarks.markdown import table

MOST_SLOWDOWN, MOST_BYTES_PER_BYTE = 8, 16
SIZES = (1 << 20, 10 << 20)  # threads
SOURCE = (
    cpu_device.SOURCE
    + r"""
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void transpose(const float *x, float *y, int rows) {
    y[INDEX % 1024 * rows + INDEX / 1024] = x[INDEX];
}

__global__ void blur_bytes(const unsigned char *x, unsigned char *y, int n) {
    int i = INDEX;
    y[i] = (x[max(i - 1, 0)] + 2 * x[i] + x[min(i + 1, n - 1)]) / 4;
}

__global__ void histogram(const unsigned char *x, int *bins) { atomicAdd(bins + x[INDEX], 1); }

__global__ void last_block(const float *x, float *sums, unsigned *tickets) {
    __shared__ float partial[256];
    __shared__ bool is_last;
    int t = threadIdx.x;
    partial[t] = x[INDEX];
    for (int d = 128; d; d /= 2) {
        __syncthreads();
        if (t < d) partial[t] += partial[t + d];
    }
    if (t == 0) sums[1 + blockIdx.x] = partial[0];
    __threadfence();
    if (t == 0) is_last = atomicInc(tickets, gridDim.x - 1) == gridDim.x - 1;
    __syncthreads();
    if (!is_last) return;
    __threadfence();
    for (int i = t; i < gridDim.x; i += 256) atomicAdd(sums, sums[1 + i]);
}

__global__ void locked_sum(const float *x, float *total, int *lock) {
    float sum = x[INDEX];
    for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
    if (threadIdx.x % 32) return;
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    *total += sum;
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void locked_buckets(const unsigned char *x, int *counts, int *locks) {
    for (bool done = false; !done;) {
        int bucket = x[INDEX];
        if (atomicCAS(locks + bucket, 0, 1)) continue;
        __threadfence();
        counts[bucket]++;
        __threadfence();
        atomicExch(locks + bucket, 0);
        done = true;
    }
}"""
)

Launch = tuple[str, list[object], dict[str, object]]


def floats(n: int) -> cx.Buffer:
    return cx.to_device(np.random.default_rng(0).random(n, "f4"))


def octets(n: int) -> cx.Buffer:
    return cx.to_device(np.random.default_rng(0).integers(0, 256, n, "u1"))


def linear(name: str, n: int, *arguments: object) -> Launch:
    return name, list(arguments), {"threads": n, "block": 256}


def product(n: int) -> Launch:
    side = round((16 * n) ** (1 / 3) / 16) * 16
    arguments = [floats(side**2), floats(side**2), cx.empty(side**2, "f4"), side]
    return "multiply", arguments, {"threads": (side, side), "block": (16, 16)}


WORKLOADS: dict[str, Callable[[int], Launch]] = {
    "saxpy": lambda n: linear("saxpy", n, n, 2, floats(n), floats(n)),
    "sum in shared memory": lambda n: linear("reduce", n, floats(n), floats(1)),
    "tiled matrix product": product,
    "strided transpose": lambda n: linear("transpose", n, floats(n), cx.empty(n, "f4"), n // 1024),
    "blur of bytes": lambda n: linear("blur_bytes", n, octets(n), cx.empty(n, "u1"), n),
    "histogram by atomics": lambda n: linear("histogram", n, octets(n), cx.zeros(256, "i4")),
    "last-block sum": lambda n: linear(
        "last_block", n, floats(n), cx.zeros(n // 256 + 1, "f4"), cx.zeros(1, "u4")
    ),
    "sum under a lock": lambda n: linear("locked_sum", n, floats(n), floats(1), cx.zeros(1, "i4")),
    "256 locks, a 64th of the threads": lambda n: linear(
        "locked_buckets", n // 64, octets(n // 64), cx.zeros(256, "i4"), cx.zeros(256, "i4")
    ),
}


def measure(workload: str, size: int) -> tuple[float, float]:
    """The slowdown, and the peak of extra memory for each byte of the buffers."""
    name, arguments, keywords = WORKLOADS[workload](size)
    kernel = cx.compile(SOURCE).kernels[name]
    touched = sum(each.nbytes for each in arguments if isinstance(each, cx.Buffer))
    cx.synchronize()
    before = cpu_device.resident_bytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    with cx.check():
        checked = cpu_device.seconds(lambda: kernel(*arguments, **keywords))
    extra = cpu_device.resident_bytes("VmHWM") - before
    return checked / cpu_device.seconds(lambda: kernel(*arguments, **keywords)), extra / touched


def main(names: list[str]) -> int:
    os.environ["CUDA_EXT_DRIVER"] = "cpu"
    rows, met = [], True
    # A process for each, so that none finds memory that an earlier one has freed.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for workload in names or WORKLOADS:
            slowdowns, memory = zip(
                *(pool.apply(measure, (workload, n)) for n in SIZES), strict=True
            )
            met &= max(slowdowns) <= MOST_SLOWDOWN and max(memory) <= MOST_BYTES_PER_BYTE
            rows.append(
                [
                    workload,
                    *(f"{each:.1f}x" for each in slowdowns),
                    *(f"{each:.1f}" for each in memory),
                ]
            )
            print(*rows[-1], file=sys.stderr)
    cores = len(os.sched_getaffinity(0))
    header = [f"On {cores} cores", "Time", "at ten times the size", "Bytes a byte", "at ten times"]
    print(table(header, rows))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
