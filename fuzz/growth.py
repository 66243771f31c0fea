"""Looks for texts on which a reader takes worse than linear time, which short inputs never show.

python fuzz/growth.py [source tools]

Each run of a few tokens in each seed is repeated, with and without the text that follows it.
"""

from __future__ import annotations

import re
import signal
import sys
import time
from collections.abc import Callable, Iterator

from text_readers import GROUPS

LONGEST_RUN = 4
MOST_SECONDS = 2
# Four times the text may take this many times as long. A quadratic reader takes 16.
MOST_GROWTH = 9
SIZES = (1 << 11, 1 << 13, 1 << 15, 1 << 17)
LEAST_SECONDS = 0.0003  # anything shorter is noise


def stop(*_: object) -> None:
    raise TimeoutError


def seconds(reader: Callable[[str], object], text: str) -> float:
    start = time.perf_counter()
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    try:
        reader(text)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return time.perf_counter() - start


def is_linear(reader: Callable[[str], object], before: str, run: str, after: str) -> bool:
    earlier = 0.0
    for size in SIZES:
        try:
            taken = seconds(reader, before + run * (size // len(run)) + after)
        except TimeoutError:
            return False
        if earlier and (taken < LEAST_SECONDS or taken < MOST_GROWTH * earlier):
            return True
        earlier = taken
    return False


def cuts(seed: str) -> Iterator[tuple[str, str, str]]:
    tokens = re.findall(r"\w+|.", seed, re.DOTALL)
    for start in range(len(tokens)):
        for end in range(start + 1, min(start + LONGEST_RUN, len(tokens)) + 1):
            before, run = "".join(tokens[:start]), "".join(tokens[start:end])
            yield before, run, "".join(tokens[end:])
            yield before, run, "?"


def main() -> int:
    signal.signal(signal.SIGVTALRM, stop)
    failures = 0
    for name in sys.argv[1:] or GROUPS:
        cases = [case for seed in GROUPS[name].seeds() for case in cuts(seed)]
        for reader in GROUPS[name].readers:
            slow: set[str] = set()
            for before, run, after in cases:
                if not any(each in run for each in slow) and not is_linear(
                    reader, before, run, after
                ):
                    slow.add(run)
                    print(
                        f"{reader.__name__}: {before[-40:]!r} + n * {run!r} + {after[:20]!r}",
                        flush=True,
                    )
            failures += len(slow)
        print(f"{name}: {len(cases):,} repetitions", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
