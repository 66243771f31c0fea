"""PyTorch: its tensors, dtypes and streams. The other files here import it, and make operators."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from cuda_ext._interop import if_imported, is_from

# PyTorch numbers the streams of its pools, and uses the handle of any other as its id.
_POOL_IDS = range(1 << 16)


def owns(obj: object) -> bool:
    return is_from("torch", obj)


def is_tensor_type(cls: type) -> bool:
    tensor = if_imported("torch", "Tensor")
    return tensor is not None and issubclass(cls, tensor)


def is_its_own_memory(tensor_type: type) -> bool:
    """A subclass may keep its values elsewhere."""
    torch = sys.modules["torch"]
    return tensor_type in (torch.Tensor, torch.nn.Parameter)


def samples() -> tuple[object, ...]:
    """Host tensors by which the extension checks PyTorch's fields; none if they cannot be made.

    A plain one; the addresses of its C++ object, its storage's, its storage and its memory; then
    tensors that each differ from it in one way that matters.
    """
    torch = sys.modules["torch"]

    def sample(dtype: Any = None) -> Any:
        return torch.empty(40, dtype=dtype or torch.complex64, device="cpu")[5:].view(5, 7)

    try:
        plain, shared = sample(), sample()
        storage = weakref.ref(plain.untyped_storage())()  # None unless its tensor keeps it
        addresses = plain._cdata, storage._cdata, id(storage), storage.data_ptr()  # type: ignore[union-attr]
        unlike = plain.T, plain[:, :6], plain.conj(), plain._neg_view(), sample(torch.float64)
        return plain, addresses, (*unlike, shared._lazy_clone(), shared)
    except Exception:
        return ()


def exportable(tensor: Any) -> Any | None:
    """The tensor as DLPack takes it, or None if its memory does not hold its values."""
    tensor = tensor.detach()
    return None if tensor.is_neg() or tensor.is_conj() else tensor


def narrow_float_bits(obj: Any) -> tuple[Any, str] | None:
    """A tensor of floats that PyTorch cannot hand to NumPy, as integers, and its dtype's name."""
    name = dtype_name(getattr(obj, "dtype", None)) or ""
    if name != "bfloat16" and not name.startswith("float8_"):
        return None
    return obj.view(getattr(sys.modules["torch"], "int16" if name == "bfloat16" else "int8")), name


def dtype_name(obj: object) -> str | None:
    if type(obj).__module__ == "torch" and type(obj).__name__ == "dtype":
        return str(obj).removeprefix("torch.")
    return None


def is_stream(obj: object) -> bool:
    return owns(obj) and hasattr(obj, "stream_id")


def stream_handle(stream: Any) -> tuple[int, bool]:
    """The handle, and whether the stream is of a pool, and so is never destroyed."""
    if hasattr(stream, "cuda_stream"):
        return stream.cuda_stream, stream.stream_id in _POOL_IDS
    # It is one of torch.accelerator's.
    if stream.device.type != "cuda":
        raise TypeError(f"the stream is PyTorch's for {stream.device}, and not a CUDA stream")
    if hasattr(stream, "native_handle"):
        return stream.native_handle, stream.stream_id in _POOL_IDS
    identity = {key: getattr(stream, key) for key in ("stream_id", "device_index", "device_type")}
    return stream_handle(sys.modules["torch"].cuda.Stream(**identity))


def stream_device(stream: Any) -> int:
    return int(stream.device.index)


def current_stream(ordinal: int) -> tuple[int, bool]:
    return stream_handle(sys.modules["torch"].cuda.current_stream(ordinal))


def device_scope(ordinal: int) -> Any:
    return sys.modules["torch"].cuda.device(ordinal)


def uses_cuda() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.cuda.is_initialized()
