"""Device memory that two processes use, through CUDA IPC."""

from __future__ import annotations

import os
import weakref
from typing import Any, NamedTuple

from cuda_ext import _core

# CUDA cannot open a handle in the process that made it, so the views are found here instead.
_shared_here: weakref.WeakValueDictionary[bytes, _core.Buffer] = weakref.WeakValueDictionary()


class Ticket(NamedTuple):
    key: bytes
    process: tuple[int, str]
    handle: tuple[bytes, int, int]
    dtype: object
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _this_process() -> tuple[int, str]:
    return os.getpid(), os.uname().nodename


class SharedBuffer:
    """From Buffer.share(): a small picklable stand-in for memory that another process can open.

    The sender must keep its buffer alive for as long as the receiver uses it.
    """

    __module__ = "cuda_ext"
    __slots__ = ("_buffer", "_ticket")
    _buffer: _core.Buffer | None
    _ticket: Ticket

    def __init__(self) -> None:
        raise TypeError("a SharedBuffer comes from Buffer.share()")

    def open(self) -> _core.Buffer:
        """A Buffer over the sender's memory, on the current device."""
        ticket = self._ticket
        if ticket.process == _this_process() and ticket.key in _shared_here:
            return _shared_here[ticket.key]
        return _core._open_shared(ticket.handle, ticket.dtype, ticket.shape, ticket.strides)

    def __reduce__(self) -> tuple[Any, ...]:
        from cuda_ext._pickling import FORMAT, load_shared, portable

        return load_shared, (FORMAT, *portable(self._ticket))

    def __repr__(self) -> str:
        ticket = self._ticket
        return f"<cuda_ext.SharedBuffer {ticket.dtype}{list(ticket.shape)} of {ticket.process[0]}>"


def from_ticket(ticket: Ticket, buffer: _core.Buffer | None = None) -> SharedBuffer:
    shared = object.__new__(SharedBuffer)
    shared._ticket, shared._buffer = ticket, buffer
    return shared


def share(buffer: _core.Buffer) -> SharedBuffer:
    handle, key = buffer._ipc_handle(), os.urandom(16)
    _shared_here[key] = buffer
    ticket = Ticket(key, _this_process(), handle, buffer.dtype, buffer.shape, buffer.strides)
    return from_ticket(ticket, buffer)
