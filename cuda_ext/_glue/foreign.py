"""Other libraries' arrays and streams: DLPack, __cuda_array_interface__ and __cuda_stream__."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from cuda_ext._core import Buffer, driver
from cuda_ext._values._dtypes import DType, as_dtype, is_bfloat16

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13  # DLDeviceType
_NO_ORDERING, _LEGACY_STREAM = -1, 1
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}  # DLDataTypeCode
_BOOL = 6
_FLOAT8_NAMES = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
_FLOAT8 = {code: f"float8_{name}" for code, name in enumerate(_FLOAT8_NAMES, 7)}
# PyTorch numbers the streams of its pools, and uses the handle of any other as its id.
_TORCH_POOL_IDS = range(1 << 16)


def _is_from(library: str, cls: type) -> bool:
    return any(base.__module__.partition(".")[0] == library for base in cls.__mro__)


def _protocol_handle(obj: Any) -> Any:
    answer = obj.__cuda_stream__
    answer = answer() if callable(answer) else answer
    if not isinstance(answer, (tuple, list)) or len(answer) != 2 or answer[0] != 0:
        raise TypeError(f"__cuda_stream__ must give (0, handle), not {answer!r}")
    return answer[1]


def stream_handle(obj: Any) -> tuple[int, bool]:
    """The handle, and whether the stream is sure to outlive the work on it."""
    lasting = False
    if _is_from("torch", type(obj)) and hasattr(obj, "cuda_stream"):
        handle, lasting = obj.cuda_stream, obj.stream_id in _TORCH_POOL_IDS
    elif hasattr(type(obj), "__cuda_stream__") or "__cuda_stream__" in getattr(obj, "__dict__", ()):
        handle = _protocol_handle(obj)
    elif _is_from("cupy", type(obj)) and hasattr(obj, "launch_host_func"):
        handle = obj.ptr
    elif isinstance(obj, (int, np.integer)) and not isinstance(obj, bool):
        handle = obj
    else:
        raise TypeError(
            "stream must be a Stream, another library's stream or an integer handle, not "
            f"{type(obj).__name__}"
        )
    handle = operator.index(handle)
    # No stream lives in the first pages of memory: such a number is a size in the wrong place.
    if handle not in (0, 1, 2) and not 1 << 16 <= handle < 1 << 64:
        raise ValueError(f"{handle} is not the handle of a stream")
    return handle, lasting


def torch_stream_lasts(ordinal: int) -> bool:
    return sys.modules["torch"].cuda.current_stream(ordinal).stream_id in _TORCH_POOL_IDS


def exchange_api(cls: type) -> tuple[object, bool]:
    """DLPack's table of C functions for a type, if it has one; and whether it is PyTorch's."""
    torch = sys.modules.get("torch")
    is_torch = torch is not None and issubclass(cls, torch.Tensor)
    if torch is not None and is_torch and cls not in (torch.Tensor, torch.nn.Parameter):
        return None, True  # a subclass may not be its own memory
    return getattr(cls, "__dlpack_c_exchange_api__", None), is_torch


def _current_stream(obj: Any, ordinal: int) -> tuple[int, bool] | None:
    if _is_from("torch", type(obj)):
        return stream_handle(sys.modules["torch"].cuda.current_stream(ordinal))
    if _is_from("cupy", type(obj)):
        return sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr, False
    return None


def _capsule(obj: Any, stream: int | None) -> object:
    try:
        return obj.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:
        return obj.__dlpack__() if stream is None else obj.__dlpack__(stream=stream)


def request_dlpack(obj: Any, lasting: bool) -> tuple[object, int, bool, bool] | None:
    """(capsule, its stream, whether that lasts, read-only), or None to treat it as host data."""
    if not hasattr(obj, "__dlpack_device__"):
        return None
    kind, ordinal = obj.__dlpack_device__()
    if kind not in (_CPU, _CUDA, _PINNED, _MANAGED):
        raise ValueError(f"the array is on a DLPack device of type {int(kind)}, which is not CUDA")
    on_host = kind in (_CPU, _PINNED)
    if on_host and not lasting and driver() != "cpu":
        return None
    if _is_from("torch", type(obj)):
        obj = obj.detach()
        if obj.is_neg() or obj.is_conj():
            if on_host:
                return None
            raise ValueError("the tensor's memory does not hold its values; pass its clone()")
    readonly = _is_from("jax", type(obj)) or _is_from("jaxlib", type(obj))
    if on_host:
        try:
            return _capsule(obj, None), 0, False, readonly
        except BufferError:
            return None
    current = _current_stream(obj, ordinal)
    capsule = _capsule(obj, _NO_ORDERING if current else _LEGACY_STREAM)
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
    return next((code for code, name in _FLOAT8.items() if name == dtype.name), None)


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


def array_interface(buffer: Buffer, contiguous: bool) -> dict[str, Any]:
    dtype = buffer.dtype
    return {
        "version": 3,
        "shape": buffer.shape,
        "typestr": dtype.str,
        "descr": dtype.descr,
        "strides": None if contiguous else buffer.strides,
        "data": (buffer.ptr if buffer.size else 0, buffer.readonly),
        "stream": _LEGACY_STREAM,
    }
