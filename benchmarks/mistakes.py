"""Makes the usual mistakes with cuda_ext, CuPy and cuda.core, and tabulates what each does.

Run as `python -m benchmarks.mistakes`. Each library runs in its own process, and in a
new one after a fault.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.markdown import DOCS, replace_part, table

SOURCE = r"""
struct Scale { char on; double factor; };
__constant__ float gain[4];
extern const __constant__ float limit = 1;

extern "C" __global__ void scale(float a, const float *x, float *y, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = a * x[threadIdx.x];
}
extern "C" __global__ void scale_by(Scale s, const float *x, float *y) {
    y[threadIdx.x] = s.on ? s.factor * x[threadIdx.x] : 0;
}
extern "C" __global__ void amplify(const float *x, float *y) {
    y[threadIdx.x] = limit * gain[threadIdx.x] * x[threadIdx.x];
}
"""
X = np.float32([1, 2, 3, 4])
FAULT = "**faults on the device**"
A, N = np.float32(2), np.int32(4)


class CudaExt:
    def __init__(self, source: str) -> None:
        self.cx = importlib.import_module("cuda_ext")
        self.module = self.cx.compile(source)
        self.array = self.cx.to_device

    def launch(self, name: str, *arguments: Any, block: int = 4, shared: int = 0) -> None:
        self.module.get_function(name)(*arguments, block=block, shared=shared)

    def write(self, name: str, values: np.ndarray) -> None:
        self.module.get_global(name).copy_from(values)

    def read(self, array: Any) -> np.ndarray:
        return array.to_numpy()


class CuPy:
    def __init__(self, source: str) -> None:
        self.cp = importlib.import_module("cupy")
        self.module = self.cp.RawModule(code=source)
        self.array = self.cp.asarray

    def launch(self, name: str, *arguments: Any, block: int = 4, shared: int = 0) -> None:
        self.module.get_function(name)((1,), (block,), arguments, shared_mem=shared)

    def write(self, name: str, values: np.ndarray) -> None:
        memory = self.module.get_global(name)
        self.cp.ndarray(values.shape, values.dtype, memory).set(values)

    def read(self, array: Any) -> np.ndarray:
        return array.get()


class CudaCore(CuPy):
    """It has no arrays of its own, and takes the addresses of CuPy's."""

    def __init__(self, source: str) -> None:
        self.cp, self.core = importlib.import_module("cupy"), importlib.import_module("cuda.core")
        self.array = self.cp.asarray
        self.device = self.core.Device(0)
        self.device.set_current()
        options = self.core.ProgramOptions(arch=f"sm_{self.device.arch}")
        self.module = self.core.Program(source, "c++", options).compile("cubin")

    def launch(self, name: str, *arguments: Any, block: int = 4, shared: int = 0) -> None:
        config = self.core.LaunchConfig(grid=1, block=block, shmem_size=shared)
        values = [a.data.ptr if isinstance(a, self.cp.ndarray) else a for a in arguments]
        self.core.launch(self.device.default_stream, config, self.module.get_kernel(name), *values)

    def write(self, name: str, values: np.ndarray) -> None:
        raise NoSymbolsError


class NoSymbolsError(Exception):
    pass


def unpadded_struct(lib: Any, x: Any, y: Any) -> None:
    lib.launch("scale_by", np.array((1, 2.0), [("on", "i1"), ("factor", "f8")])[()], x, y)


def symbol_of_doubles(lib: Any, x: Any, y: Any) -> None:
    lib.write("gain", np.full(4, 2.0))
    lib.launch("amplify", x, y)


def const_symbol(lib: Any, x: Any, y: Any) -> None:
    lib.write("gain", np.ones(4, "f4"))
    lib.write("limit", np.float32([2]))
    lib.launch("amplify", x, y)


def symbol_overrun(lib: Any, x: Any, y: Any) -> None:
    lib.write("gain", np.float32([1, 1, 1, 1, 2, 2, 2, 2]))
    lib.launch("amplify", x, y)


LIBRARIES = {"cuda_ext": CudaExt, "CuPy": CuPy, "cuda.core": CudaCore}
# In each, the user means to leave 2 * X in `y`.
MISTAKES: dict[str, Callable[[Any, Any, Any], None]] = {
    "none (a control)": lambda lib, x, y: lib.launch("scale", A, x, y, N),
    "a Python float for `float`": lambda lib, x, y: lib.launch("scale", 2.0, x, y, N),
    "a Python int for `float`": lambda lib, x, y: lib.launch("scale", 2, x, y, N),
    "a float for `int`": lambda lib, x, y: lib.launch("scale", A, x, y, 4.0),
    "2³² for `int`": lambda lib, x, y: lib.launch("scale", A, x, y, 2**32),
    "float64 data for `float *`": lambda lib, x, y: lib.launch(
        "scale", A, lib.array(X.astype("f8")), y, N
    ),
    "a strided view for a pointer": lambda lib, x, y: lib.launch(
        "scale", A, lib.array(X.repeat(2))[::2], y, N
    ),
    "a NumPy array for a pointer": lambda lib, x, y: lib.launch("scale", A, X, y, N),
    "an argument left out": lambda lib, x, y: lib.launch("scale", A, x, y),
    "a count in place of a pointer": lambda lib, x, y: lib.launch("scale", A, x, 4, y),
    "a struct mirrored without its padding": unpadded_struct,
    "float64 values for a `float` symbol": symbol_of_doubles,
    "more values than a symbol holds": symbol_overrun,
    "a write to a `const` symbol": const_symbol,
    "a block of 2,048 threads": lambda lib, x, y: lib.launch("scale", A, x, y, N, block=2048),
    "64 KiB of shared memory with no opt-in": lambda lib, x, y: lib.launch(
        "scale", A, x, y, N, shared=65536
    ),
    "a misspelt kernel": lambda lib, x, y: lib.launch("scael", A, x, y, N),
}


def commit(library: str, mistake: str) -> dict[str, str]:
    lib = LIBRARIES[library](f"{SOURCE}// {list(MISTAKES).index(mistake)}")  # a fresh module
    x, y = lib.array(X), lib.array(np.zeros_like(X))
    try:
        MISTAKES[mistake](lib, x, y)
    except NoSymbolsError:
        return {"outcome": "has no symbols"}
    except Exception as error:
        return {"outcome": f"`{type(error).__name__}`", "message": str(error)}
    try:
        result = lib.read(y)
    except Exception as error:
        return {"outcome": FAULT, "message": str(error)}
    return {"outcome": "right answer" if np.array_equal(result, 2 * X) else "**wrong, silently**"}


def commit_from(library: str, first: int) -> None:
    for mistake in list(MISTAKES)[first:]:
        result = commit(library, mistake)
        print(json.dumps(result), flush=True)
        if result["outcome"] == FAULT:
            break
    os._exit(0)  # after a fault, destructors only complain


def commit_all(library: str) -> list[dict[str, str]]:
    results: list[dict[str, str]] = []
    while len(results) < len(MISTAKES):
        command = [
            sys.executable,
            "-m",
            "benchmarks.mistakes",
            "--from",
            library,
            str(len(results)),
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        results += map(json.loads, done.stdout.splitlines())
        if done.returncode < 0:
            results.append({"outcome": "**crashes the process**"})
        elif done.returncode:
            sys.exit(f"{library} could not run; leave it out of --libraries:\n{done.stderr}")
    return results


def measure(libraries: list[str]) -> dict[str, dict[str, dict[str, str]]]:
    with ThreadPoolExecutor(len(libraries)) as pool:
        rows = zip(*pool.map(commit_all, libraries), strict=True)
    return {
        mistake: dict(zip(libraries, row, strict=True))
        for mistake, row in zip(MISTAKES, rows, strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mistakes", description=__doc__)
    add = parser.add_argument
    add("--libraries", nargs="+", choices=list(LIBRARIES), default=list(LIBRARIES))
    add("--save", type=Path, metavar="JSON", help="write the outcomes here, with their messages")
    add("--load", type=Path, metavar="JSON", help="report saved outcomes")
    add("--docs", action="store_true", help="rewrite the table in docs/mistakes.md")
    add("--from", nargs=2, dest="case", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case:
        commit_from(arguments.case[0], int(arguments.case[1]))
    found = (
        json.loads(arguments.load.read_text()) if arguments.load else measure(arguments.libraries)
    )
    if arguments.save:
        arguments.save.write_text(json.dumps(found, indent=1))
    lines = [[mistake, *(r["outcome"] for r in row.values())] for mistake, row in found.items()]
    text = table(["Mistake", *next(iter(found.values()))], lines)
    print(text)
    if arguments.docs:
        replace_part(DOCS / "mistakes.md", "mistakes", text)


if __name__ == "__main__":
    main()
