"""Types and values as a notebook shows them: as C++ means them, where NumPy would show bits."""

from __future__ import annotations

from itertools import islice

import numpy as np

from .._core import _declaration
from .._specs import Member
from ._dtypes import (
    Array,
    DType,
    describe,
    form_of,
    handle_kind,
    is_struct,
    members_of,
    split_shape,
)
from ._numbers import widen

_MAX_ITEMS = 10  # of an array in a struct


def has_members(dtype: DType) -> bool:
    return is_struct(dtype) or form_of(dtype) in ("bit-fields", "union")


def type_name(dtype: DType) -> str:
    element, shape = split_shape(dtype)
    declaration = _declaration(element)
    unnamed = "struct" if is_struct(element) else describe(element)
    name = (declaration and declaration.name) or handle_kind(element) or unnamed
    return name + (str(list(shape)) if shape else "")


def _member_text(data: bytes, member: Member) -> str:
    if not member.bits:
        return value_text(data[member.offset :], member.dtype)
    bits = int.from_bytes(data[member.offset :], "little") >> member.shift & (1 << member.bits) - 1
    if member.dtype.kind == "i" and bits >> member.bits - 1:
        bits -= 1 << member.bits
    return value_text(np.array(bits, member.dtype).tobytes(), member.dtype)


def _number_text(number: Array) -> str:
    declaration = _declaration(number.dtype)
    if declaration and declaration.form == "enum":
        names = (name for name, value in declaration.detail.items() if value == number)
        return next(names, str(number))
    return hex(int(number)) if handle_kind(number.dtype) else str(widen(number)[()])


def value_text(data: bytes, dtype: DType) -> str:
    """Of the value that `data` starts with."""
    if not dtype.itemsize:
        return "()"
    if dtype.subdtype:
        element, (length, *inner) = split_shape(dtype)
        row = np.dtype((element, tuple(inner))) if inner else element
        items = (value_text(data[each * row.itemsize :], row) for each in range(length))
        return f"[{', '.join([*islice(items, _MAX_ITEMS), *'…' * (length > _MAX_ITEMS)])}]"
    if has_members(dtype):
        if form_of(dtype) == "union":  # its members overlap, so nested ones could multiply
            return "0x" + data[: dtype.itemsize][::-1].hex()
        return f"({', '.join(_member_text(data, each) for each in members_of(dtype))})"
    return _number_text(np.ndarray((), dtype, data))
