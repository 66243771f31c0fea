"""Timing the work that a function queues."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

from cuda_ext._core import current_stream, synchronize

_WARM_UP_SECONDS, _MOST_WARM_UPS = 0.02, 10
_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 0.2, 5, 200


class Timing(NamedTuple):
    """What timeit() measured, in milliseconds for one call."""

    median_ms: float
    min_ms: float
    runs: int

    def __repr__(self) -> str:
        """To three digits, which is more than a repeat would confirm."""
        median, least = (float(f"{each:.3g}") for each in self[:2])
        return f"Timing(median_ms={median}, min_ms={least}, runs={self.runs})"


def _run_once(fn: Callable[[], object]) -> float:
    stream = current_stream()
    start = stream.record()
    fn()
    stream._join()
    end = stream.record()
    end.synchronize()
    return start.elapsed_ms(end)


def _run_for(fn: Callable[[], object], seconds: float, fewest: int, most: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < fewest or (len(times) < most and time.perf_counter() < deadline):
        times.append(_run_once(fn))
    return times


def timeit(fn: Callable[[], object]) -> Timing:
    """Warm up, then time with events the work that `fn()` queues on the current device.

    `fn` runs at least six times. Each run starts on an idle device, so it includes the
    few microseconds that the first launch takes to get there.
    """
    if not callable(fn):
        raise TypeError(f"timeit() takes a function of no arguments, not {type(fn).__name__}")
    synchronize()
    _run_for(fn, _WARM_UP_SECONDS, 1, _MOST_WARM_UPS)
    times = sorted(_run_for(fn, _SECONDS, _FEWEST_RUNS, _MOST_RUNS))
    middle = len(times) // 2
    return Timing((times[middle] + times[~middle]) / 2, times[0], len(times))
