"""The driver and NVRTC through ctypes: for the C contestant, and to check what the others did."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from cuda.pathfinder import load_nvidia_dynamic_lib

HERE = Path(__file__).parent
SOURCE = (HERE / "kernels.cu").read_text()
# The order of the members of `driver` in c_loops.c.
LOOP_CALLS = (
    "cuLaunchKernel",
    "cuMemcpyHtoDAsync",
    "cuMemcpyDtoHAsync",
    "cuStreamSynchronize",
    "cuGraphLaunch",
    "cuGraphAddKernelNode",
    "cuGraphExecKernelNodeSetParams",
)


def to_c(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data_as(ctypes.c_void_p)
    return ctypes.c_uint64(value) if isinstance(value, int) else value


def check(function: Any, code: int) -> None:
    if code:
        raise RuntimeError(f"{function.__name__} failed with {code}")


def call(function: Any, *arguments: Any) -> None:
    """Passes integers as 64 bits and arrays by address, and raises unless the result is 0."""
    check(function, function(*map(to_c, arguments)))


def bind(function: Any, *arguments: Any) -> Callable[[int], None]:
    """As `call`, with all but a last integer converted now, so that it is not timed."""
    converted = [*map(to_c, arguments)]
    return lambda count: check(function, function(*converted, ctypes.c_size_t(count)))


def output_of(function: Any, *arguments: Any) -> int:
    """Calls a function whose first parameter receives its result."""
    result = ctypes.c_uint64()
    call(function, ctypes.byref(result), *arguments)
    return result.value


def compile_image(architecture: int, cubin: bool) -> bytes:
    nvrtc = ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    program = output_of(nvrtc.nvrtcCreateProgram, SOURCE.encode(), b"kernels.cu", 0, None, None)
    option = f"-arch={'sm' if cubin else 'compute'}_{architecture}".encode()
    call(nvrtc.nvrtcCompileProgram, program, 1, (ctypes.c_char_p * 1)(option))
    kind, size = "CUBIN" if cubin else "PTX", ctypes.c_size_t()
    call(nvrtc[f"nvrtcGet{kind}Size"], program, ctypes.byref(size))
    image = ctypes.create_string_buffer(size.value)
    call(nvrtc[f"nvrtcGet{kind}"], program, image)
    return image.raw


def build_loops() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "c_loops.so")
        compiler = shlex.split(os.environ.get("CC", "gcc"))
        flags = ["-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
        subprocess.run([*compiler, *flags, HERE / "c_loops.c", "-o", library], check=True)
        return ctypes.CDLL(str(library))


class Driver:
    """`driver.cuSomething` is that entry point. Makes device 0's primary context current."""

    def __init__(self, on_gpu: bool) -> None:
        path = "libcuda.so.1"
        if not on_gpu:
            path = importlib.util.find_spec("cuda_ext._cpu_driver").origin
        self.library = ctypes.CDLL(path)
        call(self.library.cuInit, 0)
        call(self.cuCtxSetCurrent, output_of(self.cuDevicePrimaryCtxRetain, 0))
        major, minor = (output_of(self.cuDeviceGetAttribute, name, 0) for name in (75, 76))
        self.image = compile_image(10 * major + minor, cubin=on_gpu)
        self.loops = build_loops()
        table = (ctypes.c_void_p * len(LOOP_CALLS)).in_dll(self.loops, "driver")
        table[:] = [ctypes.cast(getattr(self, name), ctypes.c_void_p) for name in LOOP_CALLS]

    def __getattr__(self, name: str) -> Any:
        address = ctypes.c_void_p()
        find = self.library.cuGetProcAddress_v2
        call(find, name.encode(), ctypes.byref(address), 12000, 1, None)
        if not address.value:
            raise AttributeError(name)
        function = ctypes.CFUNCTYPE(ctypes.c_int)(address.value)
        function.__name__ = name
        setattr(self, name, function)
        return function

    def wait(self) -> None:
        call(self.cuCtxSynchronize)

    def write(self, address: int, values: np.ndarray) -> None:
        call(self.loops.upload, address, values, values.nbytes, 1)

    def read(self, address: int, count: int, dtype: Any) -> np.ndarray:
        values = np.empty(count, dtype)
        call(self.loops.download, address, values, values.nbytes, 1)
        return values

    def pinned(self, nbytes: int) -> np.ndarray:
        """Bytes that stay pinned until the process ends."""
        address = output_of(self.cuMemHostAlloc, nbytes, 0)
        return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))
