"""Shows that a long build is alive, on a terminal or in a notebook, and leaves nothing behind."""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Iterator

from cuda_ext import _status

_AFTER_S, _EVERY_S = 2.0, 0.5


def _tick(show: _status.Show, name: str, done: threading.Event) -> None:
    start = time.monotonic()
    if done.wait(_AFTER_S):
        return
    name = _status.short_name(os.path.basename(name))
    with contextlib.suppress(OSError, ValueError):
        while not done.is_set():
            show(f"cuda_ext: compiling {name}, {time.monotonic() - start:.0f} s")
            done.wait(_EVERY_S)
        show("")


@contextlib.contextmanager
def shown(name: str) -> Iterator[None]:
    show = _status.display()
    if show is None:
        yield
        return
    done = threading.Event()
    # A notebook knows the cell by the context.
    arguments = (_tick, show, name, done)
    thread = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
