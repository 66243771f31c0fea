"""What is installed, and for each thing that is missing the command that gets it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import platform
import re
import shlex
import shutil
import warnings
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path

import numpy as np

import cuda_ext as cx
from cuda_ext import _core
from cuda_ext._compile import architectures, cache, nvcc, toolchain
from cuda_ext._interop import install
from cuda_ext._programs import current_target
from cuda_ext._specs import Target

_Row = tuple[str, str]

_NEWEST_CUDA = 13000
_HEADERS = {"cuda_runtime.h": "runtime", "crt/host_defines.h": "CRT", "cub/version.cuh": "CCCL"}
_DECOMPRESSORS = {"libzstd.so.1": "libzstd1", "liblz4.so.1": "liblz4-1"}
_INSTALL_DRIVER = (
    "install NVIDIA's driver, 525 or later (Ubuntu: sudo ubuntu-drivers install), until nvidia-smi "
    "lists the GPU; start a container with --gpus all"
)


def _fix(command: str) -> _Row:
    return "", f"fix: {command}"


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _cuda_version() -> int:
    return _core._driver_version() if _core._is_started() else _NEWEST_CUDA


def _target() -> Target:
    with contextlib.suppress(cx.CudaError):
        if _core._is_started():
            return current_target()
    return Target((8, 0), False, _cuda_version())


def _package() -> Iterator[_Row]:
    yield "cuda_ext", f"{cx.__version__}, in {Path(cx.__file__).parent}"
    yield "Python", f"{platform.python_version()}, NumPy {np.__version__}"


def _driver_advice() -> _Row:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return _fix(_INSTALL_DRIVER)
    return _fix(f"unset CUDA_VISIBLE_DEVICES (it is {visible!r}); failing that, {_INSTALL_DRIVER}")


def _driver() -> Iterator[_Row]:
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", cx.NoGpuWarning)
            driver = cx.driver()
    except (cx.CudaError, ValueError) as error:
        problem = str(error).partition(". `")[0]
        yield "driver", f"unusable: {problem}"
        setting = re.search(r"\bCUDA_EXT_\w+", problem)
        yield _fix(f"unset {setting[0]}") if setting else _driver_advice()
        return
    if driver == "cuda":
        yield (
            "driver",
            f"NVIDIA's, for CUDA {_cuda_version() // 1000}.{_cuda_version() % 1000 // 10}",
        )
    elif caught:
        yield "driver", f"the CPU device, since {str(caught[0].message).partition(', so ')[0]}"
        yield _driver_advice()
    else:
        yield "driver", "the CPU device, as CUDA_EXT_DRIVER chose"
    for ordinal, device in enumerate(cx.devices()):
        label = f"device {ordinal}"
        yield label, "{}, compute capability {}.{}".format(device.name, *device.compute_capability)
        try:
            free, total = device.memory_info()
            yield "", f"{free / 2**30:.1f} of {total / 2**30:.1f} GiB free"
        except cx.CudaError as error:
            yield "", f"unusable: {error}"


def _missing_library(label: str, purpose: str, error: Exception) -> Iterator[_Row]:
    yield label, f"missing, for {purpose}: {str(error).partition(': run `')[0]}"
    if isinstance(error, ImportError):
        yield _fix("pip install cuda-pathfinder")
    else:
        yield _fix(install.nvrtc(_cuda_version()))


def _compiler() -> Iterator[_Row]:
    try:
        found = toolchain.open_toolchain(architectures.newest_cuda(_target()))
    except (cx.CudaError, ImportError) as error:
        yield from _missing_library("NVRTC", "compiling source", error)
        yield "headers", "not sought, since they come with NVRTC"
        return
    targets = f"sm_{min(found.architectures)} to sm_{max(found.architectures)}"
    yield "NVRTC", "{}.{}, for {}, in {}".format(*found.version, targets, found.library)
    lacking = [
        name
        for header, name in _HEADERS.items()
        if not any(Path(folder, header).exists() for folder in found.include_dirs)
    ]
    lines = [*found.include_dirs, *([f"missing: {', '.join(lacking)}"] if lacking else [])]
    for number, line in enumerate(lines):
        yield "" if number else "headers", line
    if lacking:
        yield _fix(install.nvrtc(_cuda_version()))


def _nvcc() -> Iterator[_Row]:
    try:
        found = nvcc.find(_target())
    except cx.CudaError as error:
        yield "nvcc", f"optional, for sources with host code: {error}"
        return
    yield "nvcc", "{}.{}, in {}".format(*found.version, found.path)
    if not shutil.which("g++"):
        yield "", "it needs the host's C++ compiler, and g++ is missing"
        yield _fix("sudo apt install g++")


def _linker() -> Iterator[_Row]:
    try:
        yield "nvJitLink", toolchain.find_library("nvJitLink", _cuda_version())
    except (cx.CudaError, ImportError) as error:
        yield from _missing_library(
            "nvJitLink", "link-time optimisation and code newer than the driver", error
        )


def _decompressors() -> Iterator[_Row]:
    for library, package in _DECOMPRESSORS.items():
        label = library.partition(".")[0]
        try:
            ctypes.CDLL(library)
            yield label, "found"
        except OSError:
            yield label, "missing, for the names and types in compressed fatbins"
            yield _fix(f"sudo apt install {package}")


def cache_summary() -> str:
    entries, nbytes = cache.usage()
    count = "1 entry" if entries == 1 else f"{entries} entries"
    size = f"{nbytes / 2**20:.1f} of {cache.size_limit() / 2**20:.0f} MiB"
    return f"{Path(cache.directory()).absolute()}: {count}, {size}"


def _cache() -> Iterator[_Row]:
    folder = Path(cache.directory()).absolute()
    try:
        cache.size_limit()
    except ValueError as error:
        yield "cache", f"unusable: {error}"
        yield _fix("unset CUDA_EXT_CACHE_BYTES")
        return
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not os.path.isdir(nearest) or not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        yield "cache", f"{folder} cannot be written, so every run compiles again"
        yield _fix(
            f"export CUDA_EXT_CACHE_DIR={shlex.quote(os.path.expanduser('~/cuda_ext-cache'))}"
        )
        return
    yield "cache", cache_summary()


def _extras() -> Iterator[_Row]:
    for distribution, command in install.for_adapters(_cuda_version()).items():
        yield distribution, _version(distribution) or f"optional, not installed: {command}"


def report() -> str:
    sections: list[Callable[[], Iterator[_Row]]]
    sections = [_package, _driver, _compiler, _nvcc, _linker, _decompressors, _cache, _extras]
    return "\n".join(f"{label:14}{text}" for section in sections for label, text in section())
