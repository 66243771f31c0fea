"""The progress of a kernel that takes long."""

import io
import re
import threading

import numpy as np
import pytest

import cuda_ext as cx

pytestmark = pytest.mark.cpu_device

SOURCE = """namespace slow {
__global__ void hold(volatile int *flag) { if (blockIdx.x == 4999) while (!*flag) {} }
}"""


def wait_with_stderr(monkeypatch, is_terminal, seconds):
    """The kernel ends once anything is shown, or after that long."""
    flag = cx.zeros(1, "i4", memory="pinned")
    on_host, stderr = np.asarray(flag), io.StringIO()
    kernel = cx.compile(SOURCE).kernels["slow::hold"]
    stderr.isatty, stderr.flush = lambda: is_terminal, lambda: on_host.fill(1)
    monkeypatch.setattr("sys.stderr", stderr)
    timer = threading.Timer(seconds, on_host.fill, [1])
    timer.start()
    kernel(flag, grid=5000, block=1)
    cx.synchronize()
    timer.cancel()
    return stderr.getvalue()


def test_progress_shows_on_a_terminal_and_is_erased(monkeypatch):
    shown = wait_with_stderr(monkeypatch, True, 60)
    match = re.match(r"\rcuda_ext: running slow::hold, ([\d,]+) of 5,000 blocks, \d+ s", shown)
    assert 0 < int(match[1].replace(",", "")) < 5000
    assert shown.endswith("\r\x1b[K")


@pytest.mark.parametrize("is_terminal, seconds", [(True, 0.2), (False, 2.3)])
def test_a_short_kernel_or_a_pipe_shows_nothing(monkeypatch, is_terminal, seconds):
    assert wait_with_stderr(monkeypatch, is_terminal, seconds) == ""
