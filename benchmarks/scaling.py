"""How costs grow at ten times the size: of a module, and of the streams, graphs and pointers.

python benchmarks/scaling.py

Each figure is the least of three fresh processes. Times are CPU time, and memory is the growth of
the peak resident size.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

import cuda_ext as cx
from cuda_ext import _image

RUNS = 3
BUMP = "__global__ void bump(int *x) { atomicAdd(x, 1); }"


def make_ptx(count: int) -> bytes:
    """As from `__device__ int v0[4]; __global__ void k0(int *out) { *out = v0[0]; }` and so on."""
    parts = [".version 7.0\n.target sm_75\n.address_size 64\n"]
    for number in range(count):
        entry = f"_Z{len(str(number)) + 1}k{number}Pi"
        parts.append(f"""
            .global .align 4 .u32 v{number}[4] = {{{number}}};
            .visible .entry {entry}(.param .u64 out)
            {{
                .reg .b32 %r;
                .reg .b64 %rd;
                ld.param.u64 %rd, [out];
                ld.global.u32 %r, [v{number}];
                st.u32 [%rd], %r;
                ret;
            }}""")
    return "".join(parts).encode()


def measure_loading(count: int) -> dict[str, float]:
    ptx, out = make_ptx(count), np.zeros(1, "i4")
    cx.Module(make_ptx(1)).get_function("k0")(out, block=1)
    peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    clock = [time.process_time()]
    _image.describe(ptx)
    clock.append(time.process_time())
    module = cx.Module(ptx)
    clock.append(time.process_time())
    kernels = [module.get_function(f"k{number}") for number in range(count)]
    symbols = [module.get_global(f"v{number}", "i4") for number in range(count)]
    clock.append(time.process_time())
    peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak_kib

    kernels[-1](out, block=1)
    if not out[0] == symbols[-1][0] == count - 1:
        raise SystemExit("the last kernel did not read its own symbol")
    reading, loading, finding = 1000 * np.diff(clock)
    return {
        "reading the image, ms": reading,
        "`cx.Module`, with the driver's load, ms": loading,
        "getting every kernel and symbol, ms": finding,
        "memory, MiB": peak_kib / 1024,
    }


def measure_idle_streams(count: int) -> dict[str, float]:
    """The same work beside more streams, so a ratio of 1 is linear."""
    bump, counter, repeats = cx.compile(BUMP).kernels["bump"], cx.zeros(1, "i4"), 2_000
    streams = [cx.Stream() for _ in range(count)]
    for stream in streams:
        bump(counter, block=1, stream=stream)
    cx.synchronize()
    clock = [time.thread_time()]
    for _ in range(repeats):
        bump(counter, block=1, stream=streams[0])
        streams[0].synchronize()
    clock.append(time.thread_time())
    for size in range(repeats):
        cx.empty(size + 1, "u1")
    clock.append(time.thread_time())
    if counter.item() != count + repeats:
        raise SystemExit("a launch was lost")
    waiting, allocating = 1e6 * np.diff(clock) / repeats
    return {"one launch and wait, µs": waiting, "one allocation of a new size, µs": allocating}


def measure_dropped_graphs(count: int) -> dict[str, float]:
    bump, counter = cx.compile(BUMP).kernels["bump"], cx.zeros(1, "i4")
    start = time.thread_time()
    for _ in range(count):
        with cx.Graph() as graph:
            bump(counter, block=1)
        graph.launch(cx.Stream())
    if counter.item() != count:
        raise SystemExit("a replay was lost")
    return {"recording, launching and dropping them, ms": 1000 * (time.thread_time() - start)}


def measure_pointer_table(count: int) -> dict[str, float]:
    table, buffers = cx.zeros(count, "u8"), [cx.empty(4, "f4") for _ in range(count)]
    start = time.thread_time()
    for index, buffer in enumerate(buffers):
        table[index] = buffer
    if table.to_numpy().tolist() != [buffer.ptr for buffer in buffers]:
        raise SystemExit("the table is wrong")
    return {"`table[i] = buffer` for each, ms": 1000 * (time.thread_time() - start)}


# The title of each table, with its smaller size.
WORKLOADS: dict[str, tuple[int, Callable[[int], dict[str, float]]]] = {
    "Kernels, and as many symbols": (1_000, measure_loading),
    "Idle streams": (5_000, measure_idle_streams),
    "Graphs, each on a temporary stream": (20_000, measure_dropped_graphs),
    "Pointers in a table": (10_000, measure_pointer_table),
}


def best_of_runs(title: str, count: int) -> dict[str, float]:
    command = [sys.executable, __file__, title, str(count)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(RUNS)]
    return {row: min(run[row] for run in runs) for row in runs[0]}


def main() -> None:
    if len(sys.argv) > 1:
        print(json.dumps(WORKLOADS[sys.argv[1]][1](int(sys.argv[2]))))
        return
    print(cx.current_device().name)
    for title, (size, _) in WORKLOADS.items():
        small, large = best_of_runs(title, size), best_of_runs(title, 10 * size)
        print(f"\n| {title} | {size:,} | {10 * size:,} | Ratio |\n|---|---|---|---|")
        for row in small:
            ratio = f"{large[row] / small[row]:.1f}" if small[row] else ""
            print(f"| {row} | {small[row]:.1f} | {large[row]:.1f} | {ratio} |")


if __name__ == "__main__":
    main()
