"""Attributes that people try after using other libraries, and the calls that do their work here."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

import numpy as np

from cuda_ext._core import Buffer, CudaError, Module

_OF_BUFFERS = {
    "to_numpy() reads it into a NumPy array": ("get", "numpy", "cpu", "asnumpy", "copy_to_host"),
    "copy_from() writes it": ("set", "copy_", "copy_to_device"),
    "fill() sets every element": ("fill_", "zero_"),
    "copy() makes a new buffer": ("clone", "contiguous"),
    "`ptr` is its address": ("data", "data_ptr", "gpudata"),
    "close() releases it": ("free",),
    "for code that wants host memory, such as Image.fromarray, pass its to_numpy()": (
        "__array_interface__",
    ),
}
_OF_MODULES = {
    "get_function(name) gives a kernel": ("get_kernel",),
    "get_global(name) gives a variable": ("get_symbol",),
}


def _from_table(table: Mapping[str, tuple[str, ...]], name: str) -> str:
    return next((advice for advice, names in table.items() if name in names), "")


def _for_buffer(name: str) -> str:
    is_numpys = hasattr(np.ndarray, name)
    otherwise = f"a buffer only holds data, so use to_numpy().{name}" if is_numpys else ""
    return _from_table(_OF_BUFFERS, name) or otherwise


def _for_module(module: Module, name: str) -> str:
    program = module._program
    with contextlib.suppress(CudaError):
        if program.has_kernel(name):
            return f"that is a kernel: use get_function({name!r})"
        if program.has_symbol(name):
            return f"that is a symbol: use get_global({name!r})"
    if program.has_device_function(name):
        return "that is a __device__ function; only a __global__ one can be launched"
    return _from_table(_OF_MODULES, name)


def attribute_advice(obj: Buffer | Module, name: str) -> str:
    """Empty if there is none."""
    return _for_buffer(name) if isinstance(obj, Buffer) else _for_module(obj, name)
