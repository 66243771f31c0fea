"""Shows how far a long kernel on the CPU device has come, while a thread waits for it."""

from __future__ import annotations

import contextlib
import threading

from cuda_ext import _status

_waiter = threading.local()


def show(kernel: bytes | None, finished: int, blocks: int, seconds: float) -> None:
    """With no kernel, takes the line away."""
    if not hasattr(_waiter, "display"):
        _waiter.display, _waiter.second = _status.display(), None
    display, line = _waiter.display, ""
    if kernel is None:
        del _waiter.display
    elif _waiter.second == int(seconds):
        return
    else:
        _waiter.second = int(seconds)
        name = _status.short_name(kernel.decode(errors="replace"))
        line = f"cuda_ext: running {name}, {finished:,} of {blocks:,} blocks, {int(seconds)} s"
    if display:
        with contextlib.suppress(OSError, ValueError):
            display(line)
