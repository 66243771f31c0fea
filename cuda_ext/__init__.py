"""Run CUDA kernels from Python, with every argument checked against its C++ type."""

import importlib.util as _util
import typing as _typing

if _util.find_spec("cuda_ext._core") is None:
    # Python was started in an unbuilt checkout, which hides the installed package.
    import pkgutil as _pkgutil

    __path__ = _pkgutil.extend_path(__path__, __name__)[1:]
    if _util.find_spec("cuda_ext._core") is None:
        raise ImportError(
            "cuda_ext is not built for this Python: run `pip install .` in its folder"
        )

from cuda_ext import _core, _glue
from cuda_ext._core import (
    Buffer,
    CompileError,
    CudaError,
    Device,
    Event,
    Graph,
    ImageError,
    Kernel,
    KernelFault,
    LaunchError,
    Module,
    NoGpuWarning,
    NotFoundError,
    NotSupportedError,
    OutOfMemoryError,
    Stream,
    Surface,
    Symbol,
    Texture,
    UnusedSymbolWarning,
    asbuffer,
    current_device,
    current_stream,
    devices,
    driver,
    empty,
    empty_like,
    synchronize,
    to_device,
    zeros,
    zeros_like,
)
from cuda_ext._programs import compile, link
from cuda_ext._sharing import SharedBuffer
from cuda_ext._timing import Timing, timeit

__version__ = "0.1.0"

__all__ = [
    "Buffer",
    "CompileError",
    "CudaError",
    "Device",
    "Event",
    "Graph",
    "ImageError",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "Module",
    "NoGpuWarning",
    "NotFoundError",
    "NotSupportedError",
    "OutOfMemoryError",
    "SharedBuffer",
    "Stream",
    "Surface",
    "Symbol",
    "Texture",
    "Timing",
    "UnusedSymbolWarning",
    "asbuffer",
    "compile",
    "current_device",
    "current_stream",
    "devices",
    "driver",
    "empty",
    "empty_like",
    "link",
    "synchronize",
    "timeit",
    "to_device",
    "zeros",
    "zeros_like",
]

_core._set_glue(_glue.entries())


def load_ipython_extension(ipython: _typing.Any) -> None:
    """What `%load_ext cuda_ext` calls: it adds the `%%cuda` magic."""
    from cuda_ext._interop.ipython.magic import load

    load(ipython)
