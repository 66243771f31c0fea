"""Times contestants in turn, checks each result, and keeps the medians."""

from __future__ import annotations

import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.c_driver import Driver
from benchmarks.contestants import PEERS, C, CudaExt, Loop


@dataclass
class Trial:
    """One contestant's entry. Only `run` is timed; `check` raises if its result is wrong."""

    run: Loop
    prepare: Callable[[], object]
    check: Callable[[int], object]


def require_equal(actual: Any, expected: Any) -> None:
    if not np.array_equal(actual, expected):
        raise AssertionError("the result is wrong")


class Contest:
    """`rows` maps each work's key to `values`, by contestant, and to `nbytes` if it is a copy."""

    def __init__(self, on_gpu: bool, peers: Iterable[str], quick: bool) -> None:
        self.quick = quick
        self.random = np.random.default_rng(0)
        self.driver = Driver(on_gpu)
        self.rows: dict[str, dict[str, Any]] = {}
        self.failures: list[str] = []
        self.contestants: dict[str, Any] = {}
        for kind in (CudaExt, C, *(PEERS[name] for name in peers if on_gpu)):
            try:
                self.contestants[kind.name] = kind(self.driver)
            except ImportError as error:
                print(f"{kind.name} is left out: {error}", file=sys.stderr)
            except Exception:
                self.note_failure("set-up", kind.name)

    def note_failure(self, key: str, name: str) -> None:
        self.failures.append(f"{key}, {name}: {sys.exc_info()[1]!r}")
        traceback.print_exc()

    def enter(self, method: str, make: Callable[[Any], Trial]) -> dict[str, Trial]:
        """The trials of all the contestants that have `method`."""
        trials = {}
        for name, contestant in self.contestants.items():
            try:
                if hasattr(contestant, method):
                    trials[name] = make(contestant)
            except Exception:
                self.note_failure(method, name)
        return trials

    def race(
        self,
        key: str,
        trials: dict[str, Trial],
        *,
        rounds: int,
        count: int = 1,
        nbytes: int | None = None,
        warm_up: bool = True,
        during: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        """Records the seconds for each of `count` repeats: the median over `rounds`."""
        samples: dict[str, list[float]] = {name: [] for name in trials}
        for _ in range(warm_up + (min(rounds, 2) if self.quick else rounds)):
            for name in self.random.permutation(list(samples)).tolist():
                trial = trials[name]
                try:
                    trial.prepare()
                    self.driver.wait()
                    with during():
                        start = time.perf_counter()
                        trial.run(count)
                        seconds = time.perf_counter() - start
                    self.driver.wait()
                    trial.check(count)
                    samples[name].append(seconds / count)
                except Exception:
                    self.note_failure(key, name)
                    del samples[name]
        medians = {name: statistics.median(times[warm_up:]) for name, times in samples.items()}
        self.rows[key] = {"values": medians, "nbytes": nbytes}
