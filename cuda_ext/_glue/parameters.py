"""How a kernel's parameters are shown to users, and what is said when an argument does not fit."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cuda_ext._core import Buffer, ImageError, NotSupportedError
from cuda_ext._glue.host_values import value_bytes
from cuda_ext._specs import KernelSpec, ParamSpec
from cuda_ext._spelling import declaration, readable
from cuda_ext._values._dtypes import dtype_text
from cuda_ext._values._refusals import show
from cuda_ext._values._sources import host_array, is_on_gpu

_MAX_SHOWN_PARAMETERS = 24
_GIVE_TYPES = 'give the types with get_function(name, signature="float a, const float *x, ...")'
_POINTER = "a GPU array, a NumPy array or None"
_EXPECTED = {
    "integer": "an integer",
    "integer or handle": "an integer, a Texture or a Surface",
    "bits": "an integer",
    "float": "a real number",
    "bfloat16": "a real number",
    "complex": "a number",
    "pointer": _POINTER,
    "slice": _POINTER,
    "word": f"an integer, {_POINTER}",
    "struct": "one struct: a dict, a tuple, a NumPy structured scalar or a ctypes structure",
}


class Parameter(NamedTuple):
    """One parameter of a kernel. `size` is in bytes."""

    name: str
    ctype: str
    size: int


def public_params(spec: KernelSpec) -> tuple[Parameter, ...]:
    return tuple(Parameter(each.name, each.ctype, each.size) for each in spec.params or ())


def check_sizes(spec: KernelSpec, sizes: list[int] | None) -> KernelSpec:
    """`sizes` are the driver's, where it tells them. The result always has its parameters."""
    if spec.params is None:
        if sizes is None:
            raise NotSupportedError(
                f"neither the image nor this driver tells the parameters of {spec.name}; "
                f"{_GIVE_TYPES}"
            )
        params = tuple(
            ParamSpec(f"arg{position}", f"{size} bytes", size, "opaque", None, None)
            for position, size in enumerate(sizes)
        )
        return spec._replace(params=params)
    own = [each.size for each in spec.params]
    # A Rust slice is one parameter here, and may be two in the image.
    split = [n for each in spec.params for n in ((8, 8) if each.kind == "slice" else (each.size,))]
    if sizes not in (None, own, split):
        raise ImageError(
            f"the parameters of {kernel_text(spec)} have {own} bytes, but the driver says {sizes}"
        )
    return spec


def kernel_text(spec: KernelSpec) -> str:
    params = spec.params or ()
    shown = [declaration(each.ctype, each.name) for each in params[:_MAX_SHOWN_PARAMETERS]]
    shown += ["..."] * (len(params) > len(shown))
    # An overload's name has its own list of types.
    name = spec.name[: spec.name.rindex("(")] if spec.name.endswith(")") else spec.name
    return f"{readable(name)}({', '.join(shown)})"


def parameter_subject(spec: KernelSpec, index: int) -> str:
    return f"parameter {(spec.params or ())[index].name!r} of {kernel_text(spec)}"


def _came(value: object) -> str:
    if isinstance(value, (np.ndarray, Buffer)):
        kind = "a GPU array" if isinstance(value, Buffer) else "a NumPy array"
        return f"{kind} of {dtype_text(value.dtype)} and shape {value.shape}"
    if isinstance(value, (int, float, complex, np.number)):
        return f"the {type(value).__name__} {show(value)}"
    return show(value)


def _pointer_advice(value: object) -> str:
    if isinstance(value, (int, np.integer)):
        return "for a raw address use ctypes.c_void_p(address) or asbuffer(address, ...)"
    if isinstance(value, str):
        return "a pointer to characters takes text.encode()"
    if isinstance(value, (bytes, bytearray)):
        return "to read it as other elements, pass np.frombuffer(data, dtype)"
    if isinstance(value, (float, np.floating)):
        return "for C's &x[i] pass x[i:], or upload it with to_device(value, dtype)"
    if isinstance(value, (list, tuple, range)) or host_array(value) is not None:
        return "upload it with to_device(value, dtype)"
    return "to_device() makes a GPU array"


def _number_advice(param: ParamSpec, value: object) -> str:
    if isinstance(value, np.ndarray) or is_on_gpu(value):
        is_scalar = hasattr(value, "item") and math.prod(getattr(value, "shape", (0,))) == 1
        return "pass its item()" if is_scalar else "check the order of the arguments"
    if isinstance(value, (complex, np.complexfloating)):
        return "pass its real part or its magnitude"
    if not isinstance(value, (float, np.floating)):
        return "check the order of the arguments"
    return f"use int(), or {_GIVE_TYPES}" if param.dtype is None else "round it first, with int()"


def wrong_argument(spec: KernelSpec, index: int, value: object) -> str:
    param = (spec.params or ())[index]
    if param.kind == "opaque" and param.dtype is not None:
        wanted = f"{dtype_text(param.dtype)}, or its {param.size} bytes"
        return f"expected {wanted}, and got {_came(value)}"
    if param.kind not in _EXPECTED:
        data = value_bytes(value)
        came = _came(value) if data is None else f"{_came(value)}, of {len(data)} bytes"
        return (
            f"only its size is known, {param.size} bytes, and it got {came}; pass a NumPy scalar, "
            f"a ctypes value or bytes of that size, or {_GIVE_TYPES}"
        )
    takes_pointer = param.kind in ("pointer", "slice")
    advice = _pointer_advice(value) if takes_pointer else _number_advice(param, value)
    return f"expected {_EXPECTED[param.kind]}, and got {_came(value)}; {advice}"
