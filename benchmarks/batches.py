"""Loops of small steps with new values in each, timed to completion."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.c_driver import bind, call, output_of
from benchmarks.contest import Contest, Trial, require_equal
from benchmarks.contestants import THREADS, CudaExt

CHAIN_STEPS = 8
CLOCK_RATE_KHZ = 13  # the attribute's number


class Steps:
    """A launch with each of `values`; with `writes`, after a write of that row of `tables`."""

    def __init__(self, contest: Contest, writes: bool, kernel_us: int, reads: bool) -> None:
        self.contest, self.writes, self.reads = contest, writes, reads
        self.count = 64 if contest.quick else 200 if kernel_us or reads else 1000
        khz = output_of(contest.driver.cuDeviceGetAttribute, CLOCK_RATE_KHZ, 0)
        self.cycles = 0 if contest.quick else kernel_us * khz // 1000
        self.values = contest.random.integers(0, 1 << 30, self.count, dtype="u4")
        self.tables = contest.random.integers(0, 1 << 30, (self.count, 256), dtype="u4")
        self.tables *= writes
        self.zeros, self.out = np.zeros(THREADS, "u4"), np.zeros(THREADS, "u4")
        self.expected = 0
        for addend in (self.values + self.tables[:, 0] + self.tables[:, -1]).tolist():
            self.expected = (self.expected * 3 + addend) % 2**32

    def check(self, state: np.ndarray) -> None:
        require_equal(self.out if self.reads else state, self.zeros + np.uint32(self.expected))

    def in_python(self, block: Callable[[], Any]) -> Trial:
        """It reads no `ptr`, here or in another section, since such memory is never batched."""
        ours = CudaExt(self.contest.driver)
        mix, salts = ours.kernel("mix"), ours.module.symbols["salts"]
        state, out, cycles = ours.cx.empty(THREADS, "u4"), self.out, self.cycles
        steps = list(zip(self.values.tolist(), self.tables, strict=True))
        writes, reads = self.writes, self.reads

        def run(_: int) -> None:
            with block():
                for value, table in steps:
                    if writes:
                        salts.copy_from(table)
                    mix(value, state, cycles)
                    if reads:
                        state.copy_to(out)
            ours.cx.synchronize()

        def prepare() -> None:
            state.fill(0)
            salts.fill(0)
            ours.cx.synchronize()

        return Trial(run, prepare, lambda _: self.check(state.to_numpy()))

    def in_c(self, chained: bool) -> Trial:
        c, driver = self.contest.contestants["C"], self.contest.driver
        salts = output_of(driver.cuModuleGetGlobal, None, c.module, b"salts")
        state, tables = c.empty(THREADS, "u4"), self.tables if self.writes else None
        given = c.kernel("mix"), salts, state, self.cycles, self.values, tables
        if chained:
            chain = ctypes.create_string_buffer(1024)
            graph = output_of(driver.cuGraphCreate, 0)
            # A kernel may not write the constants of its own module.
            writer = output_of(driver.cuModuleLoadData, driver.image)
            given = *given, output_of(driver.cuModuleGetFunction, writer, b"put_salts"), chain
            call(driver.loops.add_steps, *given, graph, CHAIN_STEPS)
            executable = output_of(driver.cuGraphInstantiateWithFlags, graph, 0)
            run = bind(driver.loops.chained_steps, *given, executable, CHAIN_STEPS)
        else:
            run = bind(driver.loops.plain_steps, *given, self.out if self.reads else None)

        def prepare() -> None:
            driver.write(state, self.zeros)
            driver.write(salts, self.zeros)

        return Trial(run, prepare, lambda _: self.check(driver.read(state, THREADS, "u4")))


# Row: whether a step writes, the kernel's microseconds, whether a step reads.
ROWS = {
    "batch/launch": (False, 0, False),
    "batch/write": (True, 0, False),
    "batch/long/launch": (False, 20, False),
    "batch/long/write": (True, 20, False),
    "batch/read/launch": (False, 0, True),
    "batch/read/write": (True, 0, True),
}


def batch(contest: Contest) -> None:
    """Loops of launches and symbol writes in `cx.batch()`, beside plain calls and a graph in C."""
    cx = contest.contestants["cuda_ext"].cx
    for key, kind in ROWS.items():
        steps = Steps(contest, *kind)
        trials = {
            "cuda_ext": steps.in_python(cx.batch),
            "cuda_ext, unbatched": steps.in_python(contextlib.nullcontext),
            "C": steps.in_c(chained=False),
        }
        if not steps.reads:
            trials["C, graph"] = steps.in_c(chained=True)
        contest.race(key, trials, rounds=21, count=steps.count)
