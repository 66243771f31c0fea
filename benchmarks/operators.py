"""What an operator adds to an eager launch, beside torch.library.custom_op around the same launch.

python -m benchmarks.operators
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch

import cuda_ext as cx
import cuda_ext.torch
from benchmarks.markdown import table

MOST_SHARE = 0.5  # of what custom_op adds
ROUNDS, CALLS, SIZE = 41, 500, 32
SOURCE = r"""
__global__ void add(const float *x, float *y, float a, int n) {
    if (threadIdx.x < n) y[threadIdx.x] += a * x[threadIdx.x];
}"""
MODES = {
    "autograd on": torch.enable_grad,
    "`no_grad`": torch.no_grad,
    "`inference_mode`": torch.inference_mode,
}


def contestants() -> dict[str, Callable[..., None]]:
    kernel = cx.compile(SOURCE).kernels["add"]

    def plain(x: torch.Tensor, y: torch.Tensor, a: float, n: int) -> None:
        kernel(x, y, a, n, threads=n)

    return {
        "launch": plain,
        "op": cuda_ext.torch.op("benchmarks::ours", kernel, lambda x, y, a, n: {"threads": n}),
        "custom_op": torch.library.custom_op("benchmarks::theirs", plain, mutates_args=["y"]),
    }


def microseconds(calls: dict[str, Callable[..., None]]) -> dict[str, float]:
    """The host's time for a call: the median of rounds that take turns."""
    x = torch.ones(SIZE, device="cuda" if cx.driver() == "cuda" else "cpu")
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            y = torch.zeros_like(x)
            start = time.perf_counter()
            for _ in range(CALLS):
                call(x, y, 2.0, SIZE)
            samples[name].append((time.perf_counter() - start) / CALLS * 1e6)
            if y.tolist() != [2 * CALLS] * SIZE:
                raise AssertionError(f"the result of {name} is wrong")
    return {name: statistics.median(times) for name, times in samples.items()}


def main() -> None:
    calls, rows = contestants(), []
    for label, mode in MODES.items():
        with mode():
            times = microseconds(calls)
        share = (times["op"] - times["launch"]) / (times["custom_op"] - times["launch"])
        rows.append([label, *(f"{each:.1f} µs" for each in times.values()), f"{share:.2f}"])
        verdict = "met" if share <= MOST_SHARE else "missed"
        rows[-1].append(f"at most {MOST_SHARE}: {verdict}")
    print(f"{cx.current_device().name}, PyTorch {torch.__version__}\n")
    print(table(["Mode", "Launch", "`op`", "`custom_op`", "Share of its overhead", "Target"], rows))


if __name__ == "__main__":
    main()
