"""A line that shows, on a terminal or in a notebook, that something long is alive."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable

from cuda_ext._interop.ipython.display import status_line

_LONGEST_NAME = 30  # so that the line does not wrap

Show = Callable[[str], None]  # "" takes the line away


def _on_terminal(line: str) -> None:
    sys.stderr.write(f"\r{line}\x1b[K")
    sys.stderr.flush()


def display() -> Show | None:
    if in_notebook := status_line():
        return in_notebook
    with contextlib.suppress(AttributeError, ValueError):  # it may be None, or closed
        return _on_terminal if sys.stderr.isatty() else None
    return None


def short_name(name: str) -> str:
    return "".join(filter(str.isprintable, name))[-_LONGEST_NAME:]
