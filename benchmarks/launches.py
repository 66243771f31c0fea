"""The small calls: host time for each, in runs that the driver's queue can hold."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from benchmarks.contest import Contest, Trial, require_equal
from benchmarks.contestants import GRAPH_LAUNCHES, THREADS, Loop, loop

CALLS = 200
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
    count: int = CALLS,
    owner: Any = None,
    during: Callable[[], Any] = nullcontext,
) -> None:
    trials = contest.enter(method, lambda c: make(getattr(c, method), Sums(contest, owner or c)))
    contest.race(method, trials, rounds=ROUNDS, count=count, during=during)


def plain(work: Callable[..., Loop], sums: Sums) -> Trial:
    return sums.trial(work(sums.x, sums.y), sums.axpy)


def launch(contest: Contest) -> None:
    """Launches, symbol writes, graphs and allocation."""
    trials = contest.enter("launch", lambda c: plain(c.launch, Sums(contest, c)))
    keywords = contest.enter(
        "launch_keywords", lambda c: plain(c.launch_keywords, Sums(contest, c))
    )
    trials.update({f"{name}, by keyword": trial for name, trial in keywords.items()})
    contest.race("launch", trials, rounds=ROUNDS, count=CALLS)
    times = contest.rows["launch"]["values"]
    by_keyword = {"cuda_ext": times.pop("cuda_ext, by keyword"), "C": times["C"]}
    contest.rows["launch_keywords"] = {"values": by_keyword, "nbytes": None}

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
    contest.race("allocate", trials, rounds=ROUNDS, count=CALLS)


def allocation(contest: Contest, contestant: Any) -> Trial:
    count, dtype = 1 << 20, np.dtype("f4")

    def check(_: int) -> None:
        first, second = contestant.empty(count, dtype), contestant.empty(count, dtype)
        if abs(contestant.address(first) - contestant.address(second)) < count * dtype.itemsize:
            raise AssertionError("two live arrays overlap")

    return Trial(contestant.allocate(count, dtype), lambda: None, check)


def write(contest: Contest, name: str, value: Any) -> Trial:
    symbol = contest.contestants["cuda_ext"].module.get_global(name)
    expected = np.zeros(symbol.shape, symbol.dtype)
    for key, part in value.items() if isinstance(value, dict) else [(..., value)]:
        expected[key] = part
    return Trial(
        loop("symbol.copy_from(value)", symbol=symbol, value=value),
        lambda: contest.driver.write(symbol.ptr, np.zeros(symbol.nbytes, "u1")),
        lambda _: require_equal(
            contest.driver.read(symbol.ptr, symbol.nbytes, "u1"), expected.reshape(-1).view("u1")
        ),
    )


def values(contest: Contest) -> None:
    """Symbol writes from Python's values, beside those from an array of as many bytes."""
    settings = {"dt": 0.01, "damping": 0.99, "step": 7, "wraps": True}
    settings |= {"wind": (1.0, 0.0, 0.5), "bounds": [-1.0, 1.0], "time": 0.07}
    for key, ours, array in [
        ("write_dict", ("settings", settings), ("settings_as_floats", np.ones(12, "f4"))),
        ("write_list", ("gravity", [0.0, -9.8, 0.1]), ("gravity", np.ones(3, "f4"))),
    ]:
        trials = {"cuda_ext": write(contest, *ours), "an array": write(contest, *array)}
        contest.race(key, trials, rounds=ROUNDS, count=CALLS)


def rotation(work: Callable[..., Loop], sums: list[Sums]) -> Trial:
    """A run goes once through all of them."""
    trials = [each.trial(work, each.axpy) for each in sums]
    return Trial(
        work([(each.x, each.y) for each in sums]),
        lambda: [trial.prepare() for trial in trials],
        lambda count: [trial.check(count // len(sums)) for trial in trials],
    )


def export(torch: Any, owner: Any) -> Trial:
    array, box = owner.empty(THREADS, "f4"), [None]
    return Trial(
        loop("box[0] = take(array)", take=torch.from_dlpack, array=array, box=box),
        lambda: box.__setitem__(0, None),
        lambda _: require_equal(
            (box[0].data_ptr(), *box[0].shape), (owner.address(array), THREADS)
        ),
    )


def tensors(contest: Contest) -> None:
    """Launches on the arrays of PyTorch and CuPy, and exports to PyTorch."""
    contestants = contest.contestants
    if "CuPy" in contestants:
        race(contest, "launch_cupy", plain, owner=contestants["CuPy"])
    if "PyTorch" not in contestants:
        return
    owner = contestants["PyTorch"]
    torch = owner.torch
    race(contest, "launch_tensors", plain, owner=owner)
    sums = [Sums(contest, owner) for _ in range(CALLS)]
    trials = contest.enter("launch_rotating", lambda c: rotation(c.launch_rotating, sums))
    contest.race("launch_rotating", trials, rounds=ROUNDS, count=CALLS)
    side = torch.cuda.Stream()
    race(contest, "launch_side_stream", plain, owner=owner, during=lambda: torch.cuda.stream(side))
    exporters = [name for name in ("cuda_ext", "CuPy") if name in contestants]
    trials = {name: export(torch, contestants[name]) for name in exporters}
    contest.race("from_dlpack", trials, rounds=ROUNDS, count=CALLS)
