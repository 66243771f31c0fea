"""Nested host values to an array of one dtype. Lists are axes; dicts and tuples are structs."""

from __future__ import annotations

import ctypes
import importlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._specs import HANDLE_KEY, POINTEE_KEY
from . import _numbers
from ._dtypes import (
    CTYPES_VALUES,
    Array,
    DType,
    as_dtype,
    describe,
    fields_of,
    is_bfloat16,
    is_opaque,
    is_struct,
    lane_of,
)
from ._numbers import Place, rank_of, show
from ._sources import host_array, is_masked, is_on_gpu

# A C-ordered array, and the objects that it points to, each with the byte offset of its pointer.
Converted = tuple[Array, list[tuple[int, object]]]

_MAX_DIMENSIONS = 32
_PYTHON_NUMBERS = frozenset({bool, int, float, complex})
_BYTES = (bytes, bytearray)


def convert(value: object, dtype: DType, what: str) -> Converted:
    """`value`, in its own shape, as exactly `dtype`. Each message starts with `what`."""
    place = Place(what)
    try:
        with np.errstate(all="ignore"):
            if is_struct(dtype) and _may_be_records(value):
                return _record_or_records(value, dtype, place)
            return _value(value, dtype, place)
    except RecursionError:
        raise _too_deep(place) from None


def cast(value: object, dtype: object = None) -> Array:
    """`value` converted as by `astype`; with no dtype, as by `np.asarray`."""
    place = Place("the new buffer")
    target = None if dtype is None else as_dtype(dtype)
    if target is not None and not _is_array_for(value, target):
        try:
            result, keepers = convert(value, target, place.what)
        except TypeError:
            if rank_of(target) is None:
                raise
        else:
            if keepers:
                raise TypeError(f"{place} cannot start with pointers; use empty() and copy_from()")
            return result
    try:
        array = _plain(np.asanyarray(_on_host(value, place)), place)
    except RecursionError:
        raise _too_deep(place) from None
    return array if target is None else _astype(array, target, place)


def _is_array_for(value: object, dtype: DType) -> bool:
    """Whether `astype` gives the answer. For a struct it would go by position or broadcast."""
    if isinstance(value, (np.ndarray, np.generic)):
        return not is_struct(dtype) or is_struct(value.dtype)
    return not is_struct(dtype) and not isinstance(value, (list, tuple, range, int, float))


def _on_host(value: Any, place: Place) -> Any:
    """`value` in a form that NumPy can take without dropping a mask or reading the GPU."""
    if isinstance(value, (list, tuple)):
        if set(map(type, value)) <= _PYTHON_NUMBERS:
            return value
        return [_on_host(item, place) for item in value]
    if is_on_gpu(value):
        raise _refuse_gpu(value, place)
    array = host_array(value)
    return value if array is None else _plain(value if is_masked(value) else array, place)


def _astype(array: Array, dtype: DType, place: Place) -> Array:
    if is_struct(dtype):
        _check_names(array.dtype.names or (), dtype, place)
        result = np.zeros(array.shape, dtype)
        for name, field, _ in fields_of(dtype):
            _check_shape(array.dtype[name].shape, field, place.field(name))
            column = _astype(array[name], field.base, place.field(name))
            result[name] = column.reshape(array.shape + field.shape)
        return result
    if array.dtype == dtype:
        return array
    if is_bfloat16(dtype) and dtype.names:
        array = _numbers.widen(array)
        with np.errstate(all="ignore"):
            real = array if array.dtype.kind in "biuf" else array.astype(np.float64)
            return _numbers.round_to(real, dtype)
    return _numbers.widen(array).astype(dtype)


def _too_deep(place: Place) -> ValueError:
    return ValueError(f"{place} got a value that is nested too deeply or contains itself")


def _ragged(place: Place, first: object, second: object) -> ValueError:
    return ValueError(
        f"{place} got a ragged sequence, with items of shapes {first} and {second}; "
        "give them all one shape"
    )


def _refuse_gpu(value: object, place: Place) -> TypeError:
    return TypeError(
        f"{place} takes host values here, but got a GPU object ({type(value).__name__}); "
        "read it with to_numpy() or item(), or copy it to a slice or field by itself"
    )


def _plain(array: Array, place: Place) -> Array:
    if is_masked(array):
        raise TypeError(f"{place} got a masked array, whose mask would be lost; pass its filled()")
    if array.dtype.hasobject:
        raise TypeError(f"{place} got Python objects (dtype {array.dtype}); pass numbers")
    return np.asarray(array)


def _may_be_records(value: Any) -> bool:
    records = (tuple, list, Mapping, np.void, np.ndarray, ctypes.Structure)
    return type(value) is tuple and all(isinstance(item, records) for item in value)


def _record_or_records(value: Any, dtype: DType, place: Place) -> Converted:
    """A tuple is one struct if it can be, and else a sequence of them."""
    try:
        return _value(value, dtype, place)
    except (TypeError, ValueError) as as_record:
        if not value:
            raise
        try:
            return _value(list(value), dtype, place)
        except (TypeError, ValueError):
            if len(value) == len(dtype.names or ()) and not isinstance(value[0], Mapping):
                raise as_record from None
            raise


def _is_axis(value: object, dtype: DType) -> bool:
    if not isinstance(value, Sequence) or isinstance(value, (str, memoryview, *_BYTES)):
        return False
    if not isinstance(value, (list, tuple, range)) and (
        hasattr(value, "typecode") or is_on_gpu(value)  # an array.array has a dtype of its own
    ):
        return False
    return not (is_struct(dtype) and _is_record(value, dtype))


def _is_record(value: Any, dtype: DType) -> bool:
    if isinstance(value, (tuple, Mapping)):
        return True
    if not isinstance(value, (list, range)) or not value or lane_of(dtype) is None:
        return False
    return isinstance(value[0], (int, float, np.number))


def _value(value: Any, dtype: DType, place: Place) -> Converted:
    if not _is_axis(value, dtype):
        if is_struct(dtype) and _is_record(value, dtype):
            records, keepers = _records([value], dtype, place)
            return records.reshape(()), keepers
        return _leaf(value, dtype, place)
    _check_depth(value, dtype, place)
    shape, items = [len(value)], list(value)
    while items and all(_is_axis(item, dtype) for item in items):
        rows, items = items, []
        for row in rows:
            if len(row) != len(rows[0]):
                raise _ragged(place, (len(rows[0]),), (len(row),))
            items += row
        shape.append(len(rows[0]))
    array, keepers = _items(items, dtype, place)
    return array.reshape((*shape, *array.shape[1:])), keepers


def _check_depth(value: Any, dtype: DType, place: Place) -> None:
    for _ in range(_MAX_DIMENSIONS + 1):
        if not _is_axis(value, dtype) or not value:
            return
        value = value[0]
    raise _too_deep(place)


def _items(items: list[Any], dtype: DType, place: Place) -> Converted:
    """The items, stacked along a new first axis."""
    if not items:
        return np.zeros(0, dtype), []
    types = set(map(type, items))
    if is_struct(dtype):
        if all(_is_record(item, dtype) for item in items):
            return _records(items, dtype, place)
    elif rank_of(dtype) is not None and _handle_kind(dtype) is None:
        if types <= _PYTHON_NUMBERS:
            return _numbers.from_python(items, types, dtype, place), []
        if all(issubclass(cls, (np.integer, np.bool_)) for cls in types - {int, bool}) and (
            np.timedelta64 not in types
        ):
            return _numbers.from_python([int(item) for item in items], {int}, dtype, place), []
        if len(types) == 1 and isinstance(items[0], np.inexact):
            return _numbers.from_array(np.array(items), dtype, place), []
    return _stack([_value(item, dtype, place) for item in items], dtype, place)


def _stack(parts: list[Converted], dtype: DType, place: Place) -> Converted:
    shape = parts[0][0].shape
    result = np.zeros((len(parts), *shape), dtype)
    keepers = []
    for index, (part, kept) in enumerate(parts):
        if part.shape != shape:
            raise _ragged(place, shape, part.shape)
        result[index] = part
        keepers += [(index * part.nbytes + offset, keeper) for offset, keeper in kept]
    return result, keepers


def _check_names(given: Sequence[object], dtype: DType, place: Place) -> None:
    names = dtype.names or ()
    if set(given) == set(names):
        return
    missing = [repr(name) for name in names if name not in given]
    unknown = [repr(name) for name in given if name not in names]
    problems = [f"lacks {', '.join(missing)}"] if missing else []
    problems += [f"has the unknown {', '.join(unknown)}"] if unknown else []
    raise TypeError(
        f"{place} holds {describe(dtype)}, but the value {' and '.join(problems)}; "
        "give exactly those fields"
    )


def _check_shape(shape: tuple[int, ...], field: DType, place: Place) -> None:
    flat = 1 in (len(shape), field.ndim) and shape and field.shape
    if shape != field.shape and not (flat and math.prod(shape) == math.prod(field.shape)):
        wanted = f"an array of shape {field.shape}" if field.shape else "one value"
        came = f"shape {shape}" if shape else "one value"
        raise ValueError(f"{place} holds {wanted}, but got {came}; nothing is broadcast or cut")


def _field_values(record: Any, dtype: DType, place: Place) -> Sequence[Any]:
    names = dtype.names or ()
    if isinstance(record, tuple) and hasattr(record, "_fields"):
        record = dict(zip(record._fields, record, strict=True))
    if isinstance(record, Mapping):
        _check_names(list(record), dtype, place)
        return [record[name] for name in names]
    if len(record) != len(names):
        missing = ", ".join(map(repr, names[len(record) :]))
        raise TypeError(
            f"{place} holds {describe(dtype)}, but got {len(record)} values for its {len(names)} "
            f"fields; {f'add {missing}' if missing else 'give one for each'}"
        )
    return tuple(record)


def _records(records: list[Any], dtype: DType, place: Place) -> Converted:
    rows = [_field_values(record, dtype, place) for record in records]
    result = np.zeros(len(rows), dtype)
    keepers = []
    for index, (name, field, start) in enumerate(fields_of(dtype)):
        inner, values = place.field(name), [row[index] for row in rows]
        if field.shape:
            parts = [_subarray(value, field, inner) for value in values]
            column, kept = _stack(parts, field.base, inner)
        else:
            column, kept = _items(values, field, inner)
            _check_shape(column.shape[1:], field, inner)
        result[name] = column
        for offset, keeper in kept:
            row, within = divmod(offset, field.itemsize)
            keepers.append((row * dtype.itemsize + start + within, keeper))
    return result, keepers


def _subarray(value: Any, field: DType, place: Place) -> Converted:
    base = field.base
    if isinstance(value, _BYTES) and base.kind in "iu" and base.itemsize == 1:  # char name[8]
        value = np.frombuffer(value, base)
    array, keepers = _value(_tuples_as_axes(value, field.ndim), base, place)
    _check_shape(array.shape, field, place)
    return array.reshape(field.shape), keepers


def _tuples_as_axes(value: Any, depth: int) -> Any:
    if type(value) not in (tuple, list):
        return value
    return list(value) if depth == 1 else [_tuples_as_axes(item, depth - 1) for item in value]


def _handle_kind(dtype: DType) -> str | None:
    return dtype.metadata.get(HANDLE_KEY) if dtype.metadata else None


def _handle(value: object, dtype: DType, place: Place) -> Converted:
    if value is None:
        return np.zeros((), dtype), []
    if isinstance(value, int):
        raise _refuse_address(f"the bare integer {show(value)}", dtype, place)
    pointee = dtype.metadata.get(POINTEE_KEY) if dtype.metadata else None
    core = importlib.import_module("cuda_ext._core")  # which imports this package
    address, keeper = core._handle_for(value, _handle_kind(dtype), pointee, str(place))
    return np.array(address, dtype), [] if keeper is None else [(0, keeper)]


def _refuse_address(came: str, dtype: DType, place: Place) -> TypeError:
    kind = _handle_kind(dtype) or "pointer"
    wanted = "a GPU array (see to_device)" if kind == "pointer" else f"a {kind.title()}"
    return TypeError(
        f"{place} holds a {kind}, but got {came}; pass {wanted}, None, "
        "or a raw value as numpy.uintp or ctypes.c_void_p"
    )


def _leaf(value: Any, dtype: DType, place: Place) -> Converted:
    """Anything but a list, a tuple or a dict for a struct."""
    if isinstance(value, np.ndarray):
        return _array(value, dtype, place), []
    if isinstance(value, CTYPES_VALUES):
        return _ctypes_value(value, dtype, place), []
    if _handle_kind(dtype) and not isinstance(value, np.generic):
        return _handle(value, dtype, place)
    if value is None or is_on_gpu(value):
        if dtype == np.uintp:
            return _handle(value, dtype, place)
        if value is not None:
            raise _refuse_gpu(value, place)
    if is_opaque(dtype) and isinstance(value, (memoryview, *_BYTES)):
        return _opaque(bytes(value), dtype, place), []
    array = None if isinstance(value, _BYTES) else host_array(value)
    if array is not None:
        return _array(array, dtype, place), []
    if dtype.kind in "SUmM" and value is not None:
        return _array(np.asarray(value, dtype if dtype.kind in "mM" else None), dtype, place), []
    if is_struct(dtype):
        if isinstance(value, complex):
            return _array(np.asarray(value), dtype, place), []
        advice = "pass a dict or a tuple for each struct"
    elif is_opaque(dtype):
        advice = "pass bytes of that size"
    else:
        number = _numbers.python_number(value, dtype, place)
        if number is not None:
            return _numbers.from_python([number], {type(number)}, dtype, place).reshape(()), []
        advice = "pass a number, a list of them or an array"
    raise TypeError(f"{place} holds {describe(dtype)}, but got {show(value)}; {advice}")


def _opaque(data: bytes, dtype: DType, place: Place) -> Array:
    if len(data) != dtype.itemsize:
        raise ValueError(f"{place} holds {describe(dtype)}, but got {len(data)}; pass as many")
    return np.frombuffer(bytearray(data), dtype).reshape(())


def _ctypes_value(value: Any, dtype: DType, place: Place) -> Array:
    if is_opaque(dtype) and ctypes.sizeof(value) == dtype.itemsize:
        return _opaque(bytes(value), dtype, place)
    array: Any = host_array(value)
    if is_struct(dtype) and is_struct(array.dtype) and array.itemsize != dtype.itemsize:
        _check_names(array.dtype.names, dtype, place)
        raise TypeError(
            f"{place} holds {describe(dtype)} in {dtype.itemsize} bytes, but got a ctypes "
            f"structure of {array.itemsize}; correct its field types or padding, or pass a dict"
        )
    return _array(array, dtype, place)


def _array(array: Array, dtype: DType, place: Place) -> Array:
    array = _plain(array, place)
    source = array.dtype
    if is_struct(dtype):
        return _structs(array, dtype, place)
    if _handle_kind(dtype) and (source.kind, source.itemsize) != ("u", dtype.itemsize):
        raise _refuse_address(f"host {describe(source)} values", dtype, place)
    if rank_of(dtype) is not None:
        return _numbers.from_array(array, dtype, place)
    if is_opaque(dtype):
        if source == dtype:
            return np.asarray(array, order="C")
        if source == np.uint8 and array.shape[-1:] == (dtype.itemsize,):
            return np.ascontiguousarray(array).view(dtype)[..., 0]
    elif source.kind == dtype.kind and np.can_cast(source, dtype, "same_kind"):
        result = array.astype(dtype, order="C")
        if dtype.kind in "SU" and (result != array).any():
            raise ValueError(f"{place} holds {dtype}, but got a longer string; shorten it")
        return result
    raise TypeError(
        f"{place} holds {describe(dtype)}, but got {describe(source)} values; convert them first"
    )


def _structs(array: Array, dtype: DType, place: Place) -> Array:
    if not is_struct(array.dtype):
        return _vectors(array, dtype, place)
    _check_names(array.dtype.names or (), dtype, place)
    result = np.zeros(array.shape, dtype)
    for name, field, _ in fields_of(dtype):
        column = _array(array[name], field.base, place.field(name))
        _check_shape(column.shape[array.ndim :], field, place.field(name))
        result[name] = column.reshape(array.shape + field.shape)
    return result


def _vectors(array: Array, dtype: DType, place: Place) -> Array:
    lane, names = lane_of(dtype), dtype.names or ()
    came = f"{place} holds {describe(dtype)}, but got {describe(array.dtype)} values"
    if lane is None:
        raise TypeError(f"{came}; pass a structured array, or a dict or a tuple for each struct")
    if array.dtype.kind == "c" and len(names) == 2:
        array = np.stack([array.real, array.imag], axis=-1)
    if array.shape[-1:] != (len(names),):
        raise TypeError(f"{came} of shape {array.shape}; the last axis must hold {len(names)}")
    lanes = _numbers.from_array(array, lane, place)
    result = np.zeros(array.shape[:-1], dtype)
    for index, name in enumerate(names):
        result[name] = lanes[..., index]
    return result
