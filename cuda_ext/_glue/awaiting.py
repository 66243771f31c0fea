"""`await event`: one thread looks at the awaited events between naps, and wakes their tasks.

The driver's own ways cost more. A host callback holds up its stream, and is skipped after a fault;
and once 56 events that can wake a thread are pending, recording another one blocks.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import Generator
from typing import Any

from cuda_ext._core import Event

_NAP_SHARE = 1 / 16  # of the time that the newest task has waited, which bounds how late it wakes
_LONGEST_NAP, _NAP_FOR_EACH_EVENT, _LINGERING = 5e-3, 30e-6, 0.1  # seconds


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class _Watcher:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waits: dict[asyncio.Future[None], Event] = {}
        self._newest = 0.0
        self._is_running = False

    def add(self, future: asyncio.Future[None], event: Event) -> None:
        with self._changed:
            if not self._is_running:
                threading.Thread(target=self._run, name="cuda_ext-await", daemon=True).start()
                self._is_running = True
            self._waits[future], self._newest = event, time.monotonic()
            self._changed.notify()

    def discard(self, future: asyncio.Future[None]) -> None:
        with self._changed:
            self._waits.pop(future, None)

    def _look(self) -> int:
        """Returns how many events it looked at."""
        with self._changed:
            waits = self._waits.copy()
        is_over = {event: event._is_over() for event in set(waits.values())}
        for future, event in waits.items():
            if is_over[event] or future.get_loop().is_closed():
                self.discard(future)
                with contextlib.suppress(RuntimeError):  # its loop has closed
                    future.get_loop().call_soon_threadsafe(_wake, future)
        return len(is_over)

    def _run(self) -> None:
        while True:
            count = self._look()
            with self._changed:
                if self._waits:
                    nap = min((time.monotonic() - self._newest) * _NAP_SHARE, _LONGEST_NAP)
                    self._changed.wait(max(nap, count * _NAP_FOR_EACH_EVENT))
                elif not self._changed.wait(_LINGERING) and not self._waits:
                    self._is_running = False
                    return


_watcher = _Watcher()


def wait(event: Event) -> Generator[Any, None, None]:
    if event._is_over():
        yield  # or a loop of short kernels would starve the other tasks
    else:
        future = asyncio.get_running_loop().create_future()
        _watcher.add(future, event)
        try:
            yield from future
        finally:
            _watcher.discard(future)
    event._finish()  # which raises a fault, and shows device printf
