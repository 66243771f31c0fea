"""Compile times: a cold `cx.compile` beside plain NVRTC, and a cache hit beside the module load.

    python benchmarks/compile_time.py

The contestants take turns in one process. Each cold run has a source that was never seen, and both
sides include loading the module.
"""

from __future__ import annotations

import ctypes
import os
import statistics
import tempfile
import time
from collections.abc import Callable

import numpy as np

import cuda_ext as cx
from cuda_ext._build import compile_program
from cuda_ext._build.toolchain import open_toolchain
from cuda_ext._specs import Target

SMALL = """
__constant__ float taps[3] = {1, 2, 3};
__global__ void run(float *x) { x[0] = taps[1] * x[threadIdx.x + 1008]; }
"""
STRUCTS = """
struct __align__(16) Particle { float3 position; float mass; };
struct Cloud { Particle *particles; int count; };
__constant__ Cloud cloud;
__global__ void run(float *x) { x[0] = cloud.count ? cloud.particles[0].mass : 2016; }
"""
CUB = """
#include <cub/block/block_reduce.cuh>
__global__ void run(float *x) {
    using Reduce = cub::BlockReduce<float, 64>;
    __shared__ Reduce::TempStorage storage;
    float sum = Reduce(storage).Sum(x[threadIdx.x]);
    if (threadIdx.x == 0) x[0] = sum;
}
"""
CASES = [("small", SMALL, 15), ("structs behind pointers", STRUCTS, 15), ("CUB", CUB, 3)]


def plain_nvrtc(target: Target) -> Callable[[str], bytes]:
    """NVRTC through ctypes, making what the device loads."""
    toolchain = open_toolchain(target.driver_version)
    nvrtc = ctypes.CDLL(toolchain.library)
    prefix, output = ("sm", "CUBIN") if target.runs_machine_code else ("compute", "PTX")
    options = ["-arch={}_{}{}".format(prefix, *target.compute_capability)]
    options += [f"-I{folder}" for folder in toolchain.include_dirs]
    options += ["-no-cache"] * (toolchain.version >= (12, 9))
    array = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))

    def build(source: str) -> bytes:
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"a.cu", 0, None, None)
        if nvrtc.nvrtcCompileProgram(program, len(array), array):
            raise RuntimeError("plain NVRTC failed")
        getattr(nvrtc, f"nvrtcGet{output}Size")(program, ctypes.byref(size))
        image = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{output}")(program, image)
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
        return image.raw

    return build


def check(module: cx.Module) -> None:
    x = np.arange(2048, dtype=np.float32)
    kernel = module.get_function("run")
    kernel(x, block=64 if kernel.static_shared else 1)
    assert x[0] == 2016, x[0]


def main() -> None:
    device = cx.current_device()
    on_gpu = cx.driver() == "cuda"
    target = Target(tuple(device.compute_capability), on_gpu, 13000)
    cx.compile("")  # chooses and opens NVRTC for the real driver
    plain = plain_nvrtc(target)
    print("{}, NVRTC {}.{},".format(device.name, *open_toolchain(0).version), end=" ")
    print(f"{len(os.sched_getaffinity(0))} cores; medians in ms\n")
    print("| Source | Plain NVRTC | Cold `cx.compile` | Ratio | Hit | Hit, without the load |")
    print("|---|---|---|---|---|---|")
    contestants: list[Callable[[str], object]] = [
        lambda source: cx.Module(plain(source)),
        cx.compile,
        cx.compile,
        lambda source: compile_program(target, source),
    ]
    for name, source, runs in CASES:
        times: list[list[float]] = [[] for _ in contestants]
        for run in range(runs + 1):
            for contestant, own_times in zip(contestants, times, strict=True):
                start = time.perf_counter()
                result = contestant(f"// {run}{source}")
                own_times.append(1000 * (time.perf_counter() - start))
                if isinstance(result, cx.Module):
                    check(result)
                del result
        base, cold, hit, bare = (statistics.median(each[1:]) for each in times)
        print(f"| {name} | {base:.1f} | {cold:.1f} | {cold / base:.2f} | {hit:.2f} | {bare:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CUDA_EXT_CACHE_DIR"] = cache
        main()
