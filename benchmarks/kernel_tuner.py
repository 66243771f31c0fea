"""Tunes one convolution with Kernel Tuner on cuda_ext and on its own CuPy back end, in turns."""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import kernel_tuner
import numpy as np

import cuda_ext as cx
import cuda_ext.kernel_tuner
from benchmarks.markdown import table

SOURCE = Path(__file__).parents[1] / "kernels" / "convolution.cu"
SIDE = 9
SPACE = {
    "block_size_x": [32, 128],
    "block_size_y": [2, 8],
    "rows_per_thread": [1, 4],
    "use_tile": [0, 1],
}
LANGUAGES = {"cuda_ext": "CUDA", "CuPy": "CUPY"}
NOISE = 0.03  # between two timings of one configuration


class Tuning(NamedTuple):
    seconds: float
    compiling_seconds: float
    milliseconds: dict[tuple[int, ...], float]  # by configuration


def tile_bytes(params: dict[str, int]) -> int:
    height = params["block_size_y"] * params["rows_per_thread"] + SIDE - 1
    return params["use_tile"] * 4 * height * (params["block_size_x"] + SIDE - 1)


def make_problem(size: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    padded = rng.random((size + SIDE - 1,) * 2, np.float32)
    taps = rng.random((SIDE, SIDE), np.float32) / SIDE**2
    expected = np.zeros((size, size), np.float32)
    for (y, x), tap in np.ndenumerate(taps):
        expected += tap * padded[y : y + size, x : x + size]
    return {
        "kernel_name": "convolve",
        "problem_size": (size, size),
        "arguments": [np.zeros_like(expected), padded, np.int32(size)],
        "grid_div_y": ["block_size_y", "rows_per_thread"],
        "cmem_args": {"taps": taps},
        "smem_args": {"size": tile_bytes},
        "answer": [expected, None, None],
        "atol": 1e-5,
        "quiet": True,
    }


def tune(problem: dict[str, Any], backend: str, space: dict[str, list[int]]) -> Tuning:
    # A source that no cache has seen, NVRTC's own included.
    source = f"__device__ int fresh_{os.urandom(8).hex()};\n{SOURCE.read_text()}"
    start = time.perf_counter()
    results, _ = kernel_tuner.tune_kernel(
        kernel_source=source, tune_params=space, lang=LANGUAGES[backend], **problem
    )
    return Tuning(
        time.perf_counter() - start,
        sum(each["compile_time"] for each in results) / 1e3,
        {tuple(each[key] for key in space): statistics.median(each["times"]) for each in results},
    )


def report(tunings: dict[str, list[Tuning]]) -> bool:
    """Whether cuda_ext chose as well as CuPy, by CuPy's timings, in no more time."""
    timings, best, seconds, rows = {}, {}, {}, []
    for backend, runs in tunings.items():
        timings[backend] = times = {
            config: statistics.median(run.milliseconds[config] for run in runs)
            for config in runs[0].milliseconds
        }
        best[backend] = min(times, key=times.__getitem__)
        seconds[backend] = statistics.median(run.seconds for run in runs)
        compiling = statistics.median(run.compiling_seconds for run in runs)
        figures = (
            f"{times[best[backend]]:.3f} ms",
            f"{seconds[backend]:.2f} s",
            f"{compiling:.2f} s",
        )
        rows.append([backend, str(best[backend]), *figures])
    print(f"{cx.Device().name}, Kernel Tuner {kernel_tuner.__version__}; ({', '.join(SPACE)})")
    print(
        table(["Back end", "Best configuration", "Its time", "Tuning", "Of that, compiling"], rows)
    )
    loss = timings["CuPy"][best["cuda_ext"]] / timings["CuPy"][best["CuPy"]] - 1
    ratio = seconds["cuda_ext"] / seconds["CuPy"]
    print(f"By CuPy's timings, cuda_ext's choice is {loss:.1%} slower than CuPy's own.")
    print(f"Tuning on cuda_ext takes {ratio:.2f} of the time on CuPy.")
    return loss <= NOISE and ratio <= 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernel_tuner", description=__doc__)
    parser.add_argument("--size", type=int, default=2048, help="of the image; a multiple of 128")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.size < 128 or arguments.size % 128 or arguments.rounds < 1:
        parser.error("the size must be a multiple of 128, and the rounds at least 1")
    if cx.driver() != "cuda":
        parser.error("the CuPy back end needs a GPU")
    cuda_ext.kernel_tuner.install()
    problem = make_problem(arguments.size)
    tunings: dict[str, list[Tuning]] = {backend: [] for backend in LANGUAGES}
    with tempfile.TemporaryDirectory() as caches:
        os.environ.update(CUDA_EXT_CACHE_DIR=caches, CUPY_CACHE_DIR=caches)
        for backend in LANGUAGES:  # to import and load what each needs
            tune(problem, backend, {key: values[:1] for key, values in SPACE.items()})
        for _ in range(arguments.rounds):
            for backend, runs in tunings.items():
                runs.append(tune(problem, backend, SPACE))
    return 0 if report(tunings) else 1


if __name__ == "__main__":
    sys.exit(main())
