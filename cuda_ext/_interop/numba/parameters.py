"""Numba's calling convention: each Python argument is checked, then spread over C parameters.

The `Kernel` that takes those checks the ranges of numbers, and uploads NumPy arrays.
"""

from __future__ import annotations

import enum
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

import cuda_ext as cx

_C_TYPES = {
    "bool": "bool",
    "float16": "uint16_t",  # Numba passes its bits
    "float32": "float",
    "float64": "double",
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


def _packed_strides(shape: Sequence[int], itemsize: int, order: str) -> list[int]:
    return [
        itemsize * math.prod(shape[:axis] if order == "F" else shape[axis + 1 :])
        for axis in range(len(shape))
    ]


def _is_contiguous(buffer: cx.Buffer, order: str) -> bool:
    packed = _packed_strides(buffer.shape, buffer.itemsize, order)
    axes = zip(buffer.shape, buffer.strides, packed, strict=True)
    return not buffer.size or all(extent == 1 or has == needs for extent, has, needs in axes)


@dataclass(frozen=True)
class Parameter:
    name: str
    ctype: str  # as Numba spells it
    owner: str  # the kernel's name

    @property
    def size(self) -> int:
        return 8 * len(self.declarations())

    def declarations(self) -> list[str]:
        """The C parameters that stand for it."""
        raise NotImplementedError

    def flatten(self, value: Any) -> list[Any]:
        """An argument for each declaration."""
        raise NotImplementedError

    @property
    def _c_name(self) -> str:
        # The suffix keeps a name such as `long` from being read as a C keyword.
        return (
            "".join(each if each.isascii() and each.isalnum() else "_" for each in self.name) + "_"
        )

    def _refuse(self, problem: str, error: type[Exception] = TypeError) -> NoReturn:
        raise error(f"parameter `{self.name}: {self.ctype}` of {self.owner} {problem}") from None

    def _refuse_type(self, expected: str, value: object) -> NoReturn:
        self._refuse(f"takes {expected}, not {type(value).__name__}")


@dataclass(frozen=True)
class Number(Parameter):
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    def declarations(self) -> list[str]:
        if self.dtype.kind == "c":
            part = "float" if self.dtype.itemsize == 8 else "double"
            return [f"{part} {self._c_name}real", f"{part} {self._c_name}imag"]
        return [f"{_C_TYPES[self.dtype.name]} {self._c_name}"]

    def flatten(self, value: Any) -> list[Any]:
        if isinstance(value, np.ndarray) and not value.ndim and not np.ma.isMaskedArray(value):
            value = value[()]
        if isinstance(value, np.bool_):
            value = bool(value)
        if isinstance(value, np.timedelta64):  # which NumPy counts among the integers
            self._refuse_type("a plain number", value)
        if self.dtype.kind in "biu":
            return [self._integer(value)]
        if self.dtype.kind == "c":
            if not isinstance(value, numbers.Complex):
                self._refuse_type("a number", value)
            return [self._real(value.real), self._real(value.imag)]
        real = self._real(value)
        return [real.view(np.uint16) if self.dtype.itemsize == 2 else real]

    def _integer(self, value: Any) -> int:
        if not isinstance(value, numbers.Integral):
            self._refuse_type("an integer", value)
        number, bits = int(value), 1 if self.dtype.kind == "b" else 8 * self.dtype.itemsize
        lowest = -(1 << bits - 1) if self.dtype.kind == "i" else 0
        if not lowest <= number < lowest + (1 << bits):
            self._refuse(
                f"takes {lowest} to {lowest + (1 << bits) - 1}, not {number}", OverflowError
            )
        return number

    def _real(self, value: Any) -> Any:
        if not isinstance(value, numbers.Real):
            self._refuse_type("a real number", value)
        with np.errstate(over="ignore"):
            real = np.finfo(self.dtype).dtype.type(value)
        if math.isinf(real) and abs(value) != math.inf:
            self._refuse(f"cannot hold {value}", OverflowError)
        return real


@dataclass(frozen=True)
class Time(Parameter):
    dtype: np.dtype[Any]

    def declarations(self) -> list[str]:
        return [f"int64_t {self._c_name}"]

    def flatten(self, value: Any) -> list[Any]:
        if not isinstance(value, self.dtype.type) or not np.can_cast(value.dtype, self.dtype):
            self._refuse(f"takes a NumPy {self.dtype} or one of a coarser unit, not {value!r}")
        return [value.astype(self.dtype).view(np.int64)]


@dataclass(frozen=True)
class Member(Parameter):
    """Of an `enum.Enum`."""

    members: type[enum.Enum]
    value: Parameter

    @property
    def size(self) -> int:
        return self.value.size

    def declarations(self) -> list[str]:
        return self.value.declarations()

    def flatten(self, value: Any) -> list[Any]:
        if not isinstance(value, self.members):
            self._refuse_type(f"a member of {self.members.__name__}", value)
        return self.value.flatten(value.value)


@dataclass(frozen=True)
class Tuple(Parameter):
    items: tuple[Parameter, ...]

    @property
    def size(self) -> int:
        return sum(item.size for item in self.items)

    def declarations(self) -> list[str]:
        return [word for item in self.items for word in item.declarations()]

    def flatten(self, value: Any) -> list[Any]:
        if not isinstance(value, (tuple, list)):
            self._refuse_type("a tuple", value)
        if len(value) != len(self.items):
            self._refuse(f"takes {len(self.items)} items, not {len(value)}")
        pairs = zip(self.items, value, strict=True)
        return [word for item, each in pairs for word in item.flatten(each)]


@dataclass(frozen=True)
class Address(Parameter):
    """Numba's `voidptr`."""

    def declarations(self) -> list[str]:
        return [f"void *{self._c_name}"]

    def flatten(self, value: Any) -> list[Any]:
        return [value]


@dataclass(frozen=True)
class _Elements(Address):
    """A pointer to memory of one dtype."""

    dtype: np.dtype[Any]
    writable: bool

    def declarations(self) -> list[str]:
        return [f"{'' if self.writable else 'const '}void *{self._c_name}"]

    def _array(self, value: Any) -> np.ndarray[Any, Any] | cx.Buffer:
        array = value
        if not isinstance(value, (np.ndarray, cx.Buffer)):
            if not hasattr(value, "__dlpack__") and not hasattr(value, "__cuda_array_interface__"):
                self._refuse_type("a Buffer, a GPU array or a NumPy array", value)
            array = cx.asbuffer(value)
        if array.dtype != self.dtype and array.dtype.newbyteorder("=") != self.dtype:
            self._refuse(
                f"takes {self.dtype}, not {array.dtype}: convert it, or change the signature"
            )
        if isinstance(array, cx.Buffer):
            self._check_in_place(array)
        return array  # type: ignore[no-any-return]

    def _check_in_place(self, buffer: cx.Buffer) -> None:
        if self.writable and buffer.readonly:
            self._refuse(
                "may write, but the array is read-only: pass a copy, or give the parameter the "
                "type Array(dtype, ndim, layout, readonly=True)",
                ValueError,
            )
        steps = [
            step for extent, step in zip(buffer.shape, buffer.strides, strict=True) if extent > 1
        ]
        if buffer.size and any(each % self.dtype.alignment for each in (buffer._address, *steps)):
            self._refuse(
                f"needs elements aligned to {self.dtype.alignment} bytes: pass a copy()", ValueError
            )


@dataclass(frozen=True)
class Pointer(_Elements):
    def flatten(self, value: Any) -> list[Any]:
        if value is not None:
            self._array(value)
        return [value]


@dataclass(frozen=True)
class Record(_Elements):
    """Passed by reference."""

    def flatten(self, value: Any) -> list[Any]:
        if isinstance(value, np.void) and not value.dtype.hasobject:
            value = np.asarray(value)  # a view, so that writes reach it
        if (size := self._array(value).size) != 1:
            self._refuse(f"takes one record, not {size}")
        return [value]


@dataclass(frozen=True)
class Array(_Elements):
    ndim: int
    layout: str  # "C", "F" or "A" for any

    def declarations(self) -> list[str]:
        def integers(*fields: str) -> list[str]:
            return [f"int64_t {self._c_name}{field}" for field in fields]

        axes = [f"{field}{axis}" for field in ("shape", "stride") for axis in range(self.ndim)]
        header = integers("meminfo", "parent", "size", "itemsize")
        return [*header, *super().declarations(), *integers(*axes)]

    def flatten(self, value: Any) -> list[Any]:
        array = self._array(value)
        if array.ndim != self.ndim:
            self._refuse(f"takes a {self.ndim}-D array, not one of shape {array.shape}")
        strides: Sequence[int] = array.strides
        data: Any
        if isinstance(array, np.ndarray):
            # It is uploaded in C order, whatever its own layout.
            data = array.T if self.layout == "F" else array
            strides = _packed_strides(array.shape, array.itemsize, self.layout)
        elif self.layout != "A" and not _is_contiguous(array, self.layout):
            self._refuse(
                f"takes a {self.layout}-contiguous array, but shape {array.shape} has strides "
                f"{strides}: pass a contiguous copy, or write `:` for `::1` in the signature",
                ValueError,
            )
        else:
            # Another library's array goes as it is where it can, since it chooses the stream.
            data = value if _is_contiguous(array, "C") else array.pointer()
        return [0, 0, array.size, array.itemsize, data, *array.shape, *strides]
