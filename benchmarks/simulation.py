"""A small simulation that rewrites a struct constant at each step: from upload to download."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.c_driver import call, output_of
from benchmarks.contest import Contest, Trial
from benchmarks.contestants import THREADS, CudaExt

HEATING = np.dtype([("rate", "f4"), ("power", "f4"), ("cell", "i4")])
RATE = 0.25
Simulate = Callable[[np.ndarray, int], np.ndarray]


def with_numpy(heat: np.ndarray, steps: int) -> np.ndarray:
    heat = heat.astype("f8")
    for t in range(steps):
        heat += RATE * (np.roll(heat, 1) + np.roll(heat, -1) - 2 * heat)
        heat[7 * t % heat.size] += t % 10
    return heat


def with_cuda_ext(ours: Any, block: Callable[[], Any]) -> Simulate:
    heating, diffuse = ours.module.symbols["heating"], ours.module.kernels["diffuse"]

    def simulate(heat: np.ndarray, steps: int) -> np.ndarray:
        a, b, n = ours.cx.to_device(heat), ours.cx.empty_like(heat), heat.size
        with block():
            for t in range(steps):
                heating.copy_from({"rate": RATE, "power": t % 10, "cell": 7 * t % n})
                diffuse(a, b, n, threads=n)
                a, b = b, a
        return a.to_numpy()

    return simulate


def with_cupy(cupy: Any) -> Simulate:
    heating, diffuse = cupy.module.get_global("heating"), cupy.module.get_function("diffuse")
    record = np.zeros(1, HEATING)

    def simulate(heat: np.ndarray, steps: int) -> np.ndarray:
        a, b, n = cupy.cp.asarray(heat), cupy.cp.empty(heat.shape, heat.dtype), heat.size
        grid, size, address = (n // THREADS,), np.int32(n), record.ctypes.data
        for t in range(steps):
            record[0] = RATE, t % 10, 7 * t % n
            heating.copy_from_host_async(address, HEATING.itemsize)
            diffuse(grid, (THREADS,), (a, b, size))
            a, b = b, a
        return a.get()

    return simulate


def with_c(c: Any, cells: int) -> Simulate:
    heating = output_of(c.driver.cuModuleGetGlobal, None, c.module, b"heating")
    given = c.kernel("diffuse"), heating, c.empty(cells, "f4"), c.empty(cells, "f4")

    def simulate(heat: np.ndarray, steps: int) -> np.ndarray:
        result = heat.copy()
        call(c.loops.simulate, *given, result, cells, steps)
        return result

    return simulate


def simulation(contest: Contest) -> None:
    """10,000 steps of heat along a ring of 4,096 cells, with a new struct constant for each."""
    cells, steps = (THREADS, 50) if contest.quick else (4096, 10_000)
    heat = contest.random.random(cells, "f4")
    expected = with_numpy(heat, steps)
    ours = CudaExt(contest.driver)  # a module of its own, whose symbols' `ptr` nobody has read

    def trial(simulate: Simulate) -> Trial:
        results: list[np.ndarray] = []
        return Trial(
            lambda _: results.append(simulate(heat, steps)),
            results.clear,
            lambda _: np.testing.assert_allclose(results[0], expected, rtol=1e-3),
        )

    trials = {
        "cuda_ext": trial(with_cuda_ext(ours, ours.cx.batch)),
        "cuda_ext, unbatched": trial(with_cuda_ext(ours, contextlib.nullcontext)),
        "C": trial(with_c(contest.contestants["C"], cells)),
    }
    if "CuPy" in contest.contestants:
        trials["CuPy"] = trial(with_cupy(contest.contestants["CuPy"]))
    contest.race("simulation", trials, rounds=5)
