"""The arguments of an operator, from the parameters of a kernel."""

from __future__ import annotations

import keyword
import re
from collections.abc import Sequence
from typing import NamedTuple

from cuda_ext._core import _declaration
from cuda_ext._glue.parameters import parameter_subject
from cuda_ext._specs import POINTEE_KEY, KernelSpec, ParamSpec, Pointee
from cuda_ext._values._dtypes import (
    DType,
    fields_of,
    form_of,
    handle_kind,
    is_struct,
    split_shape,
)
from cuda_ext._values._numbers import rank_of

_NUMBERS = {"b": "bool", "i": "SymInt", "u": "SymInt", "c": "complex"}  # by the dtype's kind
_LANES = ("x", "y", "z", "w")
_SCHEMA_KEYWORDS = ("Ellipsis", "NoneType")  # beside Python's

_GIVE_TYPES = "give its type with module.get_function(name, signature=...)"
_USE_SYMBOL = "store it in a __constant__ variable"
_ADVICE = {
    "word": f"the image does not say whether it is a pointer; {_GIVE_TYPES}",
    "opaque": f"only its size is known; {_GIVE_TYPES}",
    "pointer": "a pointer must lead to data, or to pointers to data",
    "function": f"make it a template argument, or {_USE_SYMBOL}",
    "texture": _USE_SYMBOL,
    "surface": _USE_SYMBOL,
}


class Argument(NamedTuple):
    name: str
    type: str  # as a schema spells it, but "Tensor" for an optional one
    is_mutated: bool = False

    @property
    def has_tensors(self) -> bool:
        return self.type.startswith("Tensor")


def _pointee_of(pointer: DType) -> Pointee | None:
    metadata = pointer.metadata if handle_kind(pointer) == "pointer" else None
    return Pointee(*metadata[POINTEE_KEY]) if metadata else None


def _tensors(name: str, pointee: Pointee | None) -> Argument | None:
    if pointee is None or pointee.entry is None:
        return pointee and Argument(name, "Tensor", not pointee.const)
    # The table of a T ** is made for the launch, so only what its entries lead to can change.
    entry = _pointee_of(pointee.entry)
    if entry is None or entry.entry is not None:
        return None
    return Argument(name, "Tensor[]", not entry.const)


def _value_type(dtype: DType) -> str | None:
    """For a number, a vector type or an array of these."""
    element, shape = split_shape(dtype)
    if shape:
        inner = _value_type(element)
        return inner and inner + "[]" * len(shape)
    if form_of(dtype) == "array":
        return _value_type(dtype[0])
    if is_struct(dtype):
        lanes = fields_of(dtype)
        is_vector = dtype.names == _LANES[: len(lanes)] and len({each[1] for each in lanes}) == 1
        lane = _value_type(dtype[0]) if is_vector else None
        return lane and f"{lane}[]"
    if handle_kind(dtype) or rank_of(dtype) is None:
        return None
    return _NUMBERS.get(dtype.kind, "float")


def _may_need_64_bits(param: ParamSpec) -> bool:
    """As a seed or a mask may, and no size does. A SymInt is signed."""
    is_unsigned = param.dtype is None or param.dtype.kind == "u"
    return param.size == 8 and is_unsigned and not param.ctype.endswith("size_t")


def _argument(name: str, param: ParamSpec) -> Argument | None:
    if param.pointee:
        return _tensors(name, param.pointee)
    if param.kind in ("integer", "integer or handle", "bits") and _may_need_64_bits(param):
        return Argument(name, "Scalar")
    if param.dtype is None:
        return Argument(name, "SymInt") if param.kind == "bits" else None
    declaration = _declaration(param.dtype)
    if declaration and declaration.form == "span":
        return _tensors(name, _pointee_of(declaration.detail.pointer))
    spelling = _value_type(param.dtype)
    return Argument(name, spelling) if spelling else None


def _names(params: Sequence[ParamSpec]) -> list[str]:
    """The C++ names, with "_" after a keyword and a number after the repeats of a pack."""
    taken, names = {param.name for param in params}, list[str]()
    for position, param in enumerate(params):
        name = param.name if re.fullmatch(r"[A-Za-z_]\w*", param.name, re.ASCII) else "arg"
        if keyword.iskeyword(name) or name in _SCHEMA_KEYWORDS:
            name += "_"
        while name in names or (name != param.name and name in taken):
            name += str(position)
        names.append(name)
    return names


def arguments_of(spec: KernelSpec) -> tuple[Argument, ...]:
    params, arguments = spec.params or (), []
    for position, (name, param) in enumerate(zip(_names(params), params, strict=True)):
        if (argument := _argument(name, param)) is None:
            kind = "struct" if param.kind == "opaque" and param.dtype is not None else param.kind
            advice = _ADVICE.get(kind, f"make a parameter of each member, or {_USE_SYMBOL}")
            subject = parameter_subject(spec, position)
            raise TypeError(f"{subject}: no argument of an operator can stand for it; {advice}")
        arguments.append(argument)
    return tuple(arguments)


def _spelling(argument: Argument, position: int) -> str:
    if not argument.has_tensors:
        return f"{argument.type} {argument.name}"
    alias = f"(a{position}!)" if argument.is_mutated else ""
    return f"Tensor{alias}{argument.type.removeprefix('Tensor')}? {argument.name}"


def schema_of(arguments: Sequence[Argument]) -> str:
    return f"({', '.join(_spelling(each, at) for at, each in enumerate(arguments))}) -> ()"
