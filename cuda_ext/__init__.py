"""Run CUDA kernels from Python, with every argument checked against its C++ type."""

import typing as _typing
from importlib.machinery import PathFinder as _PathFinder

# Only this folder counts: an extension from another copy may be of other sources.
if _PathFinder.find_spec("cuda_ext._core", __path__) is None:
    raise ImportError(
        f"cuda_ext in {__path__[0]} is not built for this Python. If that is a checkout, build it "
        "in place with `pip install -e .`, or start Python in another folder to use an installed "
        "copy. Otherwise reinstall cuda_ext."
    )

from cuda_ext import _core, _glue
from cuda_ext._checks.blocks import check, profile
from cuda_ext._core import (
    ArgumentWarning,
    Buffer,
    CompileError,
    CudaError,
    Device,
    Event,
    Graph,
    HazardError,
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
    TensorMap,
    Texture,
    UnusedSymbolWarning,
    asbuffer,
    batch,
    current_device,
    current_stream,
    devices,
    driver,
    empty,
    empty_like,
    pin,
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
    "ArgumentWarning",
    "Buffer",
    "CompileError",
    "CudaError",
    "Device",
    "Event",
    "Graph",
    "HazardError",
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
    "TensorMap",
    "Texture",
    "Timing",
    "UnusedSymbolWarning",
    "asbuffer",
    "batch",
    "check",
    "compile",
    "current_device",
    "current_stream",
    "devices",
    "driver",
    "empty",
    "empty_like",
    "link",
    "pin",
    "profile",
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


if not _typing.TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> _typing.NoReturn:
        from cuda_ext._glue.guesses import missing_from_package

        raise missing_from_package(name)
