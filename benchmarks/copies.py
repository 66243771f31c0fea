"""Copies between host and device, each timed until its data has arrived."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from benchmarks.contest import Contest, Trial, require_equal

MIB = 1 << 20
WINDOW = 1024


def noise(contest: Contest, nbytes: int) -> np.ndarray:
    """Random bytes that repeat at a prime distance, which no misplaced chunk matches."""
    return np.resize(contest.random.integers(0, 256, 1_000_003, dtype="u1"), nbytes)


class Copies:
    """Makes trials over one source and one target on the host, and an array for each contestant.

    Before each run some windows of the data get new values, and these are checked after it. With
    `thorough`, and for small copies, each trial's first run is checked in every byte.
    """

    def __init__(self, contest: Contest, nbytes: int, thorough: bool = True) -> None:
        self.contest, self.driver, self.thorough = contest, contest.driver, thorough
        self.source, self.target = noise(contest, nbytes), np.ones(nbytes, "u1")
        self.arrays = {
            name: contestant.empty(nbytes, "u1")
            for name, contestant in contest.contestants.items()
            if hasattr(contestant, "upload")
        }

    def trial(self, run: Any, address: int, source: np.ndarray, result: Any = None) -> Trial:
        """An upload of `source`; or a download, if `result()` gives the array that it filled."""
        size, random = source.size, self.contest.random
        whole = self.thorough or size <= 16 * MIB
        windows: list[slice] = []

        def prepare() -> None:
            starts = [0, max(size - WINDOW, 0), *random.integers(0, size, min(size >> 16, 16))]
            windows[:] = [slice(int(start), min(int(start) + WINDOW, size)) for start in starts]
            for window in windows:
                source.flat[window] = source.flat[window] + np.uint8(random.integers(1, 256))
            if whole:
                windows[:] = [slice(0, size)]
                if result and result() is not None:
                    result()[:] = 0
            for window in windows if result else ():
                self.driver.write(address + window.start, source[window])

        def check(_: int) -> None:
            nonlocal whole
            for window in windows:
                count = window.stop - window.start
                if result:
                    actual = result()[window]
                else:
                    actual = self.driver.read(address + window.start, count, "u1")
                require_equal(actual, source.ravel() if whole else source.flat[window])
            whole = False

        return Trial(run, prepare, check)

    def place(self, contestant: Any, nbytes: int) -> tuple[Any, int]:
        array = contestant.head(self.arrays[contestant.name], nbytes)
        return array, contestant.address(array)

    def upload(self, contestant: Any, host: np.ndarray) -> Trial:
        array, address = self.place(contestant, host.nbytes)
        work = contestant.upload if host.ndim == 1 else contestant.upload_rows
        return self.trial(work(array, host), address, host)

    def download(self, contestant: Any, host: np.ndarray) -> Trial:
        array, address = self.place(contestant, host.nbytes)
        run = contestant.download(array, host)
        return self.trial(run, address, self.source[: host.nbytes], lambda: host)

    def download_new(self, contestant: Any, keep: bool) -> Trial:
        """Each result replaces the last, which is freed in the timed call unless they are kept."""
        array, address = self.place(contestant, self.source.nbytes)
        box: list[Any] = [None]
        kept = []
        run = contestant.download_new(array, self.source.nbytes, box)
        trial = self.trial(run, address, self.source, lambda: box[0])
        return Trial(run, lambda: (keep and kept.append(box[0]), trial.prepare()), trial.check)

    def race_both_ways(self, prefix: str, nbytes: int, pinned: Any = None, **options: Any) -> None:
        """The contestant "C" copies ordinary memory, and "C, pinned" copies `pinned`."""
        c = self.contest.contestants["C"]
        for way, host in (("upload", self.source), ("download", self.target)):
            make = getattr(self, way)
            trials = self.contest.enter(way, lambda each: make(each, host[:nbytes]))  # noqa: B023
            if pinned is not None and nbytes <= pinned.nbytes:
                trials["C, pinned"] = make(c, pinned[:nbytes])
            self.contest.race(prefix + way, trials, nbytes=nbytes, **options)


def large_size(contest: Contest) -> int:
    return 4 * MIB if contest.quick else 256 * MIB


def pinned_noise(contest: Contest) -> np.ndarray:
    pinned = contest.driver.pinned(large_size(contest))
    pinned[:] = noise(contest, pinned.nbytes)
    return pinned


def copy(contest: Contest) -> None:
    """256 MiB up and down, into new arrays, and from half of each row."""
    nbytes = large_size(contest)
    copies = Copies(contest, nbytes)
    copies.race_both_ways("", nbytes, pinned_noise(contest), rounds=7)
    for key, keep, rounds in (("download_kept", True, 3), ("download_new", False, 3)):
        trials = contest.enter("download_new", lambda c: copies.download_new(c, keep))  # noqa: B023
        contest.race(key, trials, rounds=rounds, nbytes=nbytes)
    half = noise(contest, 2 * nbytes).reshape(-1, 65536)[:, :32768]
    trials = contest.enter("upload_rows", lambda c: copies.upload(c, half))
    contest.race("upload_rows", trials, rounds=3, nbytes=nbytes)


def series(contest: Contest) -> None:
    """1, 4 and 16 MiB both ways, one copy after another."""
    copies, pinned = Copies(contest, large_size(contest) // 16), pinned_noise(contest)
    for mebibytes in (1, 4, 16):
        nbytes = copies.source.nbytes * mebibytes // 16
        copies.race_both_ways(f"series/{mebibytes}/", nbytes, pinned, rounds=15, count=20)


def rearranged(contest: Contest) -> None:
    """256 MiB of float32 from float64 and back, and from a transposed array."""
    nbytes, driver = large_size(contest), contest.driver
    copies = Copies(contest, nbytes, thorough=False)
    floats = contest.random.random((nbytes // 4096 // 4, 4096), "f4")
    doubles = floats.astype("f8") / 3

    def trial(contestant: Any, method: str, host: np.ndarray, expected: np.ndarray) -> Trial:
        device = contestant.empty(host.size, "f4").reshape(host.shape)
        address, uploads = contestant.address(device), method != "download_converted"

        def prepare() -> None:
            if uploads:
                driver.write(address, copies.target)
            else:
                driver.write(address, expected)
                host.fill(0)

        def check(_: int) -> None:
            actual = driver.read(address, host.size, "f4") if uploads else host
            require_equal(actual.reshape(host.shape), expected)

        return Trial(getattr(contestant, method)(device, host), prepare, check)

    for method, host, expected in (
        ("upload_converted", doubles, doubles.astype("f4")),
        ("download_converted", doubles, floats),
        ("upload_transposed", floats.T, floats.T.copy()),
    ):
        trials = contest.enter(method, lambda c: trial(c, method, host, expected))  # noqa: B023
        trials["cuda_ext, plain"] = copies.upload(contest.contestants["cuda_ext"], copies.source)
        contest.race(method, trials, rounds=3, nbytes=nbytes)


def sweep(contest: Contest) -> None:
    """Every size from 4 B to 2 GiB, in steps of 4, both ways."""
    largest = 4 * MIB if contest.quick else 2048 * MIB
    copies, pinned = Copies(contest, largest, thorough=False), pinned_noise(contest)
    for nbytes in sorted({*(4**power for power in range(1, 16) if 4**power < largest), largest}):
        count = max(1, min(50, 4 * MIB // nbytes))
        rounds = 21 if nbytes <= 16 * MIB else 3 if nbytes <= 256 * MIB else 1
        # A copy this long is its own average, and the smaller ones have warmed everything up.
        options = {"rounds": rounds, "count": count, "warm_up": rounds > 1}
        copies.race_both_ways(f"sweep/{nbytes}/", nbytes, pinned, **options)


@contextmanager
def busy_thread() -> Iterator[None]:
    running = True

    def spin() -> None:
        while running:
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        running = False
        thread.join()


def busy(contest: Contest) -> None:
    """256 MiB both ways beside a Python thread that never stops."""
    nbytes = large_size(contest)
    copies = Copies(contest, nbytes, thorough=False)
    copies.race_both_ways("busy/", nbytes, rounds=3, during=busy_thread)


def two_cores(contest: Contest) -> None:
    """16 MiB and 256 MiB both ways, in a process that has two cores."""
    nbytes = large_size(contest)
    copies = Copies(contest, nbytes, thorough=False)
    copies.race_both_ways("two_cores/small/", nbytes // 16, rounds=15)
    copies.race_both_ways("two_cores/", nbytes, rounds=5)
