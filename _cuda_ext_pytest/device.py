"""All that the plugin asks of cuda_ext, which is imported on demand."""

from __future__ import annotations

import contextlib
import itertools
import sys
import warnings

import pytest

_MOST_FAULTS = 1000  # a thread that a test left running may never stop making them


def is_requested(item: pytest.Item) -> bool:
    return "cuda_device" in getattr(item, "fixturenames", ())


def driver() -> str:
    """Starts the driver. The header and the skips say where there is no GPU, so nothing warns."""
    import cuda_ext

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cuda_ext.NoGpuWarning)
        return cuda_ext.driver()


def describe() -> str:
    import cuda_ext

    try:
        kind = driver()
    except (cuda_ext.CudaError, ValueError) as error:
        return f"cuda_ext: no device: {error}"
    device = cuda_ext.current_device()
    major, minor = device.compute_capability
    return f"cuda_ext: {device.name}, compute capability {major}.{minor}, driver {kind}"


def is_started() -> bool:
    core = sys.modules.get("cuda_ext._core")
    return core is not None and bool(core._is_started())


def start_checking() -> contextlib.ExitStack:
    import cuda_ext

    checking = contextlib.ExitStack()
    checking.enter_context(cuda_ext.check())
    return checking


def is_crash(error: BaseException | None) -> bool:
    """A hazard is a fault too, but it leaves the process as good as it was."""
    if not is_started():
        return False
    import cuda_ext

    return isinstance(error, cuda_ext.KernelFault) and not isinstance(error, cuda_ext.HazardError)


def wait() -> Exception | None:
    """Waits for all queued work, and returns a kernel's fault: a new one, or one that lasts."""
    if not is_started():
        return None
    import cuda_ext

    try:
        cuda_ext.synchronize()
    except cuda_ext.KernelFault as fault:
        return fault.with_traceback(None)
    return None


def _is_new(fault: Exception) -> bool:
    return not str(fault).startswith("earlier, ")


def raise_new_fault() -> None:
    """A GPU repeats its fault for good, but a test that expected it has not failed."""
    __tracebackhide__ = True
    # Each device has its own, and none may be left for the next test.
    faults = list(itertools.takewhile(_is_new, itertools.islice(iter(wait, None), _MOST_FAULTS)))
    if faults:
        raise faults[0]


def bytes_in_use() -> int:
    if not is_started():
        return 0
    import cuda_ext

    return sum(device.memory_in_use for device in cuda_ext.devices())
