"""The tables that notebooks show for modules, kernels, symbols and buffers.

They never wait for the GPU, so they leave out the values of a buffer that is in use.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

import numpy as np

from cuda_ext._core import Buffer, CudaError, Kernel, Module, Symbol, driver
from cuda_ext._spelling import declaration
from cuda_ext._values._display import has_members, type_name, value_text
from cuda_ext._values._dtypes import DType, members_of

_MAX_ROWS = 30
_MAX_VALUES = 10
_CPU_GRACE_SECONDS = 0.05
_MAX_ITEMSIZE = 4096  # of values that are shown
_MAX_CHARACTERS = 300  # in one cell
_LEFT = 'style="text-align: left"'


def _code(value: object) -> str:
    text = str(value)
    if len(text) > _MAX_CHARACTERS:
        text = text[:_MAX_CHARACTERS] + "…"
    # Notebooks typeset what stands between dollars, except in code.
    return f"<code>{escape(text)}</code>"


def _table(titles: Sequence[str], rows: Iterable[Sequence[object]], count: int = 1) -> str:
    if not count:
        return ""
    lines = ["".join(f"<th {_LEFT}>{title}</th>" for title in titles)]
    for row in islice(rows, _MAX_ROWS):
        lines.append("".join(f"<td {_LEFT}>{_code(cell)}</td>" for cell in row))
    if count > _MAX_ROWS:
        lines.append(f'<td colspan="{len(titles)}" {_LEFT}>and {count - _MAX_ROWS} more</td>')
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _type_of(buffer: Buffer) -> str:
    return type_name(buffer.dtype) + (str(list(buffer.shape)) if buffer.ndim else "")


def _fields(dtype: DType) -> str:
    members = members_of(dtype) if has_members(dtype) else ()
    rows = (
        (each.name, type_name(each.dtype) + f" : {each.bits}" * bool(each.bits), each.offset)
        for each in members
    )
    return _table(("field", "type", "offset"), rows, len(members))


def _first_values(buffer: Buffer) -> list[str]:
    """One by one, since a strided read would have to launch a kernel."""
    values, data = [], bytearray(buffer.itemsize)
    for position in range(min(buffer.size, _MAX_VALUES)):
        element = buffer[(*map(int, np.unravel_index(position, buffer.shape)), ...)]
        element.copy_to(data, stream=0)
        values.append(value_text(bytes(data), buffer.dtype))
    return values


def _is_ready(buffer: Buffer) -> bool:
    """The CPU device starts work only when asked, so it gets a moment for what a GPU had done."""
    deadline = time.monotonic() + _CPU_GRACE_SECONDS * (driver() == "cpu")
    while not (is_ready := buffer._is_ready()) and time.monotonic() < deadline:
        time.sleep(0.001)
    return is_ready


def _values(buffer: Buffer) -> str:
    if not buffer.size or buffer.itemsize > _MAX_ITEMSIZE:
        return ""
    try:
        if not _is_ready(buffer):
            return "<p>Values are not shown while it may be in use; to_numpy() waits for them.</p>"
        values = _first_values(buffer)
    except ValueError:  # a graph is being recorded
        return ""
    is_whole = len(values) == buffer.size
    shown = values if has_members(buffer.dtype) else [", ".join(values + ["…"] * (not is_whole))]
    return _table(["values" if is_whole else "first values"], zip(shown))


def _parameters(kernel: Kernel) -> str:
    return ", ".join(declaration(param.ctype, param.name) for param in kernel.params)


def _module(module: Module) -> str:
    kernels, symbols = module.kernels, module.symbols
    kernel_rows = ((name, _parameters(kernel)) for name, kernel in kernels.items())
    symbol_rows = ((name, _type_of(each), each.space) for name, each in symbols.items())
    return (
        f"<b>Module</b> on device {module.device.ordinal}"
        + _table(("kernel", "parameters"), kernel_rows, len(kernels))
        + _table(("symbol", "type", "space"), symbol_rows, len(symbols))
    )


def _kernel(kernel: Kernel) -> str:
    params = [(param.name, param.ctype, param.size) for param in kernel.params]
    usage = (kernel.registers, kernel.static_shared, kernel.local_memory, kernel.max_block)
    return (
        f"<b>Kernel</b> {_code(kernel.name)}"
        + _table(("parameter", "type", "bytes"), params, len(params))
        + _table(("registers", "shared bytes", "local bytes", "largest block"), [usage])
    )


def _buffer(buffer: Buffer) -> str:
    title, facts = "<b>Buffer</b>", {"type": _type_of(buffer), "bytes": str(buffer.nbytes)}
    if isinstance(buffer, Symbol):
        title = f"<b>Symbol</b> {_code(buffer.name)}"
        facts["space"] = buffer.space
    else:
        facts |= {"strides": str(buffer.strides), "memory": buffer.memory}
    facts |= {"device": str(buffer.device.ordinal), "address": hex(buffer._address)}
    table = _table(list(facts), [list(facts.values())])
    title += ", read-only" if buffer.readonly else ""
    return title + table + _fields(buffer.dtype) + _values(buffer)


def repr_html(obj: Module | Kernel | Buffer) -> str:
    try:
        if isinstance(obj, Module):
            body = _module(obj)
        else:
            body = _kernel(obj) if isinstance(obj, Kernel) else _buffer(obj)
    except (ValueError, CudaError):  # it is closed, or its device is lost
        body = _code(repr(obj))
    return f"<div>{body}</div>"
