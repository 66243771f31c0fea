"""Numbers from one type to another: correctly rounded, or refused."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._dtypes import Array, DType, describe, is_bfloat16

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}  # same_kind, with the signedness aside
_INTEGER, _REAL, _COMPLEX = 1, 2, 3


class Place(NamedTuple):
    """What is being written, for the start of a message."""

    what: str
    path: str = ""

    def field(self, name: str) -> Place:
        return Place(self.what, f"{self.path}.{name}" if self.path else name)

    def __str__(self) -> str:
        return f"{self.what}, field {self.path!r}" if self.path else self.what


def show(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    if isinstance(value, (int, float, complex, np.number)) or value is None:
        return str(value)
    if isinstance(value, (str, bytes)):
        return f"the {type(value).__name__} {reprlib.repr(value)}"
    return f"a value of type {type(value).__name__}"


def rank_of(dtype: DType) -> int | None:
    """The place of a dtype among bool, integer, real and complex; None if it is no number."""
    if is_bfloat16(dtype):
        return _REAL
    if dtype.isbuiltin == 2:  # registered by another package, such as the 8-bit floats
        kinds = ((_INTEGER, np.int64), (_REAL, np.float64), (_COMPLEX, np.complex128))
        return next((rank for rank, wide in kinds if np.can_cast(dtype, wide)), None)
    return _RANKS.get(dtype.kind)


def widen(array: Array) -> Array:
    """The same numbers in one of NumPy's own types."""
    if is_bfloat16(array.dtype):
        bits = array.view(np.uint16).astype(np.uint32)
        bits <<= np.uint32(16)
        return bits.view(np.float32)
    rank = rank_of(array.dtype) if array.dtype.isbuiltin == 2 else None
    return array if rank is None else array.astype(("?", "i8", "f8", "c16")[rank])


def _float32_rounded_to_odd(array: Array) -> Array:
    """Keeps in the last bit that something was lost, so that rounding again is right."""
    if np.can_cast(array.dtype, np.float32):
        return array.astype(np.float32)
    if array.dtype.kind in "iu":
        array = array.astype(np.longdouble if array.itemsize > 4 else np.float64)
    narrow = array.astype(np.float32)
    too_far, inexact = np.abs(narrow) > np.abs(array), narrow != array
    bits = narrow.view(np.uint32)
    bits -= too_far
    bits |= inexact
    return narrow


def round_to(array: Array, dtype: DType) -> Array:
    """`astype` to a floating-point type, rounding only once."""
    if is_bfloat16(dtype):
        single = _float32_rounded_to_odd(array.reshape(-1))
        bits = single.view(np.uint32)
        rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
        rounded = np.where(np.isnan(single), (bits >> 16) | 0x40, rounded)
        return rounded.astype(np.uint16).view(dtype).reshape(array.shape)
    if dtype.itemsize <= 2 and (array.itemsize > 8 or dtype.isbuiltin == 2):
        array = _float32_rounded_to_odd(array.reshape(-1)).reshape(array.shape)
    return array.astype(dtype, order="C")


def _refuse_kind(place: Place, dtype: DType, came: str, rank: int) -> TypeError:
    advice = {
        _INTEGER: "compare them with 0 first",
        _REAL: "round them first, with int() or astype()",
        _COMPLEX: "take the real part or the magnitude first",
    }[rank]
    return TypeError(f"{place} holds {describe(dtype)}, but got {came}; {advice}")


def _too_large(place: Place, dtype: DType, value: object) -> OverflowError:
    return OverflowError(
        f"{place} holds {describe(dtype)}, in which {show(value)} would become infinite; "
        "scale the value or use a wider type"
    )


def _check_range(low: int, high: int, dtype: DType, place: Place) -> None:
    if dtype.kind == "b":
        least, most = 0, 1
    elif dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        known = np.arange(-128, 128).astype(dtype).astype(np.int64)  # narrower than a byte
        least, most = int(known.min()), int(known.max())
    if low < least or high > most:
        raise OverflowError(
            f"{place} holds {describe(dtype)}, from {least} to {most}, but got "
            f"{show(low if low < least else high)}; clip the value or use a wider type"
        )


def _check_finite(source: Array, result: Array, dtype: DType, place: Place) -> None:
    finite = np.isfinite(result)
    if not finite.all():
        lost = np.isfinite(source) & ~finite
        if lost.any():
            raise _too_large(place, dtype, source[lost].flat[0])


def from_array(array: Array, dtype: DType, place: Place) -> Array:
    """An array of numbers as `dtype`."""
    have, want = rank_of(array.dtype), rank_of(dtype)
    came = f"{describe(array.dtype)} values"
    if have is None or want is None:
        raise TypeError(f"{place} holds {describe(dtype)}, but got {came}; pass numbers")
    if have > want:
        raise _refuse_kind(place, dtype, came, have)
    if array.dtype == dtype:
        return np.asarray(array, order="C").view(dtype)
    array = widen(array)
    if array.size == 0 or (not is_bfloat16(dtype) and np.can_cast(array.dtype, dtype)):
        return np.zeros(array.shape, dtype) if array.size == 0 else array.astype(dtype, order="C")
    if want == _INTEGER:
        _check_range(int(array.min()), int(array.max()), dtype, place)
        return array.astype(dtype, order="C")
    result = round_to(array, dtype)
    wide = widen(result)
    _check_finite(array.real, wide.real, dtype, place)
    if have == _COMPLEX:
        _check_finite(array.imag, wide.imag, dtype, place)
    return result


def _float_of(number: int, dtype: DType, place: Place) -> Any:
    """A float that rounds to `dtype` as the integer itself would."""
    part_size = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    extra = abs(number).bit_length() - 53
    try:
        nearest = float(number)
    except OverflowError:
        raise _too_large(place, dtype, number) from None
    if extra <= 0 or part_size == 8:
        return nearest
    if part_size > 8:
        return np.longdouble(number)
    kept, lost = divmod(abs(number), 1 << extra)
    return math.copysign(math.ldexp(kept | (lost != 0), extra), nearest)


def from_python(numbers: Sequence[Any], types: set[type], dtype: DType, place: Place) -> Array:
    """Python's bool, int, float and complex, whose `types` are given, as a 1-D array."""
    want = rank_of(dtype) or 0
    for kind, rank in ((complex, _COMPLEX), (float, _REAL)):
        if kind in types and rank > want:
            culprit = next(number for number in numbers if type(number) is kind)
            raise _refuse_kind(place, dtype, f"{kind.__name__} values such as {culprit}", rank)
    if want <= _INTEGER:
        _check_range(min(numbers, default=0), max(numbers, default=0), dtype, place)
        return np.array(numbers, dtype)
    if int in types:
        numbers = [_float_of(n, dtype, place) if type(n) is int else n for n in numbers]
    wide = np.result_type(np.float64, dtype) if dtype.kind in "fc" else np.dtype(np.float64)
    return from_array(np.array(numbers, wide), dtype, place)


def python_number(value: Any, dtype: DType, place: Place) -> bool | int | float | complex | None:
    """What an enum, a Fraction or the like stands for; None if it is not a number."""
    cls = type(value)
    if hasattr(cls, "__index__"):
        return range(value).stop  # an exact int, whatever the subclass
    if isinstance(value, complex):
        return complex(value)
    if not hasattr(cls, "__float__"):
        return complex(value) if hasattr(cls, "__complex__") else None
    try:
        number = float(value)
    except OverflowError:
        raise _too_large(place, dtype, value) from None
    if math.isinf(number) and value != number:
        raise _too_large(place, dtype, value)
    return number
