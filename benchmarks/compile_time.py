"""Compile times: `cx.compile` beside plain NVRTC and plain nvcc, cold, after an edit and cached.

    python benchmarks/compile_time.py

The contestants take turns in one process, and each includes loading the module. A cold run has an
empty cache. The edit changes a line below the includes.
"""

from __future__ import annotations

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import cuda_ext as cx
from cuda_ext._compile import nvcc
from cuda_ext._compile.toolchain import open_toolchain
from cuda_ext._programs import current_target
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
PROGRAM = """
#include <iostream>
#include <vector>
struct Filter { int width; float taps[4]; };
__constant__ Filter filter = {1, {2}};
template <class T> __global__ void run(T *x) { x[0] = filter.taps[0] * x[threadIdx.x + 1008]; }
int main() {
    std::vector<float> host(2048);
    float *x;
    cudaMalloc(&x, 8192);
    run<<<1, 1>>>(x);
    std::cout << cudaMemcpy(host.data(), x, 8192, cudaMemcpyDeviceToHost);
}
"""
CASES = [
    ("small", SMALL, "NVRTC", 15),
    ("structs behind pointers", STRUCTS, "NVRTC", 15),
    ("CUB", CUB, "NVRTC", 3),
    ("a program with `main`", PROGRAM, "nvcc", 7),
    ("CUB with `main`", CUB + "int main() {}", "nvcc", 3),
]


def plain_nvcc(target: Target) -> Callable[[str], bytes]:
    program = nvcc.find(target).path
    output = "-cubin" if target.runs_machine_code else "-ptx"
    arch = "-arch=sm_{}{}".format(*target.compute_capability)

    def build(source: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a.cu").write_text(source)
            subprocess.run([program, output, arch, "a.cu", "-o", "out"], cwd=folder, check=True)
            return Path(folder, "out").read_bytes()

    return build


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


def timed(load: Callable[[str], cx.Module], source: str) -> float:
    start = time.perf_counter()
    module = load(source)
    elapsed = time.perf_counter() - start
    check(module)
    return 1000 * elapsed


def one_run(plain: Callable[[str], bytes], source: str, number: int) -> list[float]:
    def load(text: str) -> cx.Module:
        return cx.compile(text, name=f"run{number}.cu")

    edited = source.replace("x[0] =", "x[0] = 0 +")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CUDA_EXT_CACHE_DIR"] = cache
        base = timed(lambda text: cx.Module(plain(text)), source)
        return [base, timed(load, source), timed(load, edited), timed(load, edited)]


def main() -> None:
    target = current_target()
    plain = {"NVRTC": plain_nvrtc(target), "nvcc": plain_nvcc(target)}
    version = open_toolchain(target.driver_version).version
    print("{}, NVRTC {}.{},".format(cx.current_device().name, *version), end=" ")
    print(f"{len(os.sched_getaffinity(0))} cores; medians in ms\n")
    print("| Source | Compiler | Plain | Cold | After an edit | Hit |")
    print("|---|---|---|---|---|---|")
    for name, source, compiler, runs in CASES:
        times = [one_run(plain[compiler], source, number) for number in range(runs + 1)]
        base, cold, edit, hit = map(statistics.median, zip(*times[1:], strict=True))
        cells = [f"{each:.0f} ({each / base:.2f}\u00d7)" for each in (cold, edit)]
        print(f"| {name} | {compiler} | {base:.0f} | {' | '.join(cells)} | {hit:.1f} |")


if __name__ == "__main__":
    main()
