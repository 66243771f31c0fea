"""Shows that a long build is alive, on a terminal or in a notebook, and leaves nothing behind."""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator

from cuda_ext._interop.ipython.display import status_line

_AFTER_S, _EVERY_S = 2.0, 0.5
_LONGEST_NAME = 30  # so that the line does not wrap

_Show = Callable[[str], None]  # "" takes the line away


def _on_terminal(line: str) -> None:
    sys.stderr.write(f"\r{line}\x1b[K")
    sys.stderr.flush()


def _display() -> _Show | None:
    if in_notebook := status_line():
        return in_notebook
    with contextlib.suppress(AttributeError, ValueError):  # it may be None, or closed
        return _on_terminal if sys.stderr.isatty() else None
    return None


def _tick(show: _Show, name: str, done: threading.Event) -> None:
    start = time.monotonic()
    if done.wait(_AFTER_S):
        return
    name = "".join(filter(str.isprintable, os.path.basename(name)))[-_LONGEST_NAME:]
    with contextlib.suppress(OSError, ValueError):
        while not done.is_set():
            show(f"cuda_ext: compiling {name}, {time.monotonic() - start:.0f} s")
            done.wait(_EVERY_S)
        show("")


@contextlib.contextmanager
def shown(name: str) -> Iterator[None]:
    show = _display()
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
