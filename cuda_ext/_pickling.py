"""Pickles. Stored ones name the load_ functions here, so these keep their names for good."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np

from cuda_ext import _core, _sharing
from cuda_ext._core import Buffer, Kernel, Module, Symbol
from cuda_ext._programs import current_target
from cuda_ext._specs import HANDLE_KEY
from cuda_ext._values._dtypes import (
    FLOAT8_FORMS,
    Array,
    DType,
    bfloat16_dtype,
    float8_dtype,
    form_of,
    is_bfloat16,
)

FORMAT = 2  # in 1, a pointer has no `entry`, a buffer no order, and a ticket no device
_USER_DEFINED = 2  # of dtype.isbuiltin


def _check_format(version: object) -> None:
    if version not in (1, FORMAT):
        raise pickle.UnpicklingError(
            f"this was pickled in format {version!r}, and this cuda_ext reads formats up to "
            f"{FORMAT}: upgrade cuda_ext"
        )


def load_module(version: int, state: object, instances: object = None) -> Module:
    from cuda_ext._compile.routes import program_from_state

    _check_format(version)
    module = _core._load_program(program_from_state(current_target(), state))
    if instances is not None:
        from cuda_ext import _instances

        _instances.restore(module, instances)
    return module


def load_kernel(version: int, module: Module, name: str, signature: str | None) -> Kernel:
    _check_format(version)
    return module.get_function(name, signature)


def load_symbol(version: int, module: Module, name: str, dtype: Any, shape: Any) -> Symbol:
    _check_format(version)
    return module.get_global(name, dtype, shape)


def load_buffer(
    version: int, data: Any, dtype: Any, shape: Any, memory: Any, order: Any = "C"
) -> Buffer:
    _check_format(version)
    buffer = _core.empty(shape, dtype, memory=memory, order=order)
    (buffer.T if order == "F" else buffer).copy_from(memoryview(data))
    return buffer


def load_shared(version: int, *ticket: Any) -> _sharing.SharedBuffer:
    _check_format(version)
    return _shared(_sharing.Ticket(*ticket))


def load_dtype(version: int, description: Any, metadata: dict[str, Any]) -> DType:
    _check_format(version)
    if isinstance(description, str) and description in FLOAT8_FORMS:
        return float8_dtype(description)
    dtype = bfloat16_dtype() if description == "bfloat16" else np.dtype(description)
    return np.dtype(dtype, metadata=metadata) if metadata else dtype


@dataclass(frozen=True)
class _PortableDtype:
    """NumPy 1 cannot read NumPy 2's pickle of an aligned struct, and ml_dtypes may be missing."""

    dtype: DType  # so that np.dtype() takes this as it is, which copy.copy() needs

    def __reduce__(self) -> tuple[Any, ...]:
        dtype, description = self.dtype, portable(self.dtype.subdtype) or self.dtype.str
        if is_bfloat16(dtype):
            description = "bfloat16"
        elif form_of(dtype) in FLOAT8_FORMS:
            description = form_of(dtype)
        elif dtype.isbuiltin == _USER_DEFINED:
            description = dtype.type
        elif dtype.fields is not None:
            fields = [dtype.fields[name] for name in dtype.names or ()]
            description = {
                "names": dtype.names,
                "formats": [portable(field[0]) for field in fields],
                "offsets": [field[1] for field in fields],
                "titles": [field[2] if len(field) > 2 else None for field in fields],
                "itemsize": dtype.itemsize,
                "aligned": dtype.isalignedstruct,
            }
        metadata = {key: portable(value) for key, value in (dtype.metadata or {}).items()}
        return load_dtype, (FORMAT, description, metadata)


def portable(value: Any) -> Any:
    """`value`, with its dtypes in a form that any version of NumPy reads."""
    if isinstance(value, np.dtype):
        return _PortableDtype(value)
    return tuple(map(portable, value)) if isinstance(value, tuple) else value


class _Bytes(np.ndarray):
    """Pickles as plain bytes, out of band where that is offered. NumPy's own format changes."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        data = pickle.PickleBuffer(self.data) if int(protocol) >= 5 else self.tobytes()
        return memoryview, (data,)


def _handle_columns(array: Array) -> Iterator[Array]:
    if array.dtype.metadata and HANDLE_KEY in array.dtype.metadata:
        yield array
    for name in array.dtype.names or ():
        yield from _handle_columns(array[name])


def _contents(buffer: Buffer) -> Array:
    data = np.empty(buffer.nbytes, np.uint8)
    (buffer.T if buffer._order == "F" else buffer).copy_to(data.data)
    return data


def _reduce_buffer(buffer: Buffer) -> tuple[Any, ...]:
    data = _contents(buffer)
    problem = (
        f"{buffer!r} holds pointers or textures, which mean nothing elsewhere; send what they "
        "refer to, and fill them in there"
    )
    if any(column.any() for column in _handle_columns(data.view(buffer.dtype))):
        raise TypeError(problem)
    if buffer._holds_targets():  # among plain integers, which may be wanted as numbers
        _core._warn(problem, _core.ArgumentWarning)
    dtype = portable(buffer.dtype)
    return load_buffer, (
        FORMAT,
        data.view(_Bytes),
        dtype,
        buffer.shape,
        buffer.memory,
        buffer._order,
    )


def _reduce_symbol(symbol: Symbol) -> tuple[Any, ...]:
    declared = symbol.module._program.variable(symbol.name).dtype is not None
    given = (portable(symbol.dtype), symbol.shape)
    return load_symbol, (
        FORMAT,
        symbol.module,
        symbol.name,
        *(given if symbol.typed and not declared else (None, None)),
    )


def duplicate(buffer: Buffer, memo: dict[int, Any] | None) -> Buffer:
    """What copy.copy() gives, or with a `memo` copy.deepcopy(). Pointers keep their targets."""
    if isinstance(buffer, Symbol):
        arguments = _reduce_symbol(buffer)[1]
        return load_symbol(*(arguments if memo is None else copy.deepcopy(arguments, memo)))
    data = _contents(buffer)  # which waits for the work on every stream
    if buffer._holds_targets():
        return _core.to_device(buffer, memory=buffer.memory, order=buffer._order)
    return load_buffer(FORMAT, data, buffer.dtype, buffer.shape, buffer.memory, buffer._order)


def _shared(ticket: _sharing.Ticket, buffer: Buffer | None = None) -> _sharing.SharedBuffer:
    return _sharing.from_ticket(ticket, (load_shared, (FORMAT, *portable(ticket))), buffer)


def share(buffer: Buffer) -> _sharing.SharedBuffer:
    return _shared(_sharing.issue_ticket(buffer), buffer)


def reduce(obj: Module | Kernel | Buffer) -> tuple[Any, ...]:
    if isinstance(obj, Module):
        obj.__enter__()  # raises if it is closed
        return load_module, (FORMAT, *obj._program.states())
    if isinstance(obj, Kernel):
        return load_kernel, (FORMAT, obj.module, obj.name, obj._origin[1])
    return _reduce_symbol(obj) if isinstance(obj, Symbol) else _reduce_buffer(obj)
