"""One call into NVRTC or nvJitLink, in a process of its own."""

from __future__ import annotations

import contextlib
import marshal
import os
import subprocess
import sys
import threading
from typing import Any, Literal

from cuda_ext import _compiler

_SCRIPT = os.path.join(os.path.dirname(__file__), "worker_main.py")


def _exchange(process: subprocess.Popen[bytes], request: bytes, outputs: list[bytes]) -> None:
    outputs += process.communicate(request)


class Worker:
    """Starts when it is made, or raises OSError. Dropping it ends the process."""

    _process: subprocess.Popen[bytes] | None = None

    def __init__(self, task: Literal["compile", "link"], *arguments: Any) -> None:
        # Embedded and frozen applications put themselves there.
        if "python" not in os.path.basename(sys.executable or "").lower():
            raise OSError(f"sys.executable is {sys.executable!r}, which is not Python")
        self._owner = os.getpid()
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", _SCRIPT, _compiler.__file__, task],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        # On a thread, so that the caller need not wait for the process to start reading.
        self._outputs: list[bytes] = []
        exchange = (self._process, marshal.dumps(arguments), self._outputs)
        self._thread = threading.Thread(target=_exchange, args=exchange, daemon=True)
        self._thread.start()

    def wait(self) -> tuple[Any, bytes]:
        """The answer, or None after a crash; and what the process printed."""
        self._thread.join()
        answer, printed = self._outputs or (b"", b"")
        with contextlib.suppress(EOFError, ValueError):
            return marshal.loads(answer), printed
        return None, printed

    def __del__(self) -> None:
        if self._process and self._owner == os.getpid():
            self._process.kill()
