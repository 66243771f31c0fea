"""Names a byte of device memory as the source would: `tile[3][5]`, `particles[7].mass`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from cuda_ext._compile import shared_types
from cuda_ext._compile.program import Program
from cuda_ext._compile.type_graph import TypeGraph
from cuda_ext._core import CudaError

_POINTER_BYTES = 8


class Memory(TypedDict):
    space: str  # "shared", "global" or "heap"
    symbol: str | None
    name: str | None
    start: int
    size: int
    offset: int


class Launch(NamedTuple):
    program: Program | None
    entry: str
    parameters: list[list[int]]  # the words of each that could be pointers
    line: int  # of the access, or 0


def _path(graph: TypeGraph, index: int, offset: int, width: int) -> str:
    """From a value of that type down to the part that an access of `width` bytes is of."""
    node = graph.resolve(index)
    if node["kind"] == "array" and node["target"] is not None:
        return _indexed(graph, node["target"], offset, width)
    if node["kind"] == "struct" and node["size"] > width:
        for member in node["members"]:
            if 0 <= (inner := offset - member["offset"]) < graph.resolve(member["type"])["size"]:
                name = member["name"]
                if name.startswith("_"):  # a library's business, as in __half
                    return ""
                return (name and f".{name}") + _path(graph, member["type"], inner, width)
    return ""


def _indexed(graph: TypeGraph, element: int, offset: int, width: int) -> str:
    size = graph.resolve(element)["size"]
    if not size:
        return f" at byte {offset}"
    return f"[{offset // size}]" + _path(graph, element, offset % size, width)


def _global_type(program: Program, symbol: str) -> tuple[TypeGraph, int] | None:
    for variable in program.description["variables"]:
        if variable["entry"] == symbol and variable["type"] is not None:
            return TypeGraph(program.description["types"]), variable["type"]
    return None


def _shared_type(program: Program, memory: Memory, line: int) -> tuple[TypeGraph, int] | None:
    """Of the declarations that fit, that of the nearest one above the access."""
    name = (memory["name"] or "").rpartition("::")[2]
    for unit in (*program.instances[::-1], *program.units):
        if not unit.recipe or (memory["symbol"] or "").encode() not in unit.data:
            continue
        with contextlib.suppress(CudaError, ValueError, OSError):
            found = shared_types.declarations(program.target, unit, name)
            # Dynamic shared memory has no size of its own.
            fitting = [
                each
                for each in found
                if each.graph.resolve(each.type)["size"] in (0, memory["size"])
            ]
            if fitting:
                best = min(fitting, key=lambda each: (each.line > line, abs(line - each.line)))
                return best.graph, best.type
    return None


def _variable(memory: Memory, launches: Sequence[Launch], width: int) -> str:
    symbol, offset = memory["symbol"] or "", memory["offset"]
    name = memory["name"] or "the dynamic shared memory"
    if memory["size"] <= width:
        return name
    for launch in launches:
        if launch.program and symbol:
            is_shared = memory["space"] == "shared"
            found = (
                _shared_type(launch.program, memory, launch.line)
                if is_shared
                else _global_type(launch.program, symbol)
            )
            if found:
                return name + _path(*found, offset, width)
    return f"{name} at byte {offset}"


def _pointers(launch: Launch) -> Iterator[tuple[int, str, TypeGraph | None, int | None]]:
    """The value, the name and the type pointed to, for each word of the arguments."""
    description = launch.program.description if launch.program else None
    kernels = description["kernels"] if description else []
    params = next((each["params"] for each in kernels if each["entry"] == launch.entry), [])
    graph = TypeGraph(description["types"]) if description else None
    for position, words in enumerate(launch.parameters):
        param = params[position] if position < len(params) else None
        name = (param and param["name"]) or f"arg{position}"
        for number, word in enumerate(words):
            if not graph or not param or param["type"] is None:
                yield word, name, None, None
                continue
            index, offset = param["type"], number * _POINTER_BYTES
            path = _path(graph, index, offset, _POINTER_BYTES)
            yield word, name + path, graph, _pointee(graph, index, offset)


def _pointee(graph: TypeGraph, index: int, offset: int) -> int | None:
    node = graph.resolve(index)
    if node["kind"] in ("pointer", "reference"):
        return node["target"]
    if node["kind"] == "array" and (size := graph.resolve(graph.target(index))["size"]):
        return _pointee(graph, graph.target(index), offset % size)
    for member in node["members"] if node["kind"] == "struct" else ():
        if 0 <= (inner := offset - member["offset"]) < graph.resolve(member["type"])["size"]:
            return _pointee(graph, member["type"], inner)
    return None


def name_element(memory: Memory, launches: Sequence[Launch], width: int) -> str:
    """By the names of the first launch that has any for it."""
    if memory["space"] == "shared" or memory["symbol"]:
        return _variable(memory, launches, width)
    if memory["space"] == "heap":
        return "memory from malloc() or new"
    address = memory["start"] + memory["offset"]
    for launch in launches:
        below = [each for each in _pointers(launch) if memory["start"] <= each[0] <= address]
        if below:
            value, name, graph, element = max(below, key=lambda each: each[0])
            others = [each[1] for each in below if each[0] == value and each[1] != name]
            also = f" (the same memory as {' and '.join(others[:3])})" if others else ""
            if graph is None or element is None:
                return f"{name} at byte {address - value}{also}"
            return name + _indexed(graph, element, address - value, width) + also
    return f"byte {memory['offset']} of a buffer of {memory['size']} bytes"
