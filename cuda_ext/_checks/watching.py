"""Turns the CPU device's observers on and off, and hands out what they count."""

from __future__ import annotations

import atexit
import collections
import contextlib
import functools
import itertools
import json
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from cuda_ext import _core

if TYPE_CHECKING:
    from cuda_ext._compile.program import Program

# The paths are as the PTX has them. The innermost line comes first, then those that called it.
Stack = tuple[tuple[str, int], ...]

HAZARDS, COUNTS = 1, 2  # as in csrc/driver/entry_points.h
_KEPT_PROGRAMS = 256


class Count(NamedTuple):
    """What ran at one stack of source lines. The stack is empty in PTX with no `.loc`."""

    program: Program | None
    stack: Stack
    instructions: int  # each for a whole warp
    active_lanes: int  # summed over the instructions
    requests: int
    sectors: int
    bank_conflicts: int


class _Family:
    """A program and those that extend it, which take its place in a module."""

    def __init__(self) -> None:
        self.tag = next(_numbers)
        self.programs: weakref.WeakSet[Program] = weakref.WeakSet()


_lock = threading.RLock()
_numbers = itertools.count(1)
_family_of: weakref.WeakKeyDictionary[Program, _Family] = weakref.WeakKeyDictionary()
_families: weakref.WeakValueDictionary[int, _Family] = weakref.WeakValueDictionary()
# A report can come after its module is gone, so programs live on while something watches.
_held: set[Program] = set()
_recent: collections.deque[Program] = collections.deque(maxlen=_KEPT_PROGRAMS)
_depths = {HAZARDS: 0, COUNTS: 0}
_receivers: list[Callable[[list[Count]], None]] = []


def tag(program: Program, earlier: Program, is_watched: bool) -> int:
    """The number by which the CPU device's reports name a program that is being loaded.

    `earlier` is the same, or the one that it extends by a template instance.
    """
    with _lock:
        family = _family_of.get(earlier) or _Family()
        family.programs.add(program)
        _family_of[program] = _families[family.tag] = family
        if _depths[COUNTS]:
            _held.add(program)
        elif is_watched:
            _recent.append(program)
        if is_watched and not any(_depths.values()):
            _wait_at_exit()
        return family.tag


@functools.cache
def _wait_at_exit() -> None:
    """With CUDA_EXT_CHECK, no block's end waits for the last of the work."""
    process = os.getpid()
    atexit.register(lambda: _core.synchronize() if os.getpid() == process else None)


def program_with(number: int) -> Program | None:
    with _lock:
        family = _families.get(number)
        return max(
            family.programs if family else (), key=lambda each: len(each.instances), default=None
        )


def as_stack(lines: list[tuple[str, int]]) -> Stack:
    return tuple((path, number) for path, number in lines)


def _require_cpu_device(what: str) -> None:
    if _core.driver() != "cpu":
        raise _core.NotSupportedError(
            f"{what} needs the CPU device, and this process uses a GPU. Set CUDA_EXT_DRIVER=cpu "
            "before Python starts, or run pytest with --cuda-driver=cpu."
        )


def _change(mode: int, step: int) -> None:
    with _lock:
        _depths[mode] += step
        _core._watch(sum(each for each, depth in _depths.items() if depth))
        if step > 0:
            _held.update(_family_of)
        elif not any(_depths.values()):
            _held.clear()
            _recent.clear()


def hand_out_counts() -> None:
    """Gives every receiver what has run since the last time. Does not wait."""
    with _lock:
        rows = json.loads(_core._take_counts().decode(errors="surrogateescape"))
        counts = [Count(program_with(row[0]), as_stack(row[1]), *row[2:]) for row in rows]
        for receive in _receivers:
            receive(counts)


@contextlib.contextmanager
def watching(mode: int, what: str) -> Iterator[None]:
    """Waits before and after, so that exactly the work of the block is watched."""
    _require_cpu_device(what)
    _core.synchronize()
    _change(mode, 1)
    try:
        yield
        _core.synchronize()
    except Exception:
        # What is still queued must not fail a later, innocent wait.
        with contextlib.suppress(_core.CudaError, ValueError):
            _core.synchronize()
        raise
    finally:
        if mode == COUNTS:
            hand_out_counts()
        _change(mode, -1)


@contextlib.contextmanager
def counting(what: str, receive: Callable[[list[Count]], None]) -> Iterator[None]:
    """`receive` gets the counts of the block's work, in one or more lots."""
    with contextlib.ExitStack() as at_the_end, watching(COUNTS, what):
        with _lock:
            hand_out_counts()
            _receivers.append(receive)
        at_the_end.callback(_receivers.remove, receive)
        yield
