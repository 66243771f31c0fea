"""Finds NVRTC, nvJitLink, CUDA's headers and the device runtime, in wheels or a toolkit."""

from __future__ import annotations

import functools
import glob
import os
from collections.abc import Iterator
from typing import NamedTuple

from cuda_ext import _compiler
from cuda_ext._compile import dependencies
from cuda_ext._core import NotSupportedError
from cuda_ext._interop import install

SHIMS = os.path.join(os.path.dirname(os.path.realpath(__file__)), "shims")
# Stand-ins for the headers of other Python libraries, which nvcc needs too.
LIBRARY_SHIMS = os.path.join(SHIMS, "libraries")
SHIM_DIRS = (SHIMS, LIBRARY_SHIMS)


class Toolchain(NamedTuple):
    library: str
    version: tuple[int, int]
    architectures: tuple[int, ...]
    include_dirs: tuple[str, ...]  # CUDA's own
    stamps: dict[str, bytes]  # of the libraries, as they were when opened


def _major(library: str) -> int:
    version = os.path.basename(os.path.realpath(library)).partition(".so.")[2].partition(".")[0]
    return int(version) if version.isdecimal() else 0


def _of_major(name: str, major: int) -> Iterator[str]:
    """Every installed copy. cuda-pathfinder finds only one, of the newest major version."""
    patterns = [f"{glob.escape(root)}/*/lib" for root in dependencies.wheel_roots()]
    roots = (os.environ.get(each) for each in ("CONDA_PREFIX", "CUDA_PATH", "CUDA_HOME"))
    patterns += [f"{glob.escape(root)}/lib*" for root in roots if root]
    patterns += map(glob.escape, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    patterns += [f"/usr/local/cuda-{major}*/lib*", "/usr/local/cuda/lib*"]
    for pattern in patterns:
        yield from map(os.path.abspath, sorted(glob.glob(f"{pattern}/lib{name}.so.{major}"))[::-1])


@functools.cache
def find_library(name: str, driver_version: int) -> str:
    """The path of "nvrtc" or "nvJitLink", of a major version whose output the driver loads."""
    from cuda import pathfinder

    way_out = f"run `{install.nvrtc(driver_version)}`"
    try:
        library = str(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    except (pathfinder.DynamicLibNotFoundError, OSError, RuntimeError) as error:
        raise NotSupportedError(
            f"NVIDIA's {name} library was not found: {way_out}, or install the CUDA Toolkit and "
            "set CUDA_HOME"
        ) from error
    driver_major = driver_version // 1000
    if _major(library) <= driver_major:
        return library
    older = next(_of_major(name, driver_major), None)
    if older is None:
        raise NotSupportedError(
            f"{library} is from CUDA {_major(library)}, but this driver or GPU needs CUDA "
            f"{driver_major}: {way_out}"
        )
    return older


def find_libraries(name: str, driver_version: int) -> list[str]:
    """That one, and then the other copies, which may be newer."""
    first = find_library(name, driver_version)
    return list(dict.fromkeys(map(os.path.realpath, [first, *_of_major(name, _major(first))])))


def _beside(library: str, marker: str, *relative: str) -> str | None:
    """The first folder, relative to the library's, that holds `marker`."""
    for each in relative:
        folder = os.path.realpath(os.path.join(os.path.dirname(library), each))
        if os.path.exists(os.path.join(folder, marker)):
            return folder
    return None


def _include_dirs(library: str) -> tuple[str, ...]:
    """The headers that came with this NVRTC, else whichever are installed."""
    from cuda import pathfinder

    runtime = _beside(library, "cuda_runtime.h", "../include", "../../cuda_runtime/include")
    runtime = runtime or pathfinder.find_nvidia_header_directory("cudart")
    if not runtime:
        return ()
    header = os.path.join(runtime, "cuda_runtime.h")
    crt = _beside(header, "crt/mma.h", ".", "../../cuda_nvcc/include")
    if not crt:  # the wheels that PyTorch brings leave these out
        others = _of_major("nvrtc", _major(library))
        crt = next(
            filter(None, (_beside(each, "crt/mma.h", "../include") for each in others)), None
        )
    cccl = _beside(header, "cub/version.cuh", "cccl", ".", "../../cuda_cccl/include")
    cccl = cccl or pathfinder.find_nvidia_header_directory("cccl")
    curand = _beside(header, "curand_kernel.h", ".", "../../curand/include")
    return tuple(dict.fromkeys(map(os.path.realpath, filter(None, (runtime, crt, cccl, curand)))))


@functools.cache
def _open(library: str) -> Toolchain:
    stamps = {library: dependencies.stamp(library)}
    try:
        version, architectures = _compiler.open_nvrtc(os.fsencode(library))
    except OSError as error:
        raise NotSupportedError(
            f"NVRTC cannot be used ({error}): run `{install.nvrtc(1000 * _major(library))}`"
        ) from None
    return Toolchain(library, version, architectures, _include_dirs(library), stamps)


def open_toolchain(driver_version: int) -> Toolchain:
    """Opens an NVRTC of that major version of CUDA, or an older one."""
    return _open(find_library("nvrtc", driver_version))


def find_device_runtime(driver_version: int) -> str:
    """The path of libcudadevrt.a, which kernels that launch kernels are linked with."""
    from cuda import pathfinder

    name = "libcudadevrt.a"
    library = find_library("nvrtc", driver_version)
    folder = _beside(library, name, ".", "../../cuda_runtime/lib")
    if folder:
        return os.path.join(folder, name)
    try:
        return str(pathfinder.find_static_lib("cudadevrt"))
    except (AttributeError, RuntimeError) as error:  # older releases cannot look for it
        raise NotSupportedError(
            f"{name} was not found: run `{install.nvrtc(driver_version)}`, or give its path "
            "among the inputs to link"
        ) from error
