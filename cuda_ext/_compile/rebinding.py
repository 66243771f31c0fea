"""Rewrites a compiler's PTX so that some of its variables are those of a module already loaded.

The driver cannot link against a loaded module. So each such variable becomes a register of the
same name that holds its address. Constant memory is then read as the global memory that it also is.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from cuda_ext._schema import Statement

_Edit = tuple[int, int, str]  # the offsets of some bytes, and what replaces them


def _with_registers(outline: Sequence[Statement], addresses: Mapping[str, int]) -> Iterator[_Edit]:
    used: set[str] = set()
    for statement in reversed(outline):
        if statement["kind"] == "instruction":
            used.update(each["name"] for each in statement["operands"] if each["name"] in addresses)
        elif statement["kind"] == "definition":
            lines = (
                f"\n\t.reg .b64 {name};\n\tmov.u64 {name}, {addresses[name]};"
                for name in sorted(used)
            )
            yield statement["end"], statement["end"], "".join(lines)
            used.clear()


def _with_numbers(statement: Statement, addresses: Mapping[str, int]) -> Iterator[_Edit]:
    for each in statement["operands"]:
        if each["name"] in addresses:
            yield each["start"], each["end"], str(addresses[each["name"]])


def _as_global(statement: Statement) -> Iterator[_Edit]:
    keyword = statement["keyword"]
    words = keyword["name"].split(".")
    if "const" in words[1:]:
        space = "global.nc" if words[:2] == ["ld", "const"] else "global"
        words[words.index("const", 1)] = space
        yield keyword["start"], keyword["end"], ".".join(words)


def rebind(
    ptx: bytes, outline: Sequence[Statement], addresses: Mapping[str, int], constants_too: bool
) -> bytes:
    edits = list(_with_registers(outline, addresses))
    for statement in outline:
        if statement["kind"] == "variable" and statement["name"] in addresses:
            edits.append((statement["start"], statement["end"], ""))
            continue
        if statement["kind"] != "instruction":
            edits += _with_numbers(statement, addresses)
        if constants_too:
            edits += _as_global(statement)
    pieces, position = [], 0
    for start, end, text in sorted(set(edits)):  # the variables of one declaration share a keyword
        pieces += [ptx[position:start], text.encode()]
        position = end
    return b"".join([*pieces, ptx[position:]])
