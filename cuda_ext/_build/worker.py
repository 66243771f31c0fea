"""One call into NVRTC or nvJitLink, in a process of its own."""

from __future__ import annotations

import contextlib
import marshal
import os
import subprocess
import sys
from typing import Any, Literal

from cuda_ext import _compiler

_SCRIPT = os.path.join(os.path.dirname(__file__), "worker_main.py")


class Worker:
    """Starts when it is made, or raises OSError. Dropping it ends the process."""

    _process: subprocess.Popen[bytes] | None = None

    def __init__(self, task: Literal["compile", "link"], library: str, *arguments: Any) -> None:
        # Embedded and frozen applications put themselves there.
        if "python" not in os.path.basename(sys.executable or "").lower():
            raise OSError(f"sys.executable is {sys.executable!r}, which is not Python")
        self._owner = os.getpid()
        with open(os.memfd_create("cuda_ext"), "w+b") as request:
            marshal.dump((task, os.fsencode(library), *arguments), request)
            request.seek(0)
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", _SCRIPT, _compiler.__file__],
                stdin=request,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )

    def wait(self) -> tuple[Any, bytes]:
        """The answer, or None after a crash; and what the process printed."""
        assert self._process
        answer, printed = self._process.communicate()
        with contextlib.suppress(EOFError, ValueError):
            return marshal.loads(answer), printed
        return None, printed

    def __del__(self) -> None:
        if self._process and self._owner == os.getpid():
            with self._process:
                self._process.kill()
