"""Runs a long random mix of operations, checks the results, and checks that memory stays flat.

python benchmarks/soak.py [--operations 1000000]
"""

from __future__ import annotations

import argparse
import ctypes
import gc
import os
import pickle
import random
import sys
import time
from collections.abc import Callable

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
"""


class Workload:
    """Each method is one operation. `expected` follows what `x` must hold."""

    def __init__(self) -> None:
        self.module = cx.compile(SOURCE)
        self.add, self.add_job = map(self.module.get_function, ["add", "add_job"])
        self.step = self.module.get_global("step")
        self.step.copy_from(1)
        self.x, self.expected = cx.zeros(SIZE, "i4"), 0
        self.stream = cx.Stream()
        self.large = np.arange(1 << 20, dtype="i4")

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

    def load(self) -> None:
        assert cx.compile(SOURCE).get_global("step").item() == 0

    def pickle(self) -> None:
        assert pickle.loads(pickle.dumps(self.x))[0] == self.expected

    def mistakes(self) -> None:
        for mistake in (
            lambda: self.add(1.5, block=SIZE),
            lambda: self.add(self.x, block=4096),
            lambda: self.add_job({"x": self.x}, block=SIZE),
            lambda: self.x.copy_from([1.5] * SIZE),
            lambda: self.module.get_global("missing"),
        ):
            try:
                mistake()
            except (TypeError, cx.CudaError):
                continue
            raise AssertionError("a mistake was accepted")

    def mix(self, count: int) -> list[Callable[[], None]]:
        """About `count` operations, each kind at least once, in a fixed random order."""
        per_thousand = {
            self.launch: 300, self.launch_on_a_stream: 150, self.write_symbols: 100,
            self.allocate: 150, self.copy: 80, self.read: 60, self.launch_with_a_struct: 50,
            self.launch_on_an_array: 40, self.new_stream: 20, self.mistakes: 20, self.pickle: 10,
            self.graph: 10, self.allocate_shared: 4, self.texture: 4, self.large_copy: 1,
            self.load: 1,
        }  # fmt: skip
        mix = [op for op, share in per_thousand.items() for _ in range(-(-share * count // 1000))]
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=1_000_000)
    parser.add_argument("--shared-gpu", action="store_true", help="ignore the GPU's free memory")
    arguments = parser.parse_args()
    workload = Workload()
    mix = workload.mix(arguments.operations // ROUNDS)
    # Caches and queues settle at slightly different sizes; a leak grows with the operations.
    allowed = {"Python blocks": 300, "malloc bytes": 256 << 10, "resident bytes": 16 << 20}
    allowed["device bytes"] = 1 << 40 if arguments.shared_gpu and cx.driver() == "cuda" else 4 << 20
    if "asan" in os.environ.get("LD_PRELOAD", ""):  # which holds on to freed memory
        allowed["resident bytes"] = 1 << 40

    print(f"{cx.current_device().name}: {ROUNDS} rounds of {len(mix)} operations")
    print("".join(f"{name:>16}" for name in ["seconds", *measure()]))
    start, samples = time.perf_counter(), []
    for _ in range(ROUNDS):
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


if __name__ == "__main__":
    sys.exit(main())
