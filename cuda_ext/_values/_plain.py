"""Any host value as one that the extension's converter reads: a number, an array or a container."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._core import ArgumentWarning, Buffer, _declaration, _warn
from . import _refusals
from ._dtypes import (
    CTYPES_VALUES,
    Array,
    DType,
    describe,
    form_of,
    from_ctype,
    handle_kind,
    is_opaque,
    is_struct,
    is_tensor_map,
    members_of,
)
from ._mirrors import ctypes_fields, goes_by_name
from ._numbers import python_number, rank_of
from ._readings import Address, Word
from ._sources import host_array, is_masked, is_on_gpu

_PYTHON_NUMBERS = frozenset({bool, int, float, complex})
_BYTES = (bytes, bytearray)
_RECORDS = (bytes, tuple, list, Mapping, np.void, np.ndarray, ctypes.Structure)


def plain_array(array: Array, place: str) -> Array:
    """A new view of `array`, of no subclass."""
    if is_masked(array):
        raise TypeError(f"{place} got a masked array, whose mask would be lost; pass its filled()")
    if array.dtype.hasobject:
        raise TypeError(f"{place} got Python objects (dtype {array.dtype}); pass numbers")
    return np.asarray(array).view()


def as_array(value: object, place: str) -> Array:
    try:
        return plain_array(np.asanyarray(_on_host(value, place)), place)
    except RecursionError:
        raise ValueError(
            f"{place} got a value that is nested too deeply or contains itself"
        ) from None


def _on_host(value: Any, place: str) -> Any:
    """`value` in a form that NumPy can take without dropping a mask or reading the GPU."""
    if isinstance(value, (list, tuple)):
        if set(map(type, value)) <= _PYTHON_NUMBERS:
            return value
        return [_on_host(item, place) for item in value]
    if is_on_gpu(value):
        _refusals.on_gpu(place, value)
    array = host_array(value)
    return value if array is None else plain_array(value if is_masked(value) else array, place)


def tuple_reading(items: tuple[object, ...], dtype: DType) -> tuple[bool, bool]:
    """Whether a tuple may be a sequence of structs, and whether it looks more like one struct."""
    if not items or not all(
        isinstance(item, _RECORDS) or dataclasses.is_dataclass(item) for item in items
    ):
        return False, True
    return True, len(items) == len(dtype.names or ()) and not isinstance(items[0], Mapping)


def _as_dicts(records: Any) -> object:
    if records.ndim:
        return [_as_dicts(each) for each in records]
    return {name: records[name] for name in records.dtype.names}


def _function(value: Any, dtype: DType, place: str) -> Array:
    """A symbol that holds a pointer to a function stands for that pointer."""
    if isinstance(value, Buffer) and handle_kind(value.dtype) == "function":
        value = value.to_numpy()
    array = None if is_on_gpu(value) else host_array(value)
    if array is None or handle_kind(array.dtype) not in ("", "function"):
        _refusals.anything(place, dtype, value)
    own, given = _declaration(dtype), _declaration(array.dtype)
    if (
        own
        and given
        and own.identity == given.identity
        and own.detail != given.detail
        and array.any()
    ):
        message = f"{place}: the function is of another module, and its address means nothing here"
        _warn(f"{message}; build both sources as one with link=", ArgumentWarning)
    return array


def record_names(cls: Any) -> tuple[str, ...]:
    """Those of a dataclass or a named tuple that is nothing more; the extension then reads it."""
    if dataclasses.is_dataclass(cls):
        is_plain = not issubclass(cls, (Mapping, tuple))  # type: ignore[arg-type]
        return tuple(each.name for each in dataclasses.fields(cls) if is_plain)
    names = getattr(cls, "_fields", None)
    is_plain = issubclass(cls, tuple) and cls.__iter__ is tuple.__iter__
    return names if is_plain and type(names) is tuple else ()


def _container(value: Any, dtype: DType) -> object:
    """A dict or a tuple for a struct, or a list for an axis; None for any other value."""
    has_names = bool(members_of(dtype))
    if has_names and isinstance(value, Mapping):
        return {name: value[name] for name in value}
    if has_names and dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if has_names and isinstance(value, (np.ndarray, np.void)) and value.dtype.names:
        return _as_dicts(value)
    if has_names and isinstance(value, tuple):
        names = None if form_of(dtype) in ("array", "tuple") else getattr(value, "_fields", None)
        return tuple(value) if names is None else dict(zip(names, value, strict=True))
    if not isinstance(value, Sequence) or isinstance(value, (str, memoryview, *_BYTES)):
        return None
    # An array.array has a dtype of its own.
    return None if hasattr(value, "typecode") or is_on_gpu(value) else list(value)


def _from_ctypes(value: Any, dtype: DType, place: str) -> object:
    if goes_by_name(value, dtype):
        return ctypes_fields(value)
    # A structure with bit-fields, or a union, has no fields to go by.
    is_raw = is_opaque(dtype) or (is_struct(dtype) and is_opaque(from_ctype(type(value))))
    if is_raw and ctypes.sizeof(value) == dtype.itemsize:
        return bytes(value)
    array: Any = host_array(value)
    if is_struct(dtype) and is_struct(array.dtype) and array.itemsize != dtype.itemsize:
        if set(array.dtype.names) != set(dtype.names or ()):
            _refusals.names(place, dtype, array.dtype.names)
        raise TypeError(
            f"{place} holds {describe(dtype)} in {dtype.itemsize} bytes, but got a ctypes "
            f"structure of {array.itemsize}; correct its field types or padding, or pass a dict"
        )
    return array


def plain_value(
    value: Any, dtype: DType, is_handle: bool, may_be_handle: bool, place: str
) -> object:
    """None for what should be taken as a pointer, a texture or a surface."""
    if (container := _container(value, dtype)) is not None:
        return container
    if is_handle and isinstance(value, (Address, Word)):
        value = np.array(int(value), value.declared)
        if handle_kind(dtype) != "function":
            return value
    if isinstance(value, CTYPES_VALUES):
        return _from_ctypes(value, dtype, place)
    if handle_kind(dtype) == "function":
        return _function(value, dtype, place)
    if is_tensor_map(dtype) and (is_on_gpu(value) or value is None):
        _refusals.anything(place, dtype, value)
    if is_handle or is_on_gpu(value):
        return None if is_handle or may_be_handle else _refusals.on_gpu(place, value)
    array = None if isinstance(value, _BYTES) else host_array(value)
    if array is not None:
        return array
    if dtype.kind in "SUmM" and value is not None:
        return np.asarray(value, dtype if dtype.kind in "mM" else None)
    if is_struct(dtype) and isinstance(value, complex):
        return np.asarray(value)
    try:
        number = None if rank_of(dtype) is None else python_number(value)
    except OverflowError:
        _refusals.infinite(place, dtype, value)
    return _refusals.anything(place, dtype, value) if number is None else number
