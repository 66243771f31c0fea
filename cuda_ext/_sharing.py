"""Device memory that two processes use, through CUDA IPC. _pickling.py makes these."""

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
    handle: tuple[bytes, int, int, bytes]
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
    __slots__ = ("_buffer", "_reduced", "_ticket")
    _buffer: _core.Buffer | None
    _reduced: tuple[Any, ...]
    _ticket: Ticket

    def __init__(self) -> None:
        raise TypeError("a SharedBuffer comes from Buffer.share()")

    def open(self) -> _core.Buffer:
        """A Buffer over the sender's memory, on the device that holds it.

        In the `with` block of a device that is a peer of that one, it is on the peer.
        """
        ticket = self._ticket
        if ticket.process == _this_process() and (own := _shared_here.get(ticket.key)) is not None:
            return own
        return _core._open_shared(ticket.handle, ticket.dtype, ticket.shape, ticket.strides)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced

    def __repr__(self) -> str:
        ticket = self._ticket
        return f"<cuda_ext.SharedBuffer {ticket.dtype}{list(ticket.shape)} of {ticket.process[0]}>"


def from_ticket(
    ticket: Ticket, reduced: tuple[Any, ...], buffer: _core.Buffer | None
) -> SharedBuffer:
    shared = object.__new__(SharedBuffer)
    shared._ticket, shared._reduced, shared._buffer = ticket, reduced, buffer
    return shared


def issue_ticket(buffer: _core.Buffer) -> Ticket:
    handle, key = buffer._ipc_handle(), os.urandom(16)
    _shared_here[key] = buffer
    return Ticket(key, _this_process(), handle, buffer.dtype, buffer.shape, buffer.strides)
