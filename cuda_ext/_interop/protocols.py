"""Other libraries' arrays and streams: DLPack, __cuda_array_interface__ and __cuda_stream__."""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any, SupportsIndex

import numpy as np

from cuda_ext._core import Buffer, Device, _call_in_context, devices, driver
from cuda_ext._interop import cupy, jax, torch
from cuda_ext._values._dtypes import DType, as_dtype, describe, fields_of, is_bfloat16, split_shape

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13  # DLDeviceType
_NO_ORDERING, _LEGACY_STREAM = -1, 1
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}  # DLDataTypeCode
_BOOL = 6
_FLOAT8_NAMES = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
_FLOAT8 = {code: f"float8_{name}" for code, name in enumerate(_FLOAT8_NAMES, 7)}


def _protocol_handle(obj: Any) -> Any:
    answer = obj.__cuda_stream__
    answer = answer() if callable(answer) else answer
    if not isinstance(answer, (tuple, list)) or len(answer) != 2 or answer[0] != 0:
        raise TypeError(f"__cuda_stream__ must give (0, handle), not {answer!r}")
    return answer[1]


def _device_of_default_stream(obj: Any) -> int:
    """Each device has one, under the same handle. -1 if the object does not say whose it is."""
    if torch.is_stream(obj):
        return torch.stream_device(obj)
    return cupy.stream_device(obj) if cupy.is_stream(obj) else -1


def stream_handle(obj: Any) -> tuple[int, bool, int]:
    """The handle, whether the stream is sure to outlive the work on it, and its device or -1."""
    handle: SupportsIndex
    lasting = False
    if torch.is_stream(obj):
        handle, lasting = torch.stream_handle(obj)
    elif hasattr(type(obj), "__cuda_stream__") or "__cuda_stream__" in getattr(obj, "__dict__", ()):
        handle = _protocol_handle(obj)
    elif cupy.is_stream(obj):
        handle, lasting = cupy.stream_handle(obj)
    elif isinstance(obj, (int, np.integer)) and not isinstance(obj, bool):
        handle = obj
    else:
        raise TypeError(
            "stream must be a Stream, another library's stream or an integer handle, not "
            f"{type(obj).__name__}"
        )
    handle = operator.index(handle)
    if handle in (0, 1, 2):
        return handle, lasting, _device_of_default_stream(obj)
    # No stream lives in the first pages of memory: such a number is a size in the wrong place.
    if not 1 << 16 <= handle < 1 << 64:
        raise ValueError(
            f"{handle} is not the handle of a stream; in a launch's brackets the order is "
            "[grid, block, stream, shared]"
        )
    return handle, lasting, -1


def current_stream_lasts(ordinal: int) -> bool:
    return torch.current_stream(ordinal)[1]


def current_streams(ordinal: int) -> tuple[tuple[int, bool], ...]:
    """This thread's stream in each library that has one besides the default stream."""
    streams = (each.current_stream(ordinal) for each in (torch, cupy) if each.uses_cuda())
    return tuple(stream for stream in streams if stream[0])


def exchange_api(cls: type) -> tuple[object, bool, bool]:
    """A type's table of DLPack's C functions, if any; whether it is PyTorch's, and has storages."""
    is_torch = torch.is_tensor_type(cls)
    may_use_table = not is_torch or torch.is_its_own_memory(cls)
    table = getattr(cls, "__dlpack_c_exchange_api__", None) if may_use_table else None
    return table, is_torch, is_torch and hasattr(cls, "untyped_storage")


def array_access(cls: type) -> tuple[object, ...]:
    return cupy.array_access(cls)


def tensor_samples() -> tuple[object, ...]:
    return torch.samples()


def _current_stream(obj: Any, ordinal: int) -> tuple[int, bool] | None:
    if torch.owns(obj):
        return torch.current_stream(ordinal)
    return cupy.current_stream(ordinal) if cupy.owns(obj) else None


def _capsule(obj: Any, stream: int | None) -> object:
    try:
        return obj.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:
        return obj.__dlpack__() if stream is None else obj.__dlpack__(stream=stream)


@functools.cache
def _device_count() -> int:
    return len(devices())


def _capsule_on_device(obj: Any, stream: int, ordinal: int) -> object:
    """A producer takes `stream` for one of the current device, and PyTorch refuses on another."""
    if _device_count() == 1 or not 0 <= ordinal < _device_count():
        return _capsule(obj, stream)

    def capsule() -> object:
        # A library may keep a current device of its own, beside the driver's context.
        own = next((each.device_scope(ordinal) for each in (torch, cupy) if each.owns(obj)), None)
        with Device(ordinal), own or contextlib.nullcontext():
            return _capsule(obj, stream)

    return _call_in_context(ordinal, capsule)


def request_dlpack(obj: Any, lasting: bool) -> tuple[object, int, bool, bool] | None:
    """(capsule, its stream, whether that lasts, read-only), or None to treat it as host data."""
    if not hasattr(obj, "__dlpack_device__"):
        return None
    if jax.is_deleted(obj):
        raise ValueError("the JAX array has been deleted or donated")
    kind, ordinal = obj.__dlpack_device__()
    if kind not in (_CPU, _CUDA, _PINNED, _MANAGED):
        raise ValueError(f"the array is on a DLPack device of type {int(kind)}, which is not CUDA")
    on_host = kind in (_CPU, _PINNED)
    if on_host and not lasting and driver() != "cpu":
        return None
    if torch.owns(obj) and (obj := torch.exportable(obj)) is None:
        if on_host:
            return None
        raise ValueError("the tensor's memory does not hold its values; pass its clone()")
    readonly = jax.owns(obj)
    if on_host:
        try:
            return _capsule(obj, None), 0, False, readonly
        except BufferError:
            return None
    current = _current_stream(obj, ordinal)
    capsule = _capsule_on_device(obj, _NO_ORDERING if current else _LEGACY_STREAM, ordinal)
    return capsule, *(current or (0, False)), readonly


def dtype_from_dlpack(code: int, bits: int, lanes: int) -> DType:
    name = f"{_KINDS[code]}{bits}" if code in _KINDS and 8 <= bits <= 128 else None
    if bits == 8 and code not in _KINDS:
        name = "bool" if code == _BOOL else _FLOAT8.get(code)
    if name is not None and name != "float128" and lanes == 1:  # NumPy's is not IEEE's
        try:
            return as_dtype(name)
        except TypeError:
            pass
    advice = "install ml_dtypes" if code in _FLOAT8 else "view it as integers first"
    raise TypeError(f"no dtype is DLPack's code {code} with {bits} bits x {lanes}; {advice}")


def dlpack_code(dtype: DType) -> int | None:
    if is_bfloat16(dtype):
        return 4
    return next((code for code, name in _FLOAT8.items() if name == describe(dtype)), None)


def interface_dtype(obj: object, interface: dict[str, Any]) -> DType:
    """The interface spells bfloat16 and structs as bytes, so the array's own dtype is preferred."""
    dtype: DType = np.dtype(interface["typestr"])
    if dtype.kind == "V":
        own, descr = getattr(obj, "dtype", None), interface.get("descr")
        if isinstance(own, np.dtype) and own.itemsize == dtype.itemsize:
            dtype = own
        elif str(own).endswith("bfloat16") and dtype.itemsize == 2:
            dtype = as_dtype("bfloat16")
        elif descr and any(field[0] for field in descr):
            described = np.lib.format.descr_to_dtype(descr)
            if described.itemsize != dtype.itemsize:
                raise ValueError("the GPU array's 'descr' and 'typestr' differ in size")
            dtype = described
    if as_dtype(dtype) != dtype:
        raise TypeError(f"the GPU array holds {dtype}, and a kernel reads native byte order only")
    return dtype


def _descr(dtype: DType) -> list[tuple[Any, ...]]:
    """Unlike NumPy's it has no metadata, and gives fields that overlap as plain bytes."""
    entries: list[tuple[Any, ...]] = []
    end = 0
    for name, field, offset in sorted(fields_of(dtype), key=lambda each: each[2]):
        if offset < end:
            return [("", dtype.str)]
        if offset > end:
            entries.append(("", f"|V{offset - end}"))
        element, shape = split_shape(field)
        members = _descr(element)
        entry = (name, members if any(each[0] for each in members) else element.str)
        entries.append((*entry, shape) if shape else entry)
        end = offset + field.itemsize
    if entries and end < dtype.itemsize:
        entries.append(("", f"|V{dtype.itemsize - end}"))
    return entries or [("", dtype.str)]


def array_interface(buffer: Buffer, contiguous: bool) -> dict[str, Any]:
    dtype = buffer.dtype
    return {
        "version": 3,
        "shape": buffer.shape,
        "typestr": dtype.str,
        "descr": _descr(dtype),
        "strides": None if contiguous else buffer.strides,
        "data": (buffer.ptr if buffer.size else 0, buffer.readonly),
        "stream": _LEGACY_STREAM,
    }
