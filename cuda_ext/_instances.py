"""`Module.instantiate`: spells the template's arguments, and keeps the kernels that it made."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from cuda_ext._compile import instances, state
from cuda_ext._compile.program import Program
from cuda_ext._compile.request import lines
from cuda_ext._compile.unit import Unit
from cuda_ext._core import Kernel, Module, _warn
from cuda_ext._interop import cupy, torch
from cuda_ext._values._refusals import show

_C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "float8_e4m3fn": "__nv_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2",
}
_COMPLEX_PARTS = {"complex64": "float", "complex128": "double"}


class _Record:
    """Kept by the module. A kernel refers to its module, so these references are weak."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.kernels: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()


_first_use = threading.Lock()


def _dtype_name(argument: Any) -> str | None:
    if name := torch.dtype_name(argument):
        return name
    is_type = isinstance(argument, type) and issubclass(argument, (np.generic, int, float, complex))
    return np.dtype(argument).name if is_type or isinstance(argument, np.dtype) else None


def _mentions(program: Program, *words: str) -> bool:
    return any(word.encode() in unit.recipe for unit in program.units for word in words)


def _spell(program: Program, argument: object) -> str:
    if isinstance(argument, str):
        return "".join(lines(argument, "a template's arguments"))
    if isinstance(argument, (bool, np.bool_)):
        return "true" if argument else "false"
    if isinstance(argument, (int, np.integer)):
        if not -(2**63) <= int(argument) < 2**64:
            raise OverflowError(f"the template argument {show(argument)} does not fit in 64 bits")
        if int(argument) == -(2**63):  # which has no literal
            return f"{int(argument) + 1} - 1"
        return f"{int(argument)}{'ull' * (int(argument) >= 2**63)}"
    name = _dtype_name(argument)
    if name in _C_TYPES:
        return _C_TYPES[name]
    # Two C++ types fit each of these, and the source may specialise the one that it knows.
    if name in ("int64", "uint64"):
        is_long = program.compiler != "nvrtc" or not _mentions(program, "int64_t", "long long")
        return "unsigned " * (name == "uint64") + ("long" if is_long else "long long")
    if name in _COMPLEX_PARTS:
        uses_thrust = _mentions(program, "thrust/complex.h", cupy.COMPLEX_HEADER)
        return f"{'thrust' if uses_thrust else 'cuda::std'}::complex<{_COMPLEX_PARTS[name]}>"
    raise TypeError(
        f"a template's argument is a dtype of numbers, an integer, a bool or C++ text such as "
        f"'float4', not {name or show(argument)}"
    )


def _expression(program: Program, name: object, arguments: Sequence[object]) -> str:
    if not isinstance(name, str):
        raise TypeError(f"the name of a template must be a str, not {type(name).__name__}")
    name = "".join(lines(name, "a template's name"))
    if not arguments and ("<" in name or program.has_kernel(name)):
        return name
    return f"{name}<{', '.join(_spell(program, each) for each in arguments)}>"


def _add(module: Module, unit: Unit) -> None:
    if unit.warning:
        _warn(unit.warning, RuntimeWarning)
    with module.device:
        module._extend(
            instances.extended(
                module._program, unit, lambda entry: module.get_global(entry)._address
            )
        )


def instantiate(module: Module, given: tuple[object, ...]) -> Kernel:
    if not given:
        raise TypeError("instantiate() needs the name of a template")
    with _first_use:
        record = module._instances = module._instances or _Record()
    expression = _expression(module._program, given[0], given[1:])
    with record.lock:
        kernel: Kernel | None = record.kernels.get(expression)
        if kernel is None:
            if not module._program.has_kernel(expression):
                _add(module, instances.build(module._program, expression))
            kernel = module.get_function(expression)
            # Another spelling of the same instance gives the same object.
            kernel = record.kernels[expression] = record.kernels.setdefault(kernel.name, kernel)
    return kernel


def restore(module: Module, pickled: object) -> None:
    for unit in state.load(module._program.target, state.check(pickled))[0]:
        _add(module, unit)
