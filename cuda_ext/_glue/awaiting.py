"""`await event`: a thread sleeps in the driver until the event is done, and then wakes the task."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Generator
from typing import Any

from cuda_ext._core import Event

# The events of one stream, in the order in which they finish, and one thread that sees to them.
_Line = deque[tuple[Event, asyncio.Future[None]]]
_lines: dict[int, list[_Line]] = {}
_lock = threading.Lock()


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def _serve(stream: int, line: _Line) -> None:
    while True:
        event, future = line[0]
        event._sleep()
        with contextlib.suppress(RuntimeError):  # its loop has closed
            future.get_loop().call_soon_threadsafe(_wake, future)
        with _lock:
            line.popleft()
            if not line:
                _lines[stream].remove(line)
                if not _lines[stream]:
                    del _lines[stream]
                return


def _enqueue(event: Event, future: asyncio.Future[None]) -> None:
    stream, serial = event._place
    with _lock:
        # Behind a later event, it would be late.
        line = next((x for x in _lines.get(stream, ()) if x[-1][0]._place[1] <= serial), None)
        if line is not None:
            line.append((event, future))
            return
        line = deque([(event, future)])
        threading.Thread(None, _serve, "cuda_ext-await", (stream, line), daemon=True).start()
        _lines.setdefault(stream, []).append(line)


def wait(event: Event) -> Generator[Any, None, None]:
    if not event.done:
        future = asyncio.get_running_loop().create_future()
        _enqueue(event, future)
        yield from future
    event.synchronize()  # which raises a fault, and shows device printf
