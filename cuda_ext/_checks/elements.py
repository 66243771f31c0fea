"""Names a byte of device memory as the source would: `tile[3][5]`, `particles[7].mass`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from cuda_ext import _image
from cuda_ext._compile import debug_builds
from cuda_ext._compile.program import Program
from cuda_ext._compile.type_graph import TypeGraph
from cuda_ext._core import CudaError
from cuda_ext._schema import Description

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


def _typed(description: Description, symbol: str, offset: int, width: int) -> str | None:
    for variable in description["variables"]:
        if variable["entry"] == symbol and variable["type"] is not None:
            return _path(TypeGraph(description["types"]), variable["type"], offset, width)
    return None


def _with_shared_variable(program: Program, symbol: str) -> Iterator[Description]:
    """A description has no shared variables, so this one is made global in a debug build."""
    declared = re.compile(
        rb"^\s*(?:\.\w+\s+)*?\.shared(\s[^;\n]*\s" + re.escape(symbol.encode()) + rb"\b[^;\n]*;)",
        re.MULTILINE,
    )
    for unit in (*program.units, *program.instances):
        if not declared.search(unit.data):
            continue
        with contextlib.suppress(CudaError, ValueError, OSError):
            is_debug = unit.original or not unit.recipe
            ptx = unit.data if is_debug else debug_builds.build(program.target, unit).data
            if found := declared.search(ptx):
                rest = ptx[: found.start()] + ptx[found.end() :]
                yield _image.describe(rest.rstrip(b"\0") + b"\n.global" + found[1])


def _variable(memory: Memory, launches: Sequence[Launch], width: int) -> str:
    symbol, offset = memory["symbol"] or "", memory["offset"]
    name = memory["name"] or "the dynamic shared memory"
    for program in (each.program for each in launches if each.program and symbol):
        is_shared = memory["space"] == "shared"
        for each in _with_shared_variable(program, symbol) if is_shared else [program.description]:
            if (path := _typed(each, symbol, offset, width)) is not None:
                return name + path
    return f"{name} at byte {offset}" if memory["size"] > width else name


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
        return "a block from malloc() or new"
    address = memory["start"] + memory["offset"]
    for launch in launches:
        below = [each for each in _pointers(launch) if memory["start"] <= each[0] <= address]
        if below:
            value, name, graph, element = max(below, key=lambda each: each[0])
            if graph is None or element is None:
                return f"{name} at byte {address - value}"
            return name + _indexed(graph, element, address - value, width)
    return f"byte {memory['offset']} of a buffer of {memory['size']} bytes"
