"""The small calls: host time for each, in batches that the driver's queue can hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.contest import Contest, Trial, require_equal
from benchmarks.contestants import GRAPH_LAUNCHES, THREADS, Loop

BATCH = 200
ROUNDS = 61
LINE = np.dtype([("tag", "i1"), ("slope", "f8"), ("offset", "f4"), ("n", "i4")], align=True)


class Sums:
    """The arrays of a kernel that adds to `y`. Values are small integers, so sums are exact."""

    def __init__(self, contest: Contest, owner: Any) -> None:
        self.contest = contest
        self.x, self.y = owner.empty(THREADS, "f4"), owner.empty(THREADS, "f4")
        self.addresses = owner.address(self.x), owner.address(self.y)
        self.host_x, self.table, self.out = (np.zeros(THREADS, "f4") for _ in range(3))

    def prepare(self) -> None:
        self.host_x[:], self.table[:] = self.contest.random.integers(1, 50, (2, THREADS))
        self.out[:] = 0
        self.contest.driver.write(self.addresses[0], self.host_x)
        self.contest.driver.write(self.addresses[1], self.out)

    def trial(self, run: Loop, addend: Callable[[], Any], reads_back: bool = False) -> Trial:
        def check(count: int) -> None:
            y = self.contest.driver.read(self.addresses[1], THREADS, "f4")
            require_equal(self.out if reads_back else y, count * addend())

        return Trial(run, self.prepare, check)

    def axpy(self) -> np.ndarray:
        return 2 * self.host_x

    def axpy_table(self) -> np.ndarray:
        return 2 * self.host_x + self.table[0] + self.table[-1]


def race(
    contest: Contest,
    method: str,
    make: Callable[[Callable[..., Loop], Sums], Trial],
    count: int = BATCH,
    owner: Any = None,
) -> None:
    trials = contest.enter(method, lambda c: make(getattr(c, method), Sums(contest, owner or c)))
    contest.race(method, trials, rounds=ROUNDS, count=count)


def plain(work: Callable[..., Loop], sums: Sums) -> Trial:
    return sums.trial(work(sums.x, sums.y), sums.axpy)


def launch(contest: Contest) -> None:
    """Launches, symbol writes, graphs and allocation."""
    trials = contest.enter("launch", lambda c: plain(c.launch, Sums(contest, c)))
    keywords = contest.enter(
        "launch_keywords", lambda c: plain(c.launch_keywords, Sums(contest, c))
    )
    trials.update({f"{name}, by keyword": trial for name, trial in keywords.items()})
    contest.race("launch", trials, rounds=ROUNDS, count=BATCH)

    race(contest, "write_and_launch", lambda w, s: s.trial(w(s.table, s.x, s.y), s.axpy_table))
    race(
        contest,
        "round_trip",
        lambda w, s: s.trial(w(s.table, s.x, s.y, s.out), s.axpy_table, reads_back=True),
        count=50,
    )
    line = np.array([(1, 3.0, 4.0, THREADS)], LINE)[0]
    race(
        contest, "launch_struct", lambda w, s: s.trial(w(line, s.x, s.y), lambda: 3 * s.host_x + 5)
    )
    race(
        contest,
        "graph",
        lambda w, s: s.trial(w(s.x, s.y), lambda: GRAPH_LAUNCHES * s.axpy()),
        count=5,
    )
    trials = contest.enter("allocate", lambda c: allocation(contest, c))
    contest.race("allocate", trials, rounds=ROUNDS, count=BATCH)


def allocation(contest: Contest, contestant: Any) -> Trial:
    count, dtype = 1 << 20, np.dtype("f4")

    def check(_: int) -> None:
        first, second = contestant.empty(count, dtype), contestant.empty(count, dtype)
        if abs(contestant.address(first) - contestant.address(second)) < count * dtype.itemsize:
            raise AssertionError("two live arrays overlap")

    return Trial(contestant.allocate(count, dtype), lambda: None, check)


def tensors(contest: Contest) -> None:
    """A launch on two PyTorch tensors."""
    if "PyTorch" in contest.contestants:
        race(contest, "launch_tensors", plain, owner=contest.contestants["PyTorch"])
