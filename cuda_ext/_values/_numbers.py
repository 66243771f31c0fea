"""Numbers that the extension cannot read or encode: other packages' dtypes and classes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._specs import Form
from ._dtypes import FLOAT8_FORMS, Array, DType, form_of, is_bfloat16

# Rank in csrc/python/arguments/scalar.h: same_kind, with the signedness aside.
BOOL, INTEGER, REAL, COMPLEX = range(4)
_RANKS = {"b": BOOL, "i": INTEGER, "u": INTEGER, "f": REAL, "c": COMPLEX}


def rank_of(dtype: DType) -> int | None:
    """The place of a dtype among bool, integer, real and complex; None if it is no number."""
    if is_bfloat16(dtype) or form_of(dtype) in FLOAT8_FORMS:
        return REAL
    if dtype.isbuiltin == 2:  # registered by another package, such as the 8-bit floats
        kinds = ((INTEGER, np.int64), (REAL, np.float64), (COMPLEX, np.complex128))
        return next((rank for rank, wide in kinds if np.can_cast(dtype, wide)), None)
    return _RANKS.get(dtype.kind)


def number_format(dtype: DType) -> tuple[int, int, int] | None:
    """The rank of a dtype, and for integers their least and greatest; None if it is no number."""
    rank = rank_of(dtype)
    if rank != INTEGER:
        return None if rank is None else (rank, 0, int(rank == BOOL))
    if dtype.kind in "iu":
        return rank, np.iinfo(dtype).min, np.iinfo(dtype).max
    known = np.arange(-128, 128).astype(dtype).astype(np.int64)  # narrower than a byte
    return rank, int(known.min()), int(known.max())


def _float8_values(form: Form) -> Array:
    """By their bits. Both formats are the top of a float16, E4M3 with a shorter exponent."""
    bits = np.arange(256, dtype=np.uint16)
    if form == "e5m2":
        return (bits << 8).view(np.float16).astype(np.float32)
    values = ((bits & 0x80) << 8 | (bits & 0x7F) << 7).view(np.float16).astype(np.float32) * 256
    values[[0x7F, 0xFF]] = np.nan
    return values


def widen(array: Array) -> Array:
    """The same numbers in one of NumPy's own types."""
    if is_bfloat16(array.dtype):
        bits = array.view(np.uint16).astype(np.uint32)
        bits <<= np.uint32(16)
        return bits.view(np.float32)
    if (form := form_of(array.dtype)) in FLOAT8_FORMS:
        return np.asarray(_float8_values(form)[array.view(np.uint8)])
    rank = rank_of(array.dtype) if array.dtype.isbuiltin == 2 else None
    return array if rank is None else array.astype(("?", "i8", "f8", "c16")[rank])


def cast_into(to: Array, source: Array) -> int:
    """Returns the flat index of the first finite value that did not stay so, or -1."""
    with np.errstate(all="ignore"):
        np.copyto(to, source, casting="unsafe")
        if np.can_cast(source.dtype, to.dtype):
            return -1
        lost = np.isfinite(source) & ~np.isfinite(widen(to))
    return int(lost.argmax()) if lost.any() else -1


def ignores_underflow() -> bool:
    return np.geterr()["under"] == "ignore"


def python_number(value: Any) -> int | float | complex | None:
    """What a Fraction or the like stands for; None if it is not a number."""
    cls = type(value)
    if hasattr(cls, "__index__"):
        return range(value).stop  # an exact int, whatever the class
    if not hasattr(cls, "__float__"):
        return complex(value) if hasattr(cls, "__complex__") else None
    with np.errstate(all="ignore"):
        number = float(value)
    if math.isinf(number) and value != number:
        raise OverflowError(f"{value} is too large for any floating-point parameter")
    return number
