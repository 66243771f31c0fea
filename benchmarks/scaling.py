"""How loading grows with the size of a module: 1,000 kernels and symbols against 10,000.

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

import numpy as np

import cuda_ext as cx
from cuda_ext import _image

SIZES = (1_000, 10_000)
RUNS = 3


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


def measure(count: int) -> dict[str, float]:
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


def best_of_runs(count: int) -> dict[str, float]:
    command = [sys.executable, __file__, str(count)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(RUNS)]
    return {row: min(run[row] for run in runs) for row in runs[0]}


def main() -> None:
    if len(sys.argv) > 1:
        print(json.dumps(measure(int(sys.argv[1]))))
        return
    small, large = map(best_of_runs, SIZES)
    print(f"{cx.current_device().name}\n")
    print(f"| Kernels, and as many symbols | {SIZES[0]:,} | {SIZES[1]:,} | Ratio |")
    print("|---|---|---|---|")
    for row in small:
        ratio = f"{large[row] / small[row]:.1f}" if small[row] else ""
        print(f"| {row} | {small[row]:.1f} | {large[row]:.1f} | {ratio} |")


if __name__ == "__main__":
    main()
