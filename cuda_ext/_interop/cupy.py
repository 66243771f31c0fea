"""CuPy: its arrays and streams, and its header of complex numbers."""

from __future__ import annotations

import sys
from typing import Any

from cuda_ext._interop import if_imported, is_from

COMPLEX_HEADER = "cupy/complex.cuh"  # which defines thrust::complex


def owns(obj: object) -> bool:
    return is_from("cupy", obj)


def array_access(cls: type) -> tuple[object, ...]:
    """For its own arrays: their type, what gives their stream, and the handle that 0 stands for."""
    default_stream = if_imported("cupy_backends.cuda.stream", "get_default_stream_ptr")
    if cls is if_imported("cupy", "ndarray") and default_stream and hasattr(cls, "_c_contiguous"):
        return cls, sys.modules["cupy"].cuda.get_current_stream, default_stream()
    return ()


def is_stream(obj: object) -> bool:
    """Also in the releases that lack __cuda_stream__."""
    return owns(obj) and hasattr(obj, "launch_host_func")


def stream_handle(stream: Any) -> tuple[int, bool]:
    return stream.ptr, False


def stream_device(stream: Any) -> int:
    """CuPy's default streams belong to whichever device is its current one."""
    ordinal: int = stream.device_id
    return ordinal if ordinal >= 0 else int(sys.modules["cupy"].cuda.runtime.getDevice())


def current_stream(ordinal: int) -> tuple[int, bool]:
    return stream_handle(sys.modules["cupy"].cuda.get_current_stream(ordinal))


def device_scope(ordinal: int) -> Any:
    return sys.modules["cupy"].cuda.Device(ordinal)


def uses_cuda() -> bool:
    return hasattr(sys.modules.get("cupy"), "cuda")
