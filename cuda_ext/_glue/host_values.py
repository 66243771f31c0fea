"""Host values that the extension does not read by itself: arguments, sources and destinations."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from cuda_ext._values._dtypes import CTYPES_VALUES, Array, DType, as_dtype
from cuda_ext._values._numbers import python_number, rank_of, widen
from cuda_ext._values._sources import from_buffer, host_array, is_masked, is_on_gpu

_OVERLAP_EFFORT = 10_000


def as_number(value: Any) -> int | float | complex | None:
    """None for all that is not one number on the host. Arrays never are, whatever their size."""
    if isinstance(value, np.generic):
        if rank_of(value.dtype) is None:
            return None
        wide = widen(np.asarray(value))[()]
        return complex(wide) if wide.dtype.kind == "c" else python_number(wide)
    if isinstance(value, ctypes._SimpleCData):
        is_number = type(value)._type_ in "?bBhHiIlLqQfdg"  # type: ignore[attr-defined]
        return value.value if is_number else None
    cls = type(value)
    if hasattr(cls, "__len__") or hasattr(cls, "__array__") or is_on_gpu(value):
        return None
    return python_number(value)


def raw_address(value: object) -> int | None:
    return (value.value or 0) if isinstance(value, ctypes.c_void_p) else None


def value_bytes(value: Any) -> bytes | None:
    """The bytes of a value whose size its user has chosen."""
    if isinstance(value, np.generic):
        sized = not value.dtype.hasobject and value.dtype.kind not in "SU"
        return value.tobytes() if sized else None
    return bytes(value) if isinstance(value, (bytes, bytearray, *CTYPES_VALUES)) else None


def argument_dtype(array: Array, what: str) -> DType:
    if is_masked(array):
        raise TypeError(f"{what}: the mask of a masked array would be lost; pass its filled()")
    if array.dtype.hasobject:
        raise TypeError(
            f"{what}: the array holds Python objects; convert it, as with array.astype('float32')"
        )
    return as_dtype(array.dtype)


def shares_memory(first: Array, second: Array) -> bool:
    """True too where that is too hard to tell."""
    try:
        return bool(np.shares_memory(first, second, max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]
    except RuntimeError:
        return True


def raw_bytes(obj: Any) -> Array | None:
    """`obj` as uint8 if its buffer is of plain bytes."""
    if hasattr(obj, "__array__") or hasattr(obj, "__array_interface__"):
        return None
    view = memoryview(obj)
    if view.itemsize != 1 or view.format.lstrip("@=<>!") not in ("B", "c"):
        return None  # a packed ctypes structure claims the format "B" too
    return np.asarray(view).view(np.uint8)


def _over_own_memory(obj: Any) -> Array | None:
    """An array over the memory of `obj`, never a copy of it."""
    if isinstance(obj, np.ndarray):
        return np.asarray(obj)
    if hasattr(obj, "__dlpack__") or hasattr(obj, "__array_interface__"):
        first, second = host_array(obj), host_array(obj)
        if first is not None and second is not None and first.ctypes.data == second.ctypes.data:
            return first
    elif not isinstance(obj, np.generic):
        try:
            memoryview(obj).release()
        except TypeError:
            pass
        else:
            return from_buffer(obj)
    return None


def destination_array(obj: Any, what: str) -> Array:
    if is_masked(obj):
        raise TypeError(f"{what}: a masked array would hide what is copied to it; pass its data")
    if (array := _over_own_memory(obj)) is None:
        raise TypeError(
            f"{what}: cannot copy to {type(obj).__name__}; pass a NumPy array, a writable buffer "
            "or a GPU array, or use to_numpy()"
        )
    return array


def _export_of_base(array: Array) -> memoryview | None:
    """np.memmap and np.ndarray(buffer=...) hold none, so their mapping could be closed."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    try:
        return memoryview(base)
    except TypeError:
        return None


def array_to_pin(obj: Any) -> tuple[Array, memoryview | None]:
    """The pair keeps the memory where it is."""
    array = None if is_on_gpu(obj) else _over_own_memory(obj)
    if array is None:
        raise TypeError(
            f"pin() takes an array in the host's memory, and got {type(obj).__name__}; "
            "to_device(value, memory='pinned') makes a pinned copy"
        )
    if argument_dtype(obj if is_masked(obj) else array, "pin()") != array.dtype:
        raise ValueError(
            f"pin(): the array's dtype, {array.dtype}, is not in the device's byte order; "
            "to_device(array, memory='pinned') makes a pinned copy that is"
        )
    return array, _export_of_base(array)
