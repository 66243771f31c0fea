"""Runs a long random mix of operations, checks the results, and checks that memory stays flat.

python benchmarks/soak.py [--operations 1000000]
"""

from __future__ import annotations

import argparse
import asyncio
import copy
import ctypes
import gc
import os
import pickle
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing
from math import ceil
from pathlib import Path

import numpy as np

import cuda_ext as cx

SIZE = 32
ROUNDS = 10  # the first five are the warm-up
SOURCE = r"""
struct Job { int *x; int amount; };
__constant__ int step;
__constant__ int *target;
__global__ void add(int *x) { x[threadIdx.x] += step; }
__global__ void add_job(Job job) { job.x[threadIdx.x] += job.amount; }
template <class T> __global__ void put_step(T *x) { *x = step; }
"""
FEATURES = r"""
#include <cuda.h>
#include <cuda/std/mdspan>
#include <cuda/std/span>
namespace s = cuda::std;

enum class Sign { plus = 1, minus = -1 };
struct Mode { Sign sign; unsigned shift : 2; union { int whole; float part; }; };
struct Link { int *x; };

__global__ void apply(int *x, Mode mode) { *x = int(mode.sign) * (mode.whole << mode.shift); }
__global__ void last_column(s::mdspan<const int, s::dextents<int, 2>, s::layout_stride> a,
                            s::span<int> out) {
    out[threadIdx.x] = a(threadIdx.x, a.extent(1) - 1);
}
__global__ void gather(const int *const *rows, const char *digits, int *out) {
    out[threadIdx.x] = rows[threadIdx.x][digits[threadIdx.x] - '0'];
}
__global__ void add_linked(Link link) { link.x[threadIdx.x]++; }
__global__ void add_after(int *x) {
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
    x[threadIdx.x]++;
}
__global__ void compare(const __grid_constant__ CUtensorMap map, const CUtensorMap *stored,
                        bool *same) {
    *same = map.opaque[0] && map.opaque[0] == stored->opaque[0];
}
__global__ void fetch(cudaTextureObject_t line, cudaTextureObject_t layers, float *out) {
    out[0] = tex1Dfetch<int>(line, 3);
    out[1] = tex1DLayered<float>(layers, 0.5f, 1);
}
__global__ void race(int *x) { *x = threadIdx.x; }
"""
PROGRAM = "__global__ void add(int *x) { x[threadIdx.x]++; }\nint main() {}\n"


def build_files(folder: Path) -> list[Path]:
    """An object and an executable; neither if there is no nvcc."""
    if not shutil.which("nvcc"):
        return []
    source, built, program = (folder / name for name in ("program.cu", "program.o", "program"))
    source.write_text(PROGRAM)
    arch = "-arch=sm_{}{}".format(*cx.current_device().compute_capability)
    subprocess.run(["nvcc", arch, "-c", source, "-o", built], check=True)
    subprocess.run(["nvcc", arch, built, "-o", program], check=True)
    return [built, program]


class Workload:
    """Each method is one operation. `expected` follows what `x` must hold."""

    def __init__(self, files: list[Path], loop: asyncio.AbstractEventLoop) -> None:
        self.files, self.loop = files, loop
        features = cx.compile(FEATURES)
        self.kernels = dict(features.kernels)
        self.link_dtype, self.map_dtype = map(features.dtype, ["Link", "CUtensorMap"])
        self.module = cx.compile(SOURCE)
        self.add, self.add_job = map(self.module.get_function, ["add", "add_job"])
        self.step = self.module.get_global("step")
        self.step.copy_from(1)
        self.x, self.expected = cx.zeros(SIZE, "i4"), 0
        self.stream = cx.Stream()
        self.large = np.arange(1 << 20, dtype="i4")
        self.matrix = self.large[: 40 * 48].reshape(40, 48)

    def launch(self) -> None:
        self.add(self.x, block=SIZE)
        self.expected += 1

    def launch_on_a_stream(self) -> None:
        self.add[1, SIZE, self.stream](self.x)
        self.expected += 1

    def launch_with_a_struct(self) -> None:
        self.add_job({"x": self.x, "amount": 2}, threads=SIZE, block=SIZE)
        self.expected += 2

    def launch_on_an_array(self) -> None:
        host = np.zeros(2 * SIZE, "i4")
        self.add(host[::2], block=SIZE)
        assert host.sum() == SIZE

    def launch_by_keywords(self) -> None:
        self.add_job(job=(self.x, 3), block=SIZE)
        self.expected += 3

    def dependent_launches(self) -> None:
        for _ in range(3):
            self.kernels["add_after"](self.x, block=SIZE, pdl=True)
        self.expected += 3

    def carveout(self) -> None:
        self.add.carveout = percent = random.choice([None, 25, 50])
        assert self.add.carveout == percent

    def batch(self) -> None:
        """Of any length, on memory that nothing else has seen, so that the work is deferred."""
        counts, steps = cx.zeros(SIZE, "i4"), random.randrange(1, 16)
        with cx.batch():
            for step in range(steps, 0, -1):
                self.step.copy_from(step)
                self.add(counts, block=SIZE)
                counts = counts.copy()
        assert counts[SIZE - 1] == steps * (steps + 1) // 2

    def unions_and_enums(self) -> None:
        out = np.zeros(1, "i4")
        self.kernels["apply"](out, {"sign": "minus", "shift": 2, "whole": 5}, block=1)
        assert out[0] == -20

    def spans(self) -> None:
        out = np.zeros(48, "i4")
        self.kernels["last_column"](cx.to_device(self.matrix).T, out, block=48)
        assert np.array_equal(out, self.matrix[-1])

    def tables_and_text(self) -> None:
        out = np.zeros(2, "i4")
        self.kernels["gather"]([self.x, self.matrix[1]], b"32", out, block=2)
        assert out.tolist() == [self.expected, 50]

    def stored_pointers(self) -> None:
        """Only the table, and then what was read from it, keeps the first target alive."""
        links = cx.to_device([(cx.zeros(SIZE, "i4"),), (self.x,)], self.link_dtype)
        links[0], links[1] = links[1], links[0]
        ours, other = copy.copy(links).to_numpy()
        del links
        for link in (ours, other):
            self.kernels["add_linked"](link, block=SIZE)
        self.expected += 1
        assert cx.asbuffer(int(other["x"]), shape=SIZE, dtype="i4")[0] == 1

    def tensor_map(self) -> None:
        tiles, same = cx.TensorMap(cx.to_device(self.matrix), box=(4, 8)), np.zeros(1, bool)
        self.kernels["compare"](tiles, cx.to_device([tiles], self.map_dtype), same, block=1)
        assert same[0]

    def write_symbols(self) -> None:
        self.step.copy_from(np.int64(1))
        self.module.get_global("target").copy_from(cx.empty(SIZE, "i4"))

    def allocate(self) -> None:
        cx.zeros(1000, "f4", stream=self.stream)[::2].fill(1.5)

    def allocate_shared(self) -> None:
        for memory in ("pinned", "managed"):
            with cx.to_device([1, 2], memory=memory) as buffer:
                assert memoryview(buffer)[1] == 2

    def copy(self) -> None:
        self.x = self.x[::-1].copy()

    def read(self) -> None:
        assert self.x[3] == np.asarray(self.x)[0] == self.x.to_numpy()[-1] == self.expected

    def large_copy(self) -> None:
        assert cx.to_device(self.large[::-1]).to_numpy()[0] == self.large[-1]

    def transposing_copies(self) -> None:
        columns = cx.to_device(self.matrix, order="F")
        blank = cx.zeros_like(columns, order="F")
        assert columns.strides == blank.strides == (4, 160)
        blank.copy_from(columns.copy())
        assert np.array_equal(blank.to_numpy(), self.matrix)

    def large_converting_copies(self) -> None:
        values = self.large[: 1 << 18].reshape(512, 512).T
        out = np.empty((512, 512), "f8")
        cx.to_device(values, "f4").copy_to(out)
        assert np.array_equal(out[::17], values[::17])

    def pin(self) -> None:
        array = np.full(SIZE + 1, -1, "i4")
        with cx.pin(array[1:]) as pinned:
            self.x.copy_to(pinned, stream=self.stream)
        assert array.tolist() == [-1] + [self.expected] * SIZE

    def awaits(self) -> None:
        async def task() -> None:
            with cx.Stream() as stream:
                stream.wait(self.stream)  # whose graphs write `step`
                own = cx.zeros(SIZE, "i4")
                self.add(own, block=SIZE)
                await stream
                self.add(own, block=SIZE)
                await (event := stream.record())
                assert event.done and own[0] == 2

        async def both() -> None:
            await asyncio.gather(task(), task())

        self.loop.run_until_complete(both())

    def new_stream(self) -> None:
        old, self.stream = self.stream, cx.Stream()
        self.stream.wait(old.record())

    def graph(self) -> None:
        with cx.Graph() as graph:
            self.step.copy_from(1)
            self.add(self.x, block=SIZE)
        graph.launch(self.stream)
        self.expected += 1

    def texture(self) -> None:
        cx.Texture(np.zeros((4, 4), "f4")).copy_from(np.ones((4, 4), "f4"))

    def kinds_of_texture(self) -> None:
        line, out = cx.Texture(self.x, kind="buffer"), np.zeros(2, "f4")
        layers = cx.Texture(np.uint8([[0, 0], [255, 255]]), kind="layered", as_float=True)
        self.kernels["fetch"](line, layers, out, block=1)
        assert out.tolist() == [np.float32(self.expected), 1]

    def load(self) -> None:
        module = cx.compile(SOURCE)
        assert module.get_global("step").item() == 0
        assert module.handle and module.get_function("add").handle and "add_job" in module.ptx

    def instantiate(self) -> None:
        module, out = cx.compile(SOURCE), np.zeros(1, "f8")
        module.get_global("step").copy_from(7)
        module.instantiate("put_step", out.dtype)(out, block=1)
        assert out[0] == 7

    def load_files(self) -> None:
        for path in self.files:
            cx.Module.from_file(path).get_function("add")(self.x, block=SIZE)
            self.expected += 1

    def check(self) -> None:
        with cx.check():
            self.launch()
        try:
            with cx.check():
                self.kernels["race"](cx.empty(1, "i4"), block=SIZE)
        except cx.HazardError as error:
            assert error.kind == "race"
        else:
            raise AssertionError("a race was missed")

    def profile(self) -> None:
        with cx.profile() as report:
            self.launch()
        assert (report.requests, report.sectors) == (2, 8)

    def pickle(self) -> None:
        assert pickle.loads(pickle.dumps(self.x))[0] == self.expected

    def mistakes(self) -> None:
        for mistake in (
            lambda: self.add(1.5, block=SIZE),
            lambda: self.add(self.x, block=4096),
            lambda: self.add_job({"x": self.x}, block=SIZE),
            lambda: self.x.copy_from([1.5] * SIZE),
            lambda: self.module.get_global("missing"),
            lambda: self.add(y=self.x, block=SIZE),
            lambda: self.kernels["apply"](self.x, {"sign": "?", "shift": 0, "whole": 0}, block=1),
            lambda: self.kernels["gather"]([self.matrix, 1.5], b"0", self.x, block=1),
        ):
            try:
                mistake()
            except (TypeError, ValueError, cx.CudaError):
                continue
            raise AssertionError("a mistake was accepted")

    def left_out(self) -> list[Callable[[], None]]:
        lacking = [] if self.files else [self.load_files]
        if cx.driver() == "cuda":
            lacking += [self.check, self.profile]
            lacking += [self.tensor_map] * (cx.current_device().compute_capability < (9, 0))
        return lacking

    def mix(self, count: int) -> list[Callable[[], None]]:
        """About `count` operations, each kind at least once, in a fixed random order."""
        per_thousand = {
            self.launch: 220, self.launch_on_a_stream: 120, self.write_symbols: 90,
            self.allocate: 120, self.copy: 70, self.read: 60, self.launch_with_a_struct: 40,
            self.launch_on_an_array: 30, self.launch_by_keywords: 30, self.dependent_launches: 25,
            self.new_stream: 20, self.mistakes: 20, self.batch: 20, self.unions_and_enums: 15,
            self.spans: 15, self.tables_and_text: 15, self.stored_pointers: 15,
            self.transposing_copies: 10, self.tensor_map: 10, self.pickle: 10, self.graph: 10,
            self.awaits: 6, self.allocate_shared: 4, self.texture: 4, self.kinds_of_texture: 4,
            self.check: 4, self.profile: 4, self.pin: 2, self.large_copy: 1,
            self.large_converting_copies: 1, self.load: 1, self.load_files: 0.2,
            self.instantiate: 0.1, self.carveout: 1,
        }  # fmt: skip
        for operation in self.left_out():
            del per_thousand[operation]
        mix = [op for op, share in per_thousand.items() for _ in range(ceil(share * count / 1000))]
        random.Random(0).shuffle(mix)
        return mix


class MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def malloc_bytes() -> int:
    """What glibc's malloc has handed out; 0 with another C library."""
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if mallinfo is None:
        return 0
    mallinfo.restype = MallocInfo
    counts = mallinfo().counts
    return int(counts[4] + counts[7])  # in mappings of their own, and in the arenas


def measure() -> dict[str, int]:
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(1)  # the one behind `await` lingers for a moment
    gc.collect()
    cx.synchronize()
    device = cx.current_device()
    device.trim()
    # The interpreter's cache of attributes keeps thousands of names alive.
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    free, total = device.memory_info()
    with open("/proc/self/statm") as file:
        resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return {
        "Python blocks": sys.getallocatedblocks(),
        "malloc bytes": malloc_bytes(),
        "resident bytes": resident,
        "buffer bytes": device.memory_in_use,
        "device bytes": total - free,
        "files": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
    }


def soak(workload: Workload, operations: int, shared_gpu: bool) -> bool:
    """Whether anything grew."""
    mix = workload.mix(operations // ROUNDS)
    # Caches and queues settle at slightly different sizes; a leak grows with the operations.
    allowed = {"Python blocks": 300, "malloc bytes": 256 << 10, "resident bytes": 16 << 20}
    allowed["device bytes"] = 1 << 40 if shared_gpu and cx.driver() == "cuda" else 4 << 20
    if "asan" in os.environ.get("LD_PRELOAD", ""):  # which holds on to freed memory
        allowed["resident bytes"] = 1 << 40

    print(f"{cx.current_device().name}: {ROUNDS} rounds of {len(mix)} operations")
    print("left out:", ", ".join(each.__name__ for each in workload.left_out()) or "nothing")
    print("".join(f"{name:>16}" for name in ["seconds", *measure()]))
    start, samples = time.perf_counter(), []
    for _ in range(ROUNDS):
        random.seed(0)  # so that the rounds are alike
        for operation in mix:
            operation()
        workload.read()
        samples.append(measure())
        row = [round(time.perf_counter() - start, 1), *samples[-1].values()]
        print("".join(f"{value:>16}" for value in row), flush=True)

    growth = {
        name: min(each[name] for each in samples[-2:]) - max(each[name] for each in samples[:5])
        for name in samples[0]
    }
    leaks = [f"{name} by {more}" for name, more in growth.items() if more > allowed.get(name, 0)]
    print(f"grew: {', '.join(leaks)}" if leaks else "memory is flat")
    return bool(leaks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=1_000_000)
    parser.add_argument("--shared-gpu", action="store_true", help="ignore the GPU's free memory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(asyncio.new_event_loop()) as loop:
        workload = Workload(build_files(Path(folder)), loop)
        if cx.driver() == "cpu":
            # A race in the workload itself would give wrong values only on a GPU.
            with cx.check():
                for operation in workload.mix(1000):
                    operation()
        return soak(workload, arguments.operations, arguments.shared_gpu)


if __name__ == "__main__":
    sys.exit(main())
