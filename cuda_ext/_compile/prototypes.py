"""Finds calls that do not fit the function they reach, which linkers may let through."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cuda_ext import _image
from cuda_ext._schema import Description, Function

LINKER_COMPLAINT = "Prototype doesn't match"

# The sizes of the parameters and of the results.
_Shape = tuple[list[int], list[int]]

_ADDRESS = r"\bmov\.[ub]64\s+(%\w+),\s*([A-Za-z_$][\w$]*);"
_INDIRECT_CALL = (
    r"\.callprototype\s*(?:\(([^)]*)\))?\s*_\s*\(([^)]*)\)[^;]*;\s*call[.\w]*\s*"
    r"(?:\([^)]*\),\s*)?(%\w+)"
)


def _shape(function: Function) -> _Shape | None:
    if function["params"] is None or function["results"] is None:
        return None
    return [each["size"] for each in function["params"]], [
        each["size"] for each in function["results"]
    ]


def _spell(shape: _Shape) -> str:
    sizes, results = shape
    takes = f"parameters of {', '.join(map(str, sizes))} bytes" if sizes else "no parameters"
    return f"{takes} and {f'a result of {sum(results)} bytes' if results else 'no result'}"


def _complaint(entry: str, caller: str, called: _Shape, owner: str, defined: _Shape) -> str:
    return (
        f"error: the prototypes of {entry} differ: {caller} calls it with {_spell(called)}, but "
        f"{owner} defines it with {_spell(defined)}"
    )


def mismatches(inputs: Sequence[tuple[str, Description]]) -> list[str]:
    """Compares the declarations in named PTX inputs with the definitions in the others."""
    shaped = [
        (name, function, shape)
        for name, description in inputs
        for function in description["functions"]
        if (shape := _shape(function))
    ]
    definitions = {
        function["entry"]: (name, shape)
        for name, function, shape in shaped
        if function["defined"] and function["linkage"] == "global"
    }
    return [
        _complaint(function["entry"], name, shape, *found)
        for name, function, shape in shaped
        if not function["defined"] and (found := definitions.get(function["entry"]))
        if found[1] != shape
    ]


def _sizes(declarations: str) -> list[int]:
    found = re.findall(r"\.[bfsu](\d+)\s+_(?:\[(\d+)\])?", declarations)
    return [int(bits) // 8 * int(count or 1) for bits, count in found]


def mismatches_after_lto(ptx: bytes) -> list[str]:
    """LTO lets a call that does not fit pass, but makes it through the function's address."""
    shapes = {each["entry"]: _shape(each) for each in _image.describe(ptx)["functions"]}
    complaints = []
    for body in ptx.decode("ascii", "replace").split("\n}"):
        addresses = dict(re.findall(_ADDRESS, body))
        for results, params, register in re.findall(_INDIRECT_CALL, body):
            entry, called = addresses.get(register, ""), (_sizes(params), _sizes(results))
            defined = shapes.get(entry)
            if defined and defined != called:
                complaints.append(_complaint(entry, "one input", called, "another", defined))
    return list(dict.fromkeys(complaints))
